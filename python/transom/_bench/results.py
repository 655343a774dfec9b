"""What was measured, and its geometric means."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from transom._bench.rows import RANDOM, RANDOM_VIEWS, Row

# A row loses if it is slower than its best peer by both of these.
_LOSS_RATIO = 1.05
_LOSS_US = 0.3


@dataclasses.dataclass
class Result:
    """One row, forward alone or with its gradient. Times are in microseconds."""

    row: Row
    device: str
    gradient: bool
    bytes: int = 0
    kernel: str = ""
    floor: float | None = None
    transom: float | None = None
    # On CUDA the two above are timed between unrelated kernels, and these with none between calls.
    floor_back_to_back: float | None = None
    transom_back_to_back: float | None = None
    peers: dict[str, float] = dataclasses.field(default_factory=dict)
    notes: dict[str, str] = dataclasses.field(default_factory=dict)
    error: str | None = None

    @property
    def label(self) -> str:
        return f"{self.row.id} +grad" if self.gradient else self.row.id

    @property
    def best_peer(self) -> float | None:
        # On the CPU, torch.compile is an optional column, which must not move the summary.
        counted = (t for name, t in self.peers.items() if (name, self.device) != ("compile", "cpu"))
        return min(counted, default=None)

    @property
    def score(self) -> float | None:
        return _ratio(self.floor, self.transom)

    @property
    def score_back_to_back(self) -> float | None:
        return _ratio(self.floor_back_to_back, self.transom_back_to_back)

    @property
    def peer_score(self) -> float | None:
        return _ratio(self.floor, self.best_peer)

    @property
    def speedup(self) -> float | None:
        return _ratio(self.best_peer, self.transom)

    @property
    def loses_to(self) -> str | None:
        if not self.peers or self.transom is None:
            return None
        time, name = min((time, name) for name, time in self.peers.items())
        return name if self.transom > max(time * _LOSS_RATIO, time + _LOSS_US) else None


@dataclasses.dataclass(frozen=True)
class Summary:
    name: str
    rows: int
    failed: int
    score: float | None
    peer_score: float | None
    speedup: float | None
    score_back_to_back: float | None


def _ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if known else None


_FAMILIES: dict[str, Callable[[Row], bool]] = {
    "max pooling": lambda row: row.operator.family == "max_pool",
    "average and adaptive": lambda row: (
        row.operator.family == "avg_pool" or row.operator.sizing == "adaptive"
    ),
    "all pooling": lambda row: row.operator.sizing in ("sliding", "adaptive"),
    "resize": lambda row: row.op == "interpolate",
    "float resize": lambda row: row.op == "interpolate" and row.is_floating,
    "uint8 with antialias": lambda row: row.dtype == "uint8" and bool(row.kwargs.get("antialias")),
    "linear": lambda row: row.op == "linear",
}
_MIXED_WORKLOADS = ("models", RANDOM, RANDOM_VIEWS)


def _sets(results: Sequence[Result]) -> Iterator[tuple[str, list[Result]]]:
    for workload in dict.fromkeys(result.row.workload for result in results):
        members = [result for result in results if result.row.workload == workload]
        yield workload, members
        if workload in _MIXED_WORKLOADS:
            for family, holds in _FAMILIES.items():
                yield f"{workload}, {family}", [result for result in members if holds(result.row)]


def summarise(results: Sequence[Result]) -> list[Summary]:
    return [
        Summary(
            name=f"{name}, with gradient" if gradient else name,
            rows=len(chosen),
            failed=sum(result.error is not None for result in chosen),
            score=_mean(result.score for result in chosen),
            peer_score=_mean(result.peer_score for result in chosen),
            speedup=_mean(result.speedup for result in chosen),
            score_back_to_back=_mean(result.score_back_to_back for result in chosen),
        )
        for name, members in _sets(results)
        for gradient in (False, True)
        if (chosen := [result for result in members if result.gradient == gradient])
    ]
