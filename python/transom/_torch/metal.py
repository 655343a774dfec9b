"""Compiles the Metal back end's shaders, tries each against the CPU, and launches them.

bindings/metal.cpp calls `prepare` and `launch`. Each returns why the job cannot run, or None.
"""

import functools
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .. import _native
from . import internals
from .internals import untraced

_MOST_SHADERS = 256
_MOST_JOBS = 1024
_MOST_TABLE_BYTES = 64 << 20
_GUARD_ELEMENTS = 33  # Odd, so that a trial's tensors are as misaligned as they can be.
_GUARD_BYTE = 0x5A
_RESULT = 1


@dataclass
class _Shader:
    function: Any
    has_passed: bool = False


@functools.lru_cache(_MOST_SHADERS)
def _compiled(source: str) -> _Shader:
    return _Shader(torch.mps.compile_shader(source).run)


def _tensor_of(data: bytes, dtype: torch.dtype) -> torch.Tensor:
    return torch.frombuffer(bytearray(data), dtype=dtype)


class _Schedule:
    """A schedule whose shaders are compiled, and whose table is on the device."""

    def __init__(self, launches: Sequence[Any], table: bytes, workspace_bytes: int) -> None:
        self.launches: list[tuple[Any, ...]] = [
            (_compiled(source), *rest) for source, *rest in launches
        ]
        self.table_bytes = len(table)
        self.workspace_bytes = workspace_bytes
        self._table = _tensor_of(table, torch.int32).to(_native.metal_device()) if table else None

    def run(self, tensors: Sequence[torch.Tensor | None]) -> None:
        """Takes the source, result, indices, weight, bias and workspace."""
        # PyTorch refuses None, so the result is bound wherever a kernel reads nothing.
        bound = [tensors[_RESULT] if each is None else each for each in (*tensors, self._table)]
        for shader, buffers, numbers, threads in self.launches:
            arguments = [bound[at] for at in buffers]
            shader.function(
                *arguments, bound[-1], numbers, threads=threads, group_size=_native.METAL_GROUP_SIZE
            )


def _guarded(values: torch.Tensor, is_blank: bool) -> torch.Tensor:
    size = (len(values) + 2 * _GUARD_ELEMENTS) * values.itemsize
    buffer = torch.full((size,), _GUARD_BYTE, dtype=torch.uint8, device="cpu").view(values.dtype)
    if not is_blank:
        buffer[_GUARD_ELEMENTS:-_GUARD_ELEMENTS] = values
    return buffer


def _agree(got: torch.Tensor, want: torch.Tensor) -> bool:
    """Sums of a trial's values, which are near 1, may differ in their last bits."""
    if not got.is_floating_point():
        return torch.equal(got.view(torch.uint8), want.view(torch.uint8))
    return torch.allclose(got.float(), want.float(), 2 * torch.finfo(got.dtype).eps, 1e-3)


def _trial_fault(job: _native.MetalJob) -> str | None:
    described, operands = job.trial()
    schedule, device = _Schedule(*described), _native.metal_device()
    expected, buffers = {}, {}
    for at, (dtype, data, is_written) in enumerate(operands):
        if data:
            values = _tensor_of(data, getattr(torch, dtype))
            expected[at] = _guarded(values, False)
            buffers[at] = _guarded(values, is_written).to(device)
    tensors = [buffers[at][_GUARD_ELEMENTS:] if at in buffers else None for at in range(5)]
    workspace = torch.empty(schedule.workspace_bytes + 1, dtype=torch.uint8, device=device)
    schedule.run([*tensors, workspace])
    if all(_agree(buffers[at].cpu(), want) for at, want in expected.items()):
        return None
    return "it gave a wrong result, or wrote outside it, on a small trial"


_jobs: OrderedDict[int, _Schedule] = OrderedDict()
_lock = threading.RLock()


def _load(job: _native.MetalJob) -> _Schedule | str:
    try:
        with internals.without_modes():
            schedule = _Schedule(*job.schedule())
            shaders = [launch[0] for launch in schedule.launches]
            fault = None if all(each.has_passed for each in shaders) else _trial_fault(job)
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, SyntaxError) as error:  # Metal's compiler raises the second.
        fault = str(error)
    if fault:
        return f"transom: the Metal kernel '{job.kernel}' cannot be used: {fault}"
    for shader in shaders:
        shader.has_passed = True
    _jobs[job.id] = schedule
    held = sum(each.table_bytes for each in _jobs.values())
    while len(_jobs) > _MOST_JOBS or held > _MOST_TABLE_BYTES:
        held -= _jobs.popitem(last=False)[1].table_bytes
    return schedule


def _schedule_of(job: _native.MetalJob) -> _Schedule | str:
    with _lock:
        if job.id not in _jobs:
            return _load(job)
        _jobs.move_to_end(job.id)
        return _jobs[job.id]


@untraced
def prepare(job: _native.MetalJob) -> str | None:
    schedule = _schedule_of(job)
    return schedule if isinstance(schedule, str) else None


@untraced
def launch(job: _native.MetalJob, tensors: Sequence[torch.Tensor | None]) -> str | None:
    schedule = _schedule_of(job)
    if isinstance(schedule, str):
        return schedule
    schedule.run(tensors)
    return None


@untraced
def advanced(tensor: torch.Tensor, distance: int) -> torch.Tensor:
    """A tensor that binds so many bytes further into the same buffer."""
    offset = int(tensor.storage_offset()) + distance // tensor.itemsize
    return tensor.detach().as_strided((1,), (1,), offset)
