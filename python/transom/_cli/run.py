"""`transom run`: runs a script under `enable()`."""

import argparse
import atexit
import builtins
import importlib.util
import multiprocessing
import sys
import types
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

import transom
from transom._cli.errors import CommandError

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
    if not options.script.is_file():
        raise CommandError(f"{options.script}: no such file")
    # The script sees what `python SCRIPT ARG...` would give it.
    sys.argv = [str(options.script), *options.arguments]
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(options.script.resolve().parent)
    # Each `Process` gets a copy of these settings, which is pickled if the process is spawned.
    settings = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    settings["transom"] = _enable_with_children(options.linear)
    atexit.register(_print_report)  # After the script's threads and exit handlers.
    # `runpy` would put the old main module back while the script's threads still need this one.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = str(options.script.absolute())
    loader = SourceFileLoader("__main__", main.__file__)
    vars(main).update(__builtins__=builtins, __loader__=loader)
    exec(compile(options.script.read_bytes(), main.__file__, "exec"), vars(main))
    return 0
