"""Compares two builds of transom: each set's mean time, the slower rows, and the results' bits.

A build is a folder that holds the package, as `pip install --no-deps --target FOLDER` leaves it.
Machines drift, so the builds take turns on each row, and the median of the rounds counts.
"""

import argparse
import contextlib
import functools
import hashlib
import multiprocessing
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

SLOWER = 1.1
CPU_BUDGET_S = 0.01
SPIN_S = 0.01
"""The other build's OpenMP threads keep their cores for about this long after its turn."""

loaded: list[Any] = []
"""In a worker, the call that is being timed and its sets of inputs."""

# A worker must choose its build before it imports transom, so the imports are inside functions.


def use_build(folder: str) -> None:
    sys.path.insert(0, folder)


def compile_kernels(rows: list[Any], device: str) -> None:
    from transom._bench.session import Session

    list(Session(rows, device, ()).build())


def load(row: Any, gradient: bool, device: str) -> None:
    import transom
    from transom._bench import calls, timing, traffic

    loaded.clear()
    timing.release_memory(device)
    calls._generator.cache_clear()
    copies = timing.rotation(traffic.moved_bytes(row, gradient), device)
    call = calls.operator_call(transom.functional, row)
    sets = [calls.make_inputs(row, device, gradient) for _ in range(copies)]
    loaded.extend([calls.with_gradient(call) if gradient else call, sets])


def microseconds() -> float:
    from transom._bench import timing

    call, sets = loaded
    if sets[0][0].is_cuda:
        return timing.time_graph(call, sets)
    time.sleep(SPIN_S)
    return timing.time_best(functools.partial(call, *sets[0]), CPU_BUDGET_S)


def digest() -> str:
    import torch

    from transom._bench.calls import as_tensors

    call, sets = loaded
    hashed = hashlib.sha256()
    for result in as_tensors(call(*sets[0])):
        hashed.update(result.flatten().contiguous().view(torch.uint8).cpu().numpy())
    return hashed.hexdigest()


def rows_of(device: str, only: str, random: int) -> list[Any]:
    from transom._bench.random_rows import random_rows
    from transom._bench.rows import load_rows, shipped_paths

    rows = [row for path in shipped_paths() for row in load_rows(path, device)]
    rows += random_rows(random, device)
    return [row for row in rows if re.search(only, f"{row.workload} {row.id} {row.op}")]


def main() -> None:
    from transom._bench.results import Result, summarise

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before")
    parser.add_argument("after")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", default="", help="a pattern for the workload, id or operator")
    parser.add_argument("--random", type=int, default=0, help="add this many random rows")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--bits", action="store_true", help="also name the results that differ")
    arguments = parser.parse_args()
    rows = rows_of(arguments.device, arguments.only, arguments.random)
    cases = [(row, gradient) for row in rows for gradient in sorted({False, row.backward})]

    results = []
    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        builds = [
            stack.enter_context(ProcessPoolExecutor(1, spawn, use_build, (folder,)))
            for folder in (arguments.before, arguments.after)
        ]

        def on_both(function: Callable[..., Any], *values: Any) -> list[Any]:
            futures = [build.submit(function, *values) for build in builds]
            return [future.result() for future in futures]

        on_both(compile_kernels, rows, arguments.device)
        for row, gradient in cases:
            on_both(load, row, gradient, arguments.device)
            rounds = [
                [build.submit(microseconds).result() for build in builds]
                for _ in range(arguments.rounds)
            ]
            before, after = map(statistics.median, zip(*rounds, strict=True))
            # With the earlier build in the floor's place, a score is how many times as fast.
            result = Result(row, arguments.device, gradient, floor=before, transom=after)
            results.append(result)
            if after > SLOWER * before:
                print(f"slower: {result.label}, {before:.1f} to {after:.1f} us", flush=True)
            if arguments.bits and len(set(on_both(digest))) > 1:
                print(f"other bits: {result.label}", flush=True)
    print(f"{'set':<50}{'rows':>6}{'times as fast':>15}")
    for summary in summarise(results):
        print(f"{summary.name:<50}{summary.rows:>6}{summary.score:>15.3f}")


if __name__ == "__main__":
    main()
