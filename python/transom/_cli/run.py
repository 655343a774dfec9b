"""transom run"""

import argparse
import atexit
import multiprocessing
import sys
import types
from dataclasses import dataclass
from typing import Any

import torch  # noqa: F401 - so that its absence is reported before the script starts

import transom
from transom._cli.errors import CommandError


@dataclass(frozen=True)
class _EnableInChild:
    """Calls `enable()` in the process that unpickles it."""

    linear: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _enable_with_children, (self.linear,)


def _enable_with_children(linear: bool) -> _EnableInChild:
    transom.enable(linear=linear)
    return _EnableInChild(linear)


def _print_report() -> None:
    sys.stdout.flush()
    print(transom.report(), file=sys.stderr)


def run(options: argparse.Namespace) -> int:
    if not options.script.is_file():
        raise CommandError(f"{options.script}: no such file")
    # The script sees what `python SCRIPT ARG...` would give it.
    sys.argv = [str(options.script), *options.arguments]
    sys.path.insert(0, str(options.script.resolve().parent))
    # Each `Process` gets a copy of these settings, which is pickled if the process is spawned.
    settings = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    settings["transom"] = _enable_with_children(options.linear)
    atexit.register(_print_report)  # After the script's threads and exit handlers.
    # `runpy` would put the old main module back while the script's threads still need this one.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = str(options.script.absolute())
    exec(compile(options.script.read_bytes(), main.__file__, "exec"), vars(main))
    return 0
