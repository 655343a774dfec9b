"""Times the first call of every shipped row on CUDA: cold, and with a warm disk cache.

A cold call compiles its kernels. The rows are shared out among new processes with empty caches, and
then run again in other new processes. PyTorch has started CUDA before any clock starts. Gradients
are timed as calls of their own, and a call whose kernels an earlier row loaded is left out.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

import transom
from transom._bench.calls import as_tensors, make_inputs, operator_call
from transom._bench.rows import Row, load_rows, shipped_names


class Timing(NamedTuple):
    milliseconds: float
    name: str
    compiled: bool


def first_calls(rows: list[Row], cache: Path) -> list[Timing]:
    os.environ["TRANSOM_CACHE_DIR"] = str(cache)
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC keeps a cache of its own.
    timings = []

    def timed(name: str, call: Callable[..., Any], *inputs: Any) -> Any:
        torch.cuda.synchronize()
        before, start = transom.cache_info().compiled, time.perf_counter()
        result = call(*inputs)
        torch.cuda.synchronize()
        milliseconds = (time.perf_counter() - start) * 1e3
        timings.append(Timing(milliseconds, name, transom.cache_info().compiled > before))
        return result

    # PyTorch's first backward pass starts its own threads.
    warm = torch.ones(1, device="cuda", requires_grad=True)
    torch.autograd.grad(-warm, warm, warm)
    for row in rows:
        inputs = make_inputs(row, "cuda")
        inputs[0].requires_grad_(row.backward)
        output = as_tensors(timed(row.id, operator_call(transom.functional, row), *inputs))[0]
        if row.backward:
            timed(f"{row.id}'s gradient", torch.autograd.grad, output, inputs[0], output.detach())
    return timings


def in_new_processes(shares: list[list[Row]], folder: Path) -> list[list[Timing]]:
    caches = [folder / str(at) for at in range(len(shares))]
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(shares), spawn, max_tasks_per_child=1) as pool:
        return list(pool.map(first_calls, shares, caches))


def print_line(title: str, timings: list[Timing]) -> None:
    median = statistics.median(each.milliseconds for each in timings)
    slowest = sorted(timings, reverse=True)[:3]
    names = ", ".join(f"{each.milliseconds:.1f} ({each.name})" for each in slowest)
    print(f"{title:26}{len(timings):6}{median:12.1f}   {names}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=max((os.cpu_count() or 1) // 2, 1))
    count = parser.parse_args().processes
    if not torch.cuda.is_available():
        parser.error("there is no CUDA device")
    rows = [row for name in shipped_names() for row in load_rows(name, "cuda") if not row.is_fused]
    shares = [rows[at::count] for at in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        cold, warm = (in_new_processes(shares, Path(folder)) for _ in range(2))

    print(f"{'':26}{'calls':>6}{'median, ms':>12}   slowest, ms")
    needed = {each.name for process in cold for each in process if each.compiled}
    for title, processes in (("cold", cold), ("warm", warm)):
        print_line(f"{title}, a process's first", [process[0] for process in processes])
        later = [each for process in processes for each in process[1:] if each.name in needed]
        print_line(f"{title}, later", later)


if __name__ == "__main__":
    main()
