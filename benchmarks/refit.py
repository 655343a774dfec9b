"""Refits a back end's cost constants, in src/<device>/costs.hpp, to timings on this machine.

The constants matter only through the choices that they make: a kernel, and its tiles or method. So
the script plans random problems under scattered constants, and times every choice that comes up.
It then scales one constant at a time, and keeps each step that lowers the regret: how much slower
a problem's choice is than the fastest one timed. Every third problem is held out of the fit.
"""

import argparse
import functools
import os
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any

import torch

import transom
from transom import _native
from transom._bench import calls, timing, traffic
from transom._bench.random_rows import random_rows
from transom._bench.rows import Row

Constants = dict[str, float]
Choice = tuple[str, str]  # A kernel's name, and its program's description.

SOURCES = Path(__file__).parents[1] / "src"
SKIPPED_ROWS = 1000  # The benchmark judges by the first rows, so nothing is fitted to them.
SCATTER = 0.5  # The standard deviation of a scattered constant's logarithm.
STEPS = (0.5, 0.8, 1.25, 2.0)
LEAST_GAIN = 0.001  # A step that lowers the mean regret by less is taken for noise.
UNTIMED = 1.1  # In the fit, a choice with no timing counts as this many times the slowest.
CPU_BUDGET_S = 0.01


@functools.cache
def shared_storage(device: str) -> torch.UntypedStorage:
    return torch.empty(0, device=device).untyped_storage()


