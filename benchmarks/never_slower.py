"""Looks for calls of torch.nn.functional that are slower under `transom.enable(linear=True)`.

The rows are some known hard cases, and seeded rows from both of the benchmark's sets. Worker
processes check every row's values, which also compiles its kernels into the disk cache. This
process then times each row with `enable()` on and off in turns: warm, and cold, which is with an
empty plan cache. A time is the median wall time of one call, with its gradient if the row has one,
until the device has finished. Rows that look slow are timed afresh for longer. The heap keeps
what is freed, so on both sides a result of up to 32 MiB is written into memory that is mapped.

Off, PyTorch's operators cost up to about 3 us more than if `enable()` had never been called, so
tiny calls are left to host_time.py.
"""

import argparse
import contextlib
import dataclasses
import functools
import json
import math
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import torch.nn.functional as F

import transom
from transom._bench.calls import Call, Inputs, as_tensors, make_inputs, operator_call, with_gradient
from transom._bench.checking import check_transom, expected_result
from transom._bench.machine import describe_machine
from transom._bench.random_rows import random_rows
from transom._bench.rows import Row
from transom._bench.session import make_plans
from transom._bench.timing import keep_freed_memory, release_memory
from transom._bench.trial import one_line
from transom._bench.view_rows import view_rows

MARK = 1.1
LOOKS_SLOW = 1.05
CLEAR_WIN = 0.25
"""Once a row takes this share of PyTorch's time, it is not timed further."""
PASSES = ((3, 0.001), (6, 0.002), (15, 0.003))
"""The turns of each side, and the seconds of a turn. Later passes take the rows that look slow."""
MOST_WORKERS = 16
CORES = os.cpu_count() or 1
HARD = "hard"
BUSY = "busy-cores"


@dataclasses.dataclass
class Result:
    """Times are in microseconds."""

    row: Row
    kernel: str = ""
    refusal: str | None = None
    """Why PyTorch cannot run the row."""
    error: str | None = None
    torch: float = math.inf
    warm: float = math.inf
    cold: float = math.inf

    @property
    def is_timed(self) -> bool:
        return not (self.refusal or self.error)

    @property
    def worst_ratio(self) -> float:
        return max(self.warm, self.cold) / self.torch


def hard_rows(device: str) -> list[Row]:
    """Calls that have been several times slower than PyTorch's."""
    row = functools.partial(Row, dtype="float32", workload=HARD)
    resize = functools.partial(row, op="interpolate")
    last = "channels_last"
    twice = {"scale_factor": 2.0, "mode": "linear"}
    transposed = {"out_features": 1024, "transposed_weight": True}
    average = functools.partial(
        row, op="adaptive_avg_pool2d", kwargs={"output_size": 1}, steps=(1, 1, 1, 2)
    )
    rows = [
        resize("transposed", shape=(8, 128, 100), kwargs={"scale_factor": 2.0}, order=(0, 2, 1)),
        resize("signal", shape=(1, 2, 32_000), kwargs=twice),
        resize("signal-gradient", shape=(1, 2, 32_000), kwargs=twice, backward=True),
        resize("long-signals", shape=(4, 2, 480_000), kwargs=twice),
        resize("long-signals-gradient", shape=(4, 2, 480_000), kwargs=twice, backward=True),
        # Its cold time is that of a new length on each call.
        resize("new-length", shape=(1, 1, 16_001), kwargs=twice),
        row("transposed-weight", "linear", (1, 1024), kwargs=transposed),
        row("few-features", "linear", (16, 4), kwargs={"out_features": 4096}),
        average("stepped-average", shape=(8, 64, 56, 28)),
        average("stepped-average-last", shape=(8, 64, 56, 28), layout=last),
        resize(
            "same-size",
            shape=(2, 256, 64, 64),
            layout=last,
            kwargs={"size": 64, "mode": "bilinear"},
        ),
    ]
    if device == "cpu":
        shrink = {"size": 224, "mode": "bicubic", "antialias": True}
        rows.append(resize(BUSY, shape=(1, 3, 512, 512), dtype="uint8", layout=last, kwargs=shrink))
    return rows


