"""Runs a script or a module in this process, as the `python` command would."""

import builtins
import importlib.util
import os
import sys
import types
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from transom._cli.errors import CommandError


def check_script(script: Path) -> None:
    if not script.is_file():
        raise CommandError(f"{script}: no such file")


def run_script(script: Path, arguments: Sequence[str]) -> None:
    _start_path_with(str(script.resolve().parent))
    sys.argv = [str(script), *arguments]
    file = str(script.absolute())
    code = compile(script.read_bytes(), file, "exec")
    _run_as_main(code, __file__=file, __loader__=SourceFileLoader("__main__", file))


def run_module(name: str, arguments: Sequence[str]) -> None:
    _start_path_with(os.getcwd())
    sys.argv = ["-m", *arguments]
    spec = _find(name)
    if spec.submodule_search_locations is not None:
        spec = _find(f"{name}.__main__")
    sys.argv[0] = spec.origin
    facts = {"__spec__": spec, "__package__": spec.parent, "__loader__": spec.loader}
    _run_as_main(spec.loader.get_code(spec.name), __file__=spec.origin, **facts)


def _find(name: str) -> Any:
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError) as error:
        raise CommandError(f"{name}: {error}") from error
    if spec is None:
        raise CommandError(f"{name}: no such module")
    return spec


def _start_path_with(folder: str) -> None:
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = folder


def _run_as_main(code: types.CodeType, **facts: Any) -> None:
    # `runpy` would put the old main module back while the program's threads still need this one.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, **facts)
    exec(code, vars(main))
