"""Times the host's work for tiny calls, beside PyTorch's.

The first table has torch.nn.functional under `transom.enable()`, and the second has the modules of
`transom.nn` without it. PyTorch's side runs in a process that never calls `enable()`. With a
gradient, twenty calls share a backward pass. The sides take turns, and the least time counts.
"""

import argparse
import contextlib
import functools
import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F

import transom
import transom.nn
from transom._bench.host import time_round

SHAPE = (1, 2, 8, 8)
CALLS_PER_PASS = 20
PASSES_PER_ROUND = 4  # Too few to fill CUDA's launch queue, which would make the host wait.

FUNCTIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "max_pool2d": lambda x: F.max_pool2d(x, 3, 2, 1),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 2),
    "adaptive_max_pool2d": lambda x: F.adaptive_max_pool2d(x, 3),
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x, 3),
    "global average": lambda x: F.adaptive_avg_pool2d(x, 1),
    "nearest": lambda x: F.interpolate(x, scale_factor=2.0),
    "bilinear": lambda x: F.interpolate(x, (12, 12), mode="bilinear"),
}
MODULES: dict[str, Callable[[ModuleType], torch.nn.Module]] = {
    "MaxPool2d": lambda nn: nn.MaxPool2d(3, 2, 1),
    "AvgPool2d": lambda nn: nn.AvgPool2d(2),
    "AdaptiveMaxPool2d": lambda nn: nn.AdaptiveMaxPool2d(3),
    "AdaptiveAvgPool2d": lambda nn: nn.AdaptiveAvgPool2d(3),
    "AdaptiveAvgPool2d(1)": lambda nn: nn.AdaptiveAvgPool2d(1),
    "Upsample, nearest": lambda nn: nn.Upsample(scale_factor=2.0),
    "Upsample, bilinear": lambda nn: nn.Upsample((12, 12), mode="bilinear"),
    "Linear": lambda nn: nn.Linear(SHAPE[-1], 8),
}


def start_worker(threads: int, enabled: bool) -> None:
    torch.set_num_threads(threads)
    if enabled:
        transom.enable()


@functools.cache
def one_pass(name: str, is_ours: bool, gradient: bool, device: str) -> Callable[[], object]:
    call: Any = FUNCTIONS.get(name)
    if call is None:
        call = MODULES[name](transom.nn if is_ours else torch.nn).to(device)
        call.requires_grad_(gradient)
    x = torch.randn(SHAPE, device=device, requires_grad=gradient)
    gradients = [torch.ones_like(call(x))] * CALLS_PER_PASS

    def run() -> None:
        outputs = [call(x) for _ in range(CALLS_PER_PASS)]
        if gradient:
            torch.autograd.backward(outputs, gradients)

    run()
    return run


def microseconds(name: str, is_ours: bool, gradient: bool, device: str) -> float:
    """In a worker: the time of one call, as the best of a few rounds."""
    run = one_pass(name, is_ours, gradient, device)
    return min(time_round(run, device, PASSES_PER_ROUND) for _ in range(3)) / CALLS_PER_PASS


def compare(
    title: str, names: list[str], ours: Executor, theirs: Executor, device: str, turns: int
) -> None:
    cases = [(name, gradient) for name in names for gradient in (False, True)]
    times: dict[tuple[str, bool, bool], list[float]] = {}
    # A case's turns are spread over the whole run, so that a busy moment cannot spoil all of them.
    for name, gradient in cases * turns:
        for is_ours, worker in ((True, ours), (False, theirs)):
            time = worker.submit(microseconds, name, is_ours, gradient, device).result()
            times.setdefault((name, gradient, is_ours), []).append(time)

    print(f"\n{title:<38}{'transom, us':>12}{'PyTorch, us':>13}{'times':>7}")
    ratios = []
    for name, gradient in cases:
        our_time, their_time = (min(times[name, gradient, side]) for side in (True, False))
        ratios.append(our_time / their_time)
        label = f"{name}, with gradient" if gradient else name
        print(f"{label:<38}{our_time:12.2f}{their_time:13.2f}{ratios[-1]:7.2f}")
    print(f"mean {statistics.mean(ratios):.2f}, worst {max(ratios):.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=15)
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA device")
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")

    spawn = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        stock, enabled = (
            stack.enter_context(
                ProcessPoolExecutor(1, spawn, start_worker, (arguments.threads, is_on))
            )
            for is_on in (False, True)
        )
        compare("under enable()", list(FUNCTIONS), enabled, stock, device, arguments.turns)
        compare("transom.nn", list(MODULES), stock, stock, device, arguments.turns)


if __name__ == "__main__":
    main()