def seeded_rows(count: int, device: str, seed: int) -> list[Row]:
    """Half are from each set. torch.nn.functional cannot be given a flipped view."""
    views = [row for row in view_rows(count, device, seed) if not row.flipped_axes][: count // 2]
    return random_rows(count - len(views), device, seed) + views


def whole_call(row: Row) -> Call:
    call = operator_call(F, row)
    return with_gradient(call) if row.backward else call


def start_worker() -> None:
    torch.set_num_threads(1)


def prepare(row: Row, device: str) -> Result:
    """In a worker: checks a row, and compiles the kernels of its first and of its later calls."""
    result = Result(row)
    try:
        inputs = make_inputs(row, device, row.backward)
        try:
            whole_call(row)(*inputs)
        except RuntimeError as error:
            if row.dtype != "float32":  # PyTorch lacks some dtypes, and its users then widen.
                return prepare(dataclasses.replace(row, dtype="float32"), device)
            result.refusal = one_line(error)
            return result
        expected = expected_result(row, inputs, row.backward)
        with transom.enabled(linear=True):
            before = transom.report().calls
            first = whole_call(row)(*inputs)
            result.kernel = "PyTorch's"
            # A product that is handed off has the rounding of PyTorch's library, which is looser.
            if transom.report().calls != before:
                check_transom(row, first, expected)
                result.kernel = run_plans(row, inputs)
                check_transom(row, whole_call(row)(*inputs), expected)
    except Exception as error:  # One row's failure must not end the run.
        result.error = one_line(error)
    release_memory(device)
    return result


def run_plans(row: Row, inputs: Inputs) -> str:
    """Runs the row by explicit plans, and names their kernels."""
    plans = make_plans(row, inputs, row.backward)
    _, *indices = as_tensors(plans[0](*inputs[: len(row.input_shapes)]))
    for backward in plans[1:]:
        backward(inputs[-1], *indices)
    return " + ".join(plan.kernel for plan in plans)


def prepare_all(rows: Sequence[Row], device: str) -> list[Result]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(CORES, MOST_WORKERS, len(rows)), spawn, start_worker) as pool:
        results = pool.map(functools.partial(prepare, device=device), rows)
        with transom.enabled(linear=True):  # The first time takes seconds, so it is done meanwhile.
            return list(results)


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    """Gives PyTorch a thread for each core, and each core a process that spins."""
    spin = "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent: pass"
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(CORES)
        for _ in range(CORES):
            spinner = subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE)
            stack.enter_context(spinner)
            stack.callback(spinner.kill)
            assert spinner.stdout is not None
            spinner.stdout.readline()
        yield


def one_turn(call: Callable[[], object], side: str, device: str, seconds: float) -> list[float]:
    """The times of one or more calls, on the side "torch", "warm" or "cold"."""
    wait = getattr(torch, device).synchronize
    times: list[float] = []
    with contextlib.nullcontext() if side == "torch" else transom.enabled(linear=True):
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            if side == "cold":
                transom.cache_clear()
            wait()
            start = time.perf_counter()
            call()
            wait()
            times.append((time.perf_counter() - start) * 1e6)
    return times


def time_row(result: Result, device: str, turns: int, seconds: float) -> None:
    row = result.row
    call = functools.partial(whole_call(row), *make_inputs(row, device, row.backward))
    times: dict[str, list[float]] = {"torch": [], "warm": [], "cold": []}
    for _ in range(turns):
        for side, known in times.items():
            # The first calls load kernels, fill the allocator, and show that the problem repeats.
            if side == "warm" or not known:
                one_turn(call, side, device, seconds)
            known += one_turn(call, side, device, seconds)
        result.torch, result.warm, result.cold = map(statistics.median, times.values())
        if result.worst_ratio < CLEAR_WIN:
            return


