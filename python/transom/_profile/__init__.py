"""What transom would do for a program: its calls, each timed beside PyTorch."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Call:
    row: dict[str, Any]
    """As a line of a workload file."""
    count: int
    pytorch_us: float
    """The time of one such call, with its gradient if that was taken."""
    transom_us: float
    fuses_with: str | None
    """The fused operator that could replace this resize and the step after it."""

    @property
    def saved_us(self) -> float:
        return self.count * (self.pytorch_us - self.transom_us)


@dataclass(frozen=True, repr=False)
class Profile:
    calls: tuple[Call, ...]
    """By the time that they save, the most first."""
    run_us: float
    """The wall time of the recorded run."""
    left_out: dict[str, int]
    """Calls that were not timed, by reason."""

    @property
    def saved_us(self) -> float:
        return sum(call.saved_us for call in self.calls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the calls as a workload for `transom bench`."""
        Path(path).write_text("".join(json.dumps(call.row) + "\n" for call in self.calls))

    def __repr__(self) -> str:
        heads = ("calls", "PyTorch, us", "transom, us", "saved, ms", "of the run")
        lines = ["".join(f"{head:>13}" for head in heads) + "  call"] if self.calls else []
        for call in self.calls:
            lines.append(
                f"{call.count:13,}{call.pytorch_us:13,.1f}{call.transom_us:13,.1f}"
                f"{call.saved_us / 1e3:13,.3f}{call.saved_us / self.run_us:13.1%}"
                f"  {_described(call.row)}"
            )
        linear = any(call.row["op"] == "linear" for call in self.calls)
        lines.append(
            f"transom.enable({'linear=True' if linear else ''}) would save "
            f"{self.saved_us / 1e3:,.3f} ms, or {self.saved_us / self.run_us:.1%} of the run's "
            f"{self.run_us / 1e3:,.1f} ms."
        )
        lines += [
            f"The resize of {tuple(call.row['shape'])} could be fused with the step after it: "
            f"see transom.functional.{call.fuses_with}."
            for call in self.calls
            if call.fuses_with
        ]
        lines += [f"Not timed, {count:,} calls: {why}." for why, count in self.left_out.items()]
        return "\n".join(lines)


def _described(row: dict[str, Any]) -> str:
    facts = [row["dtype"], str(tuple(row["shape"]))]
    facts += ["channels-last"] if row.get("layout") == "channels_last" else []
    facts += [f"{name}={value}" for name, value in row["kwargs"].items()]
    return f"{row['op']}{' +grad' if row['backward'] else ''} {' '.join(facts)}"


def profile(step: Callable[[], object]) -> Profile:
    """Calls `step()` once, and then times each distinct call in it with and without transom."""
    if not callable(step):
        raise TypeError(f"profile: step must be a function of no arguments, got {step!r}")
    from .recording import record
    from .timing import time_calls

    recording = record(step)
    timed, left_out = time_calls(recording)
    calls = sorted((Call(*each) for each in timed), key=lambda call: -call.saved_us)
    return Profile(tuple(calls), recording.microseconds, left_out)
