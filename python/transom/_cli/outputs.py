"""The files that a command writes."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from transom._cli.errors import CommandError


def check_distinct(outputs: Mapping[str, Path | None], inputs: Iterable[Path]) -> None:
    """Refuses an output, keyed by its option, that is also an input or another output."""
    taken = {f"the input {path}": path for path in inputs}
    for option, output in outputs.items():
        if output is None:
            continue
        for name, path in taken.items():
            if _is_same_file(output, path):
                raise CommandError(f"{option} {output} would overwrite {name}")
        taken[f"the output of {option}"] = output


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:  # One of them is still to be made.
        return os.path.realpath(first) == os.path.realpath(second)


class WriteFailures:
    """Puts off the errors of writing, so that one output's failure loses no other."""

    def __init__(self) -> None:
        self._causes: list[str] = []

    @contextlib.contextmanager
    def noted(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._causes.append(f"cannot write {path}: {error.strerror or error}")

    def raise_any(self) -> None:
        if self._causes:
            raise CommandError("; ".join(self._causes))