def stand_in(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor of the same layout. Planning reads no data, so all of them share their memory."""
    storage = shared_storage(tensor.device.type)
    return tensor.new_empty(0).set_(storage, 0, tensor.shape, tensor.stride())


class Problem:
    """A row's operator or its gradient, and the microseconds of the choices timed so far."""

    def __init__(self, row: Row, gradient: bool, device: str) -> None:
        self._row = row
        self._gradient = gradient
        self._device = device
        self._inputs = tuple(map(stand_in, calls.make_inputs(row, device, gradient)))
        self.times: dict[Choice, float] = {}

    def plan(self) -> Any:
        """Under the current constants."""
        forward = self._forward()
        return forward._backward(self._inputs[-1]) if self._gradient else forward

    def time(self, plans: Iterable[Any]) -> None:
        copies = timing.rotation(traffic.moved_bytes(self._row), self._device)
        sets = [self._arguments() for _ in range(copies)]
        for plan in plans:
            if self._device == "cuda":
                microseconds = timing.time_graph(plan, sets)
            else:
                microseconds = timing.time_best(functools.partial(plan, *sets[0]), CPU_BUDGET_S)
            self.times[choice_of(plan)] = microseconds
            timing.release_memory(self._device)

    def slowdown(self) -> float:
        """The time of the current choice, over that of the fastest."""
        times = self.times.values()
        return self.times.get(choice_of(self.plan()), UNTIMED * max(times)) / min(times)

    def _forward(self) -> Any:
        inputs = self._inputs[: len(self._row.input_shapes)]
        return transom.plan(self._row.op, *inputs, **self._row.arguments)

    def _arguments(self) -> calls.Inputs:
        inputs = calls.make_inputs(self._row, self._device, self._gradient)
        if not self._gradient:
            return inputs
        _, *indices = calls.as_tensors(self._forward()._with_offsets()(inputs[0]))
        return (inputs[-1], *indices)


def choice_of(plan: Any) -> Choice:
    return plan.kernel, plan._describe()


def draw_problems(rows: int, device: str) -> list[Problem]:
    drawn = random_rows(SKIPPED_ROWS + rows, device)[SKIPPED_ROWS:]
    return [
        Problem(row, gradient, device)
        for row in drawn
        for gradient in sorted({False, row.backward})
    ]


def use(device: str, constants: Constants) -> None:
    for name, value in constants.items():
        _native.set_cost_constant(device, name, value)


def scattered(constants: Constants, random: Random) -> Constants:
    return {name: value * random.lognormvariate(0, SCATTER) for name, value in constants.items()}


def time_choices(problems: Sequence[Problem], device: str, tables: Iterable[Constants]) -> None:
    """Times what any of the tables chooses for each problem, unless that has been timed."""
    untimed: dict[Problem, dict[Choice, Any]] = {}
    for constants in tables:
        use(device, constants)
        for problem in problems:
            plan = problem.plan()
            if choice_of(plan) not in problem.times:
                untimed.setdefault(problem, {})[choice_of(plan)] = plan
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = [pool.submit(plan._prepare) for new in untimed.values() for plan in new.values()]
    for build in builds:
        build.result()
    for problem, plans in untimed.items():
        problem.time(plans.values())


def slowdowns(problems: Sequence[Problem], device: str, constants: Constants) -> list[float]:
    use(device, constants)
    return [problem.slowdown() for problem in problems]


def regret(problems: Sequence[Problem], device: str, constants: Constants) -> float:
    return statistics.geometric_mean(slowdowns(problems, device, constants)) - 1


def descend(loss: Callable[[Constants], float], constants: Constants) -> Constants:
    """One round over the constants, each of which takes its best step if that is a clear gain."""
    least = loss(constants)
    for name, value in list(constants.items()):
        trials = [{**constants, name: float(f"{value * step:.3g}")} for step in STEPS]
        found, trial = min(((loss(trial), trial) for trial in trials), key=lambda pair: pair[0])
        if found < least - LEAST_GAIN:
            least, constants = found, trial
    return constants


def rewritten(source: str, constants: Constants) -> str:
    """A table's source, with these values in it."""
    for name, value in constants.items():
        source, count = re.subn(rf'(add\(\s*"{name}",\s*)[^)]+', rf"\g<1>{value:g}", source)
        if count != 1:
            raise ValueError(f"the table must define {name} once, and does so {count} times")
    return source


def report(name: str, problems: Sequence[Problem], device: str, *tables: Constants) -> None:
    """Problems with only one choice are left out, since they would hide the others' regret."""
    contested = [problem for problem in problems if len(problem.times) > 1]
    print(f"{name}: {len(problems)} problems, {len(contested)} with a choice")
    for label, constants in zip(("old", "new"), tables, strict=True):
        ratios = slowdowns(contested, device, constants) or [1.0]
        mean, worst = statistics.geometric_mean(ratios) - 1, max(ratios) - 1
        print(f"  {label} constants: mean regret {mean:.1%}, worst {worst:.1%}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rows", type=int, default=600, help="how many random rows to draw")
    parser.add_argument("--scatters", type=int, default=16, help="how many tables to try at first")
    parser.add_argument("--rounds", type=int, default=3, help="the most rounds over the constants")
    parser.add_argument(
        "--write", action="store_true", help="rewrite the table, if the held-out problems gain"
    )
    arguments = parser.parse_args()
    if arguments.rows < 3:
        parser.error("--rows must be at least 3")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    device = arguments.device
    # The CPU's estimates are for one core.
    torch.set_num_threads(1)
    transom.set_num_threads(1)

    old = _native.cost_constants(device)
    problems = draw_problems(arguments.rows, device)
    held_out = problems[::3]
    fitted = [problem for at, problem in enumerate(problems) if at % 3 != 0]
    random = Random(0)
    tables = [scattered(old, random) for _ in range(arguments.scatters)]
    time_choices(problems, device, [old, *tables])

    new = old
    for _ in range(arguments.rounds):
        before, new = new, descend(functools.partial(regret, fitted, device), new)
        if new == before:
            break
        time_choices(problems, device, [new])

    changed = {name: value for name, value in new.items() if value != old[name]}
    for name, value in old.items():
        print(f"{name:<36}{value:>10g}" + (f" -> {changed[name]:g}" if name in changed else ""))
    report("fitted", fitted, device, old, new)
    report("held out", held_out, device, old, new)
    if not arguments.write:
        return
    path = SOURCES / device / "costs.hpp"
    if regret(held_out, device, new) < regret(held_out, device, old):
        path.write_text(rewritten(path.read_text(), changed))
        print(f"Rewrote {path}. Build again to use it.")
    else:
        print(f"Left {path} as it is, since the held-out problems do not gain.")


if __name__ == "__main__":
    main()
