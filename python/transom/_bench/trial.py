"""One row, forward alone or with its gradient, ready to check and time contenders on."""

import dataclasses

from transom._bench.calls import Call, make_inputs, with_gradient
from transom._bench.checking import WrongResultError, check_peer, check_transom, expected_result
from transom._bench.rows import Row
from transom._bench.timing import rotation, time_call, time_graph
from transom._bench.traffic import moved_bytes


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A peer's time, if it has one, and what went wrong, if anything did."""

    time: float | None = None
    note: str | None = None


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


class Trial:
    def __init__(self, row: Row, device: str, gradient: bool) -> None:
        self.row = row
        self.gradient = gradient
        self.bytes = moved_bytes(row, gradient)
        self.sets = [
            make_inputs(row, device, gradient) for _ in range(rotation(self.bytes, device))
        ]
        self.forward_inputs = self.sets[0][: len(row.input_shapes)]
        self._expected = expected_result(row, self.sets[0], gradient)

    def time_transom(self, forward: Call) -> float:
        call = self._whole(forward)
        check_transom(self.row, call(*self.sets[0]), self._expected)
        return time_call(call, self.sets)

    def time_back_to_back(self, forward: Call) -> float:
        return time_graph(self._whole(forward), self.sets)

    def time_peer(self, forward: Call, even_if_wrong: bool = False) -> Outcome:
        call = self._whole(forward)
        note = None
        try:
            check_peer(call(*self.sets[0]), self._expected)
        except WrongResultError as error:
            note = one_line(error)
        return Outcome(time_call(call, self.sets) if even_if_wrong or not note else None, note)

    def _whole(self, forward: Call) -> Call:
        return with_gradient(forward) if self.gradient else forward
