"""`transom run`: runs a script under `enable()`."""

import argparse
import atexit
import importlib.util
import multiprocessing
import sys
import types
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import transom
from transom._cli.scripts import check_script, run_module, run_script

if importlib.util.find_spec("torch") is None:  # Said before the script starts.
    raise ModuleNotFoundError(name="torch")


@dataclass(frozen=True)
class _EnableAfterImport:
    """Waits for the script to import PyTorch, which reads settings that the script may yet make."""

    linear: bool

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, None) for finder in others)))
        execute = spec.loader.exec_module

        def execute_and_enable(module: types.ModuleType) -> None:
            execute(module)
            sys.meta_path.remove(self)
            transom.enable(linear=self.linear)

        spec.loader.exec_module = execute_and_enable
        return spec  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _EnableInChild:
    """Calls `enable()` in the process that unpickles it."""

    linear: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _enable_with_children, (self.linear,)


def _enable_with_children(linear: bool) -> _EnableInChild:
    if "torch" in sys.modules:
        transom.enable(linear=linear)
    else:
        sys.meta_path.insert(0, _EnableAfterImport(linear))
    return _EnableInChild(linear)


def _print_report() -> None:
    sys.stdout.flush()
    print(transom.report(), file=sys.stderr)


def run(options: argparse.Namespace) -> int:
    if not options.module:
        check_script(Path(options.script))
    # Each `Process` gets a copy of these settings, which is pickled if the process is spawned.
    settings = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    settings["transom"] = _enable_with_children(options.linear)
    atexit.register(_print_report)  # After the script's threads and exit handlers.
    if options.module:
        run_module(options.script, options.arguments)
    else:
        run_script(Path(options.script), options.arguments)
    return 0
