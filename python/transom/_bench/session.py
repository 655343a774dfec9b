"""A run of the benchmark: builds every contender ahead, then measures row by row."""

import importlib.util
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any

import transom
from transom._bench.calls import Inputs, make_inputs, operator_call, transom_inputs
from transom._bench.compiled import CompiledPeer
from transom._bench.cudnn import cudnn_call
from transom._bench.eager import torch_call
from transom._bench.opencv import opencv_call
from transom._bench.results import Result
from transom._bench.rows import Row
from transom._bench.runtimes import onnxruntime_call, openvino_call
from transom._bench.timing import release_memory, time_floor, time_graph
from transom._bench.trial import Outcome, Trial, one_line

PEERS = {
    "cpu": ("torch", "opencv", "onnxruntime", "openvino", "compile"),
    "cuda": ("torch", "compile", "cudnn"),
    "mps": ("torch",),
}

_LIBRARY_PEERS = {
    "opencv": opencv_call,
    "onnxruntime": onnxruntime_call,
    "openvino": openvino_call,
    "cudnn": cudnn_call,
}
_WITH_GRADIENTS = ("cudnn",)
_MODULES = {
    "opencv": ["cv2"],
    "onnxruntime": ["onnx", "onnxruntime"],
    "openvino": ["onnx", "openvino"],
}


def is_installed(peer: str) -> bool:
    return all(map(importlib.util.find_spec, _MODULES.get(peer, [])))


def default_peers(device: str) -> tuple[str, ...]:
    installed = filter(is_installed, PEERS[device])
    return tuple(peer for peer in installed if (peer, device) != ("compile", "cpu"))


def make_plans(row: Row, inputs: Inputs, gradient: bool) -> list[Any]:
    """The plans that transom runs for these inputs of make_inputs: forward, and its gradient's."""
    if row.is_fused:  # Each device has one kernel, and Python has no plan for it.
        return []
    forward: Any = transom.plan(row.op, *transom_inputs(row, inputs), **row.arguments)
    if not gradient or row.op == "linear":
        return [forward]
    if row.operator.has_indices and not row.kwargs.get("return_indices"):
        forward = forward._with_offsets()
    return [forward, forward._backward(inputs[-1])]


class Session:
    def __init__(self, rows: Sequence[Row], device: str, peers: Sequence[str]) -> None:
        self.cases = [(row, gradient) for row in rows for gradient in sorted({False, row.backward})]
        self._device = device
        self._peers = peers
        self._compiled = CompiledPeer(rows, device) if "compile" in peers else None

    def build(self) -> Iterator[float]:
        """Compiles on all cores, and yields the share done. Errors recur when a row is measured."""
        builds: list[Future[Any]] = list(self._compiled.builds) if self._compiled else []
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            if self._device == "cuda":
                builds += [pool.submit(plan._prepare) for plan in self._plans()]
            for done, _ in enumerate(as_completed(builds), start=1):
                yield done / len(builds)

    def measure(self, row: Row, gradient: bool) -> Result:
        result = Result(row, self._device, gradient)
        try:
            self._fill(result)
            release_memory(self._device)
        except Exception as error:  # One row's failure must not end the run.
            result.error = one_line(error)
        return result

    def close(self) -> None:
        if self._compiled:
            self._compiled.close()

    def _plans(self) -> Iterator[Any]:
        for row, gradient in self.cases:
            try:
                plans = make_plans(row, make_inputs(row, self._device, gradient), gradient)
            except (RuntimeError, ValueError):
                continue
            yield from plans

    def _fill(self, result: Result) -> None:
        row = result.row
        trial = Trial(row, self._device, result.gradient)
        result.bytes = trial.bytes
        result.floor = time_floor(trial.bytes, self._device)
        for name in self._peers:
            try:
                outcome = self._time_peer(name, trial)
            except Exception as error:  # A peer's failure is noted, and is not the row's.
                outcome = Outcome(note=one_line(error))
            if outcome.time is not None:
                result.peers[name] = outcome.time
            if outcome.note is not None:
                result.notes[name] = outcome.note
        plans = make_plans(row, trial.sets[0], result.gradient)
        result.kernel = " + ".join(plan.kernel for plan in plans) or "fused"
        call = operator_call(transom.functional, row)
        result.transom = trial.time_transom(call)
        if self._device == "cuda":
            result.floor_back_to_back = time_floor(trial.bytes, self._device, time_graph)
            result.transom_back_to_back = trial.time_back_to_back(call)

    def _time_peer(self, name: str, trial: Trial) -> Outcome:
        if name == "torch":
            # It is what users run today, so it counts even where its result is wrong.
            call = torch_call(trial.row, trial.forward_inputs)
            return trial.time_peer(call, even_if_wrong=True)
        if name == "compile" and self._compiled:
            return self._compiled.time(trial.row, trial.gradient)
        if trial.row.is_fused or (trial.gradient and name not in _WITH_GRADIENTS):
            return Outcome()
        forward = _LIBRARY_PEERS[name](trial.row, trial.forward_inputs)
        return trial.time_peer(forward) if forward else Outcome()
