"""Shows how a call's cost grows with its batch, and with its window.

The first table runs each row of the `models` workload at its batch and at ten times that, with the
gradient where the row has one. The second times stride-1 windows of 9x9 and of 101x101, forward.
"""

import argparse
import dataclasses
import itertools
import re

import torch

import transom
from transom._bench.calls import Call, make_inputs, operator_call, with_gradient
from transom._bench.rows import Row, load_rows
from transom._bench.timing import release_memory, rotation, time_call
from transom._bench.traffic import moved_bytes

TIMES_THE_BATCH = 10
SMALL_WINDOW, LARGE_WINDOW = 9, 101
WINDOW_SHAPES = {"contiguous": (2, 8, 1024, 1024), "channels_last": (1, 16, 1024, 1024)}


def call_of(row: Row) -> Call:
    forward = operator_call(transom.functional, row)
    return with_gradient(forward) if row.backward else forward


def microseconds(row: Row, device: str) -> float:
    count = rotation(moved_bytes(row, row.backward), device)
    taken = time_call(call_of(row), [make_inputs(row, device, row.backward) for _ in range(count)])
    release_memory(device)
    return taken


def allocated_bytes(row: Row, device: str) -> int:
    """The most that one call holds at once: its results, saved offsets and workspace."""
    inputs = make_inputs(row, device, row.backward)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call_of(row)(*inputs)
    return torch.cuda.max_memory_allocated() - before


def print_batches(device: str, only: str, most_bytes: float) -> None:
    print(f"{'row':26}{'µs':>10}{'10x, µs':>11}{'time':>7}{'memory':>8}")
    for row in load_rows("models", device):
        large = dataclasses.replace(row, shape=(TIMES_THE_BATCH * row.shape[0], *row.shape[1:]))
        # Above 16 rows, linear is the array library's.
        if row.op == "linear" or not re.search(only, row.id):
            continue
        if moved_bytes(large, row.backward) > most_bytes:
            print(f"{row.id:26}{'too large':>10}")
            continue
        before, after = (microseconds(each, device) for each in (row, large))
        line = f"{row.id:26}{before:10.1f}{after:11.1f}{after / before:7.1f}"
        if device == "cuda":
            line += f"{allocated_bytes(large, device) / allocated_bytes(row, device):8.1f}"
        print(line, flush=True)


def print_windows(device: str, only: str) -> None:
    print(f"{'windows':40}{'9x9, µs':>10}{'101x101, µs':>13}{'ratio':>7}")
    cases = itertools.product(("max_pool2d", "avg_pool2d"), ("float32", "bfloat16"), WINDOW_SHAPES)
    for op, dtype, layout in cases:
        name = f"{op} {dtype} {layout}"
        if not re.search(only, name):
            continue
        times = []
        for side in (SMALL_WINDOW, LARGE_WINDOW):
            window = {"kernel_size": side, "stride": 1, "padding": side // 2}
            row = Row(name, op, WINDOW_SHAPES[layout], dtype, layout, window)
            times.append(microseconds(row, device))
        print(f"{name:40}{times[0]:10.1f}{times[1]:13.1f}{times[1] / times[0]:7.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=("cpu", "cuda"), default=default)
    parser.add_argument("--only", default="", metavar="REGEX", help="the lines to run")
    parser.add_argument(
        "--most-gb", type=float, help="skips larger calls (default: 30 on CUDA, 4 on the CPU)"
    )
    options = parser.parse_args()
    most_gb = options.most_gb or (30 if options.device == "cuda" else 4)
    print_batches(options.device, options.only, most_gb * 1e9)
    print()
    print_windows(options.device, options.only)


if __name__ == "__main__":
    main()