def time_all(results: Sequence[Result], device: str) -> None:
    waiting = [result for result in results if result.is_timed]
    for turns, seconds in PASSES:
        for result in waiting:
            try:
                if result.row.id == BUSY:
                    with busy_cores():
                        time_row(result, device, 5, 0.04)
                else:
                    time_row(result, device, turns, seconds)
                release_memory(device)
            except RuntimeError as error:
                result.error = one_line(error)
        waiting = [each for each in waiting if each.is_timed and each.worst_ratio > LOOKS_SLOW]


def describe(row: Row) -> str:
    """The row as a line of a workload file."""
    fields = dataclasses.asdict(row)
    del fields["id"], fields["workload"]
    return json.dumps({name: value for name, value in fields.items() if value})


def print_rows(title: str, results: Sequence[Result]) -> None:
    if results:
        print(f"\n{title:<24}{'PyTorch, us':>12}{'warm':>7}{'cold':>7}  kernel and row")
    for each in results:
        ratios = f"{each.warm / each.torch:7.2f}{each.cold / each.torch:7.2f}"
        print(f"{each.row.id:<24}{each.torch:12.1f}{ratios}  {each.kernel}  {describe(each.row)}")


def print_results(results: Sequence[Result], worst: int) -> None:
    timed = [each for each in results if each.is_timed]
    seeded = [each for each in timed if each.row.workload != HARD]
    print_rows("hard rows", [each for each in timed if each.row.workload == HARD])
    print_rows("worst seeded rows", sorted(seeded, key=lambda each: -each.worst_ratio)[:worst])
    print()
    for side in ("warm", "cold") if seeded else ():
        ratios = [getattr(each, side) / each.torch for each in seeded]
        within = sum(ratio <= MARK for ratio in ratios)
        print(
            f"{side}: {within} of {len(ratios)} seeded rows ({within / len(ratios):.1%}) are "
            f"within {MARK} times PyTorch's time; the worst takes {max(ratios):.2f} times, "
            f"and the geometric mean is {statistics.geometric_mean(ratios):.2f}"
        )
    for each in results:
        if not each.is_timed:
            why = f"FAILED, {each.error}" if each.error else f"PyTorch refuses it, {each.refusal}"
            print(f"{each.row.id}: {why}  {describe(each.row)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", type=int, default=600, help="the number of seeded rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a pattern for the workload, id or operator")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--worst", type=int, default=20, help="how many seeded rows to list")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure")
    arguments = parser.parse_args()
    device = arguments.device
    if device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA device")
    rows = hard_rows(device) + seeded_rows(arguments.rows, device, arguments.seed)
    rows = [row for row in rows if re.search(arguments.only, f"{row.workload} {row.id} {row.op}")]
    if not rows:
        parser.error(f"no row matches {arguments.only!r}")
    torch.set_num_threads(arguments.threads)
    keep_freed_memory()

    start = time.perf_counter()
    results = prepare_all(rows, device)
    print(
        f"checked and compiled {len(rows)} rows in {time.perf_counter() - start:.0f} s", flush=True
    )
    start = time.perf_counter()
    # An interrupted run still reports the rows that it reached.
    with contextlib.suppress(KeyboardInterrupt):
        time_all(results, device)
    compiled = transom.cache_info().compiled
    print(f"timed them in {time.perf_counter() - start:.0f} s, compiling {compiled} more kernels")
    results = [each for each in results if not each.is_timed or math.isfinite(each.cold)]

    print_results(results, arguments.worst)
    if arguments.json:
        figures = [
            {name: None if value == math.inf else value for name, value in fields.items()}
            for fields in map(dataclasses.asdict, results)
        ]
        record = {"device": device, "machine": describe_machine(device), "rows": figures}
        arguments.json.write_text(json.dumps(record, indent=1) + "\n")
    return int(len(results) < len(rows) or any(each.error for each in results))


if __name__ == "__main__":
    sys.exit(main())
