"""Times training steps that each have a new image size, under `transom.enable()` and without.

A step draws a height and a width from 300 to 900, and resizes such an image to a shorter side of
800 with antialias. It then runs features of a quarter of that height and width through max pooling,
a bilinear resize back to their size and adaptive average pooling, with gradients.

PyTorch's side runs in a process that never calls `enable()`, and the sides take turns of a few
steps. The cold run starts with an empty disk cache. The warm run has other sizes, and keeps the
kernels that the cold run compiled. A total includes the device's time, and a median is of the
host's time alone. Making the inputs is in neither.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from random import Random
from typing import NamedTuple

import torch
import torch.nn.functional as F

import transom

SIDES = (300, 900)
SHORTER_SIDE = 800
STEPS_PER_TURN = 15

Size = tuple[int, int]


class Step(NamedTuple):
    """In seconds."""

    host: float
    whole: float


def run_step(size: Size, device: str) -> Step:
    image = torch.rand(1, 3, *size, device=device)
    resized = [side * SHORTER_SIDE // min(size) for side in size]
    quarter = [side // 4 for side in size]
    features = torch.rand(2, 64, *quarter, device=device, requires_grad=True)
    wait = getattr(torch, device).synchronize
    wait()
    start = time.perf_counter()
    F.interpolate(image, resized, mode="bilinear", antialias=True)
    restored = F.interpolate(F.max_pool2d(features, 3, 2, 1), quarter, mode="bilinear")
    F.adaptive_avg_pool2d(restored, 6).sum().backward()
    launched = time.perf_counter()
    wait()
    return Step(launched - start, time.perf_counter() - start)


def run_steps(sizes: Sequence[Size], device: str) -> list[Step]:
    return [run_step(size, device) for size in sizes]


def print_run(title: str, ours: Sequence[Step], theirs: Sequence[Step], compiled: int) -> None:
    totals = [sum(step.whole for step in steps) for steps in (ours, theirs)]
    medians = [statistics.median(step.host for step in steps) * 1e6 for steps in (ours, theirs)]
    print(
        f"{title:<6}{totals[0]:10.3f}{totals[1]:10.3f}{compiled:10}"
        f"{medians[0]:12.0f}{medians[1]:10.0f}{medians[0] / medians[1]:7.2f}"
        f"{max(step.whole for step in ours) * 1e3:13.1f}"
    )


def warm_up(device: str) -> None:
    """Starts CUDA, loads PyTorch's kernels and fills its allocator."""
    run_steps([(height, width) for height in SIDES for width in SIDES] * 2, device)


def compare(count: int, device: str, seed: int, stock: Executor) -> None:
    print(f"{count} steps on {device}")
    print(
        f"{'':<6}{'total, s':>10}{'PyTorch':>10}{'compiled':>10}"
        f"{'median, us':>12}{'PyTorch':>10}{'times':>7}{'slowest, ms':>13}"
    )
    random = Random(seed)
    for title in ("cold", "warm"):
        sizes = [(random.randint(*SIDES), random.randint(*SIDES)) for _ in range(count)]
        transom.cache_clear()
        compiled = transom.cache_info().compiled
        ours: list[Step] = []
        theirs: list[Step] = []
        for first in range(0, count, STEPS_PER_TURN):
            turn = sizes[first : first + STEPS_PER_TURN]
            theirs += stock.submit(run_steps, turn, device).result()
            ours += run_steps(turn, device)
        print_run(title, ours, theirs, transom.cache_info().compiled - compiled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # A kernel that is compiled in the background may be stored while the folder is being removed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["TRANSOM_CACHE_DIR"] = folder
        os.environ["CUDA_CACHE_DISABLE"] = "1"  # NVRTC keeps a cache of its own.
        if arguments.device == "cuda" and not torch.cuda.is_available():
            parser.error("there is no CUDA device")
        device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as stock:
            is_warm = stock.submit(warm_up, device)
            warm_up(device)
            is_warm.result()
            transom.enable()
            compare(arguments.steps, device, arguments.seed, stock)


if __name__ == "__main__":
    main()
