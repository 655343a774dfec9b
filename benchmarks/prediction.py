"""Sets what `transom.profile` predicts for a CUDA training step beside what `enable()` then saves.

The models and steps are those of training_step.py. The saving is in the time of the step's kernels.
"""

import argparse
import statistics

from training_step import MODELS, WARM_UP_STEPS, Step, Task, make_steps

import transom
from transom._bench.timing import time_kernels

ROUNDS = 3


def kernel_microseconds(step: Step) -> float:
    for _ in range(WARM_UP_STEPS):
        step()
    transom._native.finish_background_work()
    return statistics.median(time_kernels(step) for _ in range(ROUNDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=MODELS)
    print(f"{'saved, ms':<30}{'predicted':>10}{'measured':>10}")
    for name in parser.parse_args().models:
        task = Task(name, list(MODELS[name]), "cuda", is_compiled=False, contenders=("both",))
        step = make_steps(task, lambda model: model)["both"]
        stock = kernel_microseconds(step)
        predicted = transom.profile(step).saved_us
        with transom.enabled():
            measured = stock - kernel_microseconds(step)
        print(f"{name:<30}{predicted / 1e3:10.2f}{measured / 1e3:10.2f}", flush=True)


if __name__ == "__main__":
    main()
