"""torch.compile as a peer.

A row takes seconds to build, and a good part of that again to load from Inductor's cache. So
worker processes build all rows at once, and each later times its own while the others are idle.
"""

import multiprocessing
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor

import torch

from transom._bench.calls import Call, make_inputs, with_gradient
from transom._bench.eager import torch_call
from transom._bench.rows import Row
from transom._bench.timing import release_memory
from transom._bench.trial import Outcome, Trial, one_line
from transom._torch import internals

_MOST_WORKERS = 16
_DEVICE_BYTES_PER_WORKER = 4 << 30

_built: dict[str, Call] = {}  # In a worker.


class CompiledPeer:
    def __init__(self, rows: Sequence[Row], device: str) -> None:
        count = min(os.cpu_count() or 1, _MOST_WORKERS, len(rows))
        if device == "cuda":
            count = min(count, max(torch.cuda.mem_get_info()[0] // _DEVICE_BYTES_PER_WORKER, 1))
        spawn = multiprocessing.get_context("spawn")
        self._device = device
        self._workers = [
            ProcessPoolExecutor(1, spawn, _start_worker, (torch.get_num_threads(),))
            for _ in range(count)
        ]
        self._owners = {repr(row): self._workers[at % count] for at, row in enumerate(rows)}
        self.builds: list[Future[None]] = [
            self._owners[repr(row)].submit(_build, row, device) for row in rows
        ]

    def time(self, row: Row, gradient: bool) -> Outcome:
        return self._owners[repr(row)].submit(_time, row, self._device, gradient).result()

    def close(self) -> None:
        for worker in self._workers:
            worker.shutdown(wait=False, cancel_futures=True)


def _start_worker(threads: int) -> None:
    dynamo, inductor = internals.dynamo_settings(), internals.inductor()[0]
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)
    inductor.compile_threads = 1
    # Dynamo sees every row as one more compilation of the same function.
    dynamo.recompile_limit = dynamo.accumulated_recompile_limit = 1_000_000


def _compiled(row: Row, device: str) -> Call:
    if repr(row) not in _built:
        eager = torch_call(row, make_inputs(row, device))
        _built[repr(row)] = torch.compile(
            lambda *inputs: eager(*inputs), dynamic=False, fullgraph=True
        )
    return _built[repr(row)]


def _build(row: Row, device: str) -> None:
    call = _compiled(row, device)
    call(*make_inputs(row, device))
    if row.backward:
        with_gradient(call)(*make_inputs(row, device, gradient=True))
    release_memory(device)


def _time(row: Row, device: str, gradient: bool) -> Outcome:
    try:
        return Trial(row, device, gradient).time_peer(_compiled(row, device))
    except Exception as error:  # Not all of Dynamo's exceptions can be pickled.
        return Outcome(note=one_line(error))
    finally:
        release_memory(device)
