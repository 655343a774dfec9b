"""The clocks, and the floor. All times are in microseconds per call."""

import contextlib
import ctypes
import functools
import gc
import math
import platform
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch

from transom._bench.calls import Call, Inputs

Clock = Callable[[Call, Sequence[Inputs]], float]

_ROTATION_BYTES = 200_000_000  # Four times an H100's L2.
_MOST_CALLS = 40
_FEWEST_QUEUED = 8
_GRAPH_BUDGET_US = 20_000
_REPLAY_BUDGET_US = 2_000
_RESERVED_BYTES = 2 << 30
_CPU_BUDGET_S = 0.1
SPIN_S = 0.02
"""The idle threads of the contender before keep their cores for up to this long."""


def keep_freed_memory() -> None:
    """Whether glibc unmaps a result, and the next call faults it in again, is otherwise chance.

    ONNX Runtime and OpenVINO keep their results' memory, so this puts every contender on par.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def rotation(moved_bytes: int, device: str) -> int:
    """How many sets of inputs a call that moves this many bytes is timed on."""
    return min(math.ceil(_ROTATION_BYTES / moved_bytes), _MOST_CALLS) if device != "cpu" else 1


def time_call(call: Call, sets: Sequence[Inputs]) -> float:
    if sets[0][0].is_cuda:
        return time_between_kernels(call, sets)
    if sets[0][0].is_mps:
        return time_queue(call, sets, torch.mps.synchronize)
    if torch.get_num_threads() > 1:
        time.sleep(SPIN_S)
    return time_best(functools.partial(call, *sets[0]))


def time_queue(call: Call, sets: Sequence[Inputs], wait: Callable[[], object]) -> float:
    """Wall time, from a queue of calls that rotate over `sets`. A short call's is the host's."""
    calls = max(len(sets), _FEWEST_QUEUED)

    def queue() -> None:
        for index in range(calls):
            call(*sets[index % len(sets)])
        wait()

    queue()
    return time_best(queue) / calls


def time_best(call: Callable[[], object], budget_s: float = _CPU_BUDGET_S) -> float:
    """The best wall time of at least two calls, and of three unless they are slow."""
    times: list[float] = []
    spent = 0.0
    while len(times) < 2 or spent < budget_s or (len(times) < 3 and spent < 10 * budget_s):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return min(times) * 1e6


def time_between_kernels(call: Call, sets: Sequence[Inputs]) -> float:
    """The device time that a call adds between two unrelated kernels, as it runs in a model."""
    unrelated, its_time = _unrelated_kernel()

    def both(*inputs: torch.Tensor) -> Any:
        unrelated()
        return call(*inputs)

    return max(time_graph(both, sets) - its_time, 1e-3)


@functools.cache
def _unrelated_kernel() -> tuple[Call, float]:
    """It is tiny, so that it neither evicts data nor adds noise."""
    kernel = torch.zeros(1, device="cuda").neg_
    return kernel, statistics.median(time_graph(kernel, [()]) for _ in range(5))


def time_graph(call: Call, sets: Sequence[Inputs]) -> float:
    """Device time, from replays of a CUDA graph whose calls rotate over `sets`, back to back."""
    torch.cuda.synchronize()
    with torch.cuda.stream(_capture_stream()):
        call(*sets[0])
        estimate = min(_device_times(lambda: call(*sets[0]), 2))
        whole_passes = max(_MOST_CALLS // len(sets), 1) * len(sets)
        calls = max(min(whole_passes, int(_GRAPH_BUDGET_US / estimate)), 2)

        graph = torch.cuda.CUDAGraph()
        outputs: list[Any] = [None] * len(sets)  # Kept, so that the outputs rotate too.
        with _capturing(graph):
            for index in range(calls):
                outputs[index % len(sets)] = call(*sets[index % len(sets)])

        first = _device_times(graph.replay, 1)[0]
        replays = max(int(_REPLAY_BUDGET_US / first), 3)
        return statistics.median(_device_times(graph.replay, replays)) / calls


@contextlib.contextmanager
def _capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """Unlike torch.cuda.graph, it does not empty the allocator's cache each time."""
    with contextlib.ExitStack() as stack:
        # Freeing a dead graph or module, on any thread, would invalidate the capture.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        # By default, so would a query from a data loader's thread, or from XLA's.
        graph.capture_begin(capture_error_mode="thread_local")
        stack.callback(graph.capture_end)
        yield


def time_kernels(step: Callable[[], object]) -> float:
    """The sum of the times of the CUDA kernels that `step` launches."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        step()
        torch.cuda.synchronize()
    return float(sum(each.self_device_time_total for each in profile.key_averages()))


def _device_times(enqueue: Callable[[], object], repeats: int) -> list[float]:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
    events[0].record()
    for event in events[1:]:
        enqueue()
        event.record()
    events[-1].synchronize()
    return [max(start.elapsed_time(end) * 1e3, 1e-3) for start, end in pairwise(events)]


@functools.cache
def _capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def release_memory(device: str) -> None:
    """Frees the pools of finished graphs, once they add up."""
    if device == "cuda" and torch.cuda.memory_reserved() > _RESERVED_BYTES:
        torch.cuda.empty_cache()


def time_floor(moved_bytes: int, device: str, clock: Clock = time_call) -> float:
    """The time of the faster of two plain copies that read and write this many bytes in all."""
    words = max(moved_bytes // 8, 1)
    if device != "cpu":
        noise = torch.Generator(device)
        sources = [
            torch.rand(words, device=device, generator=noise)
            for _ in range(rotation(moved_bytes, device))
        ]
    else:
        sources = [torch.arange(words, dtype=torch.float32)]
    sets = [(torch.empty_like(source), source) for source in sources]
    # The library's memcpy, and a kernel of vector loads and stores.
    return min(
        clock(torch.Tensor.copy_, sets),
        clock(lambda target, source: torch.neg(source, out=target), sets),
    )
