"""What transom ran, and what it left to the array's own library."""

from dataclasses import dataclass

from . import _native

LINEAR_GRADIENT = "linear: gradient"


@dataclass(frozen=True, repr=False)
class Report:
    calls: dict[str, int]
    """Calls that transom's kernels ran, by operator. A gradient is `<operator>_backward`."""
    handed_off: dict[str, int]
    """Calls that the array's own library ran, by reason."""

    def __repr__(self) -> str:
        sections = {"run by transom": self.calls, "handed off": self.handed_off}
        width = max(map(len, [*sections, *self.calls, *self.handed_off])) + 2
        lines = []
        for title, counts in sections.items():
            lines.append(f"{title:<{width}}{'calls':>10}")
            lines += [f"{'  ' + name:<{width}}{count:>10,}" for name, count in counts.items()]
            if not counts:
                lines.append("  none")
        return "\n".join([*lines, "These counts are of one process, without its workers."])


def report(reset: bool = False) -> Report:
    """Returns the counts of this process's calls so far, and with `reset` starts them anew."""
    calls = {name: count for name, count in sorted(_native.call_counts(bool(reset))) if count}
    return Report(calls, _native.hand_off_counts(bool(reset)))
