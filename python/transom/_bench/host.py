"""The host's time for a tiny call, beside PyTorch's."""

import dataclasses
import time
from collections.abc import Callable
from types import ModuleType

import torch
import torch.nn.functional as F

import transom

_CALLS = 400  # Too few to fill CUDA's launch queue, which would make the host wait.
_ROUNDS = 25


@dataclasses.dataclass(frozen=True)
class HostTime:
    op: str
    transom: float
    torch: float


def _tiny_calls(library: ModuleType, device: str) -> dict[str, Callable[[], object]]:
    image, row, weight = (torch.randn(s).to(device) for s in ((1, 1, 4, 4), (1, 1, 20), (1, 20)))
    max_pool2d, interpolate, linear = library.max_pool2d, library.interpolate, library.linear
    return {
        "max_pool2d": lambda: max_pool2d(image, 2),
        "interpolate": lambda: interpolate(image, size=(8, 8), mode="bilinear"),
        "linear": lambda: linear(row, weight),
    }


def time_round(call: Callable[[], object], device: str, calls: int = _CALLS) -> float:
    """The host's mean time for a call, in microseconds."""
    getattr(torch, device).synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls * 1e6


def host_times(device: str) -> list[HostTime]:
    ours, theirs = _tiny_calls(transom.functional, device), _tiny_calls(F, device)
    times = []
    for op in ours:
        rounds = [
            (time_round(ours[op], device), time_round(theirs[op], device)) for _ in range(_ROUNDS)
        ]
        times.append(HostTime(op, min(r[0] for r in rounds), min(r[1] for r in rounds)))
    return times
