"""The `transom` command. A subcommand's module is imported only when it runs."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import transom
from transom._cli.errors import CommandError

_EXTRAS = ("torch", "rich", "matplotlib", "PIL")
_DEVICES = ("cpu", "cuda", "mps")
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        status: int = _load(options.command).run(options)
    except CommandError as error:
        print(f"transom {options.command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _load(command: str) -> ModuleType:
    try:
        return importlib.import_module(f"transom._cli.{command}")
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in _EXTRAS:
            raise
        raise CommandError(f"needs {missing}: pip install 'transom[cli]'") from error


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a positive integer, got {text!r}")
    return int(text)


def _output(text: str) -> Path:
    path = Path(text)
    if os.path.isdir(path) or not os.path.isdir(path.parent):  # Path.is_dir() may raise.
        raise argparse.ArgumentTypeError(f"must be a file in an existing folder, got {text!r}")
    return path


def _picture(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
        raise argparse.ArgumentTypeError(f"must end in .png, .svg, .pdf or .jpg, got {text!r}")
    return _output(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="transom", description="Pooling, resizing and small-batch linear at memory speed."
    )
    parser.add_argument("--version", action="version", version=f"transom {transom.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    demo = command("demo", "run the operators on a photograph, beside PyTorch")
    demo.add_argument("image", nargs="?", type=Path, metavar="IMAGE", help="default: a sample")
    demo.add_argument(
        "--output",
        type=_picture,
        default="transom-demo.png",
        metavar="OUT",
        help="the picture to write (default: %(default)s)",
    )

    command("info", "show the version, the SIMD target, the GPU and the cache folder")

    check = command("check", "check every operator and gradient against the float64 result")
    check.add_argument("--device", choices=_DEVICES, help="default: cuda if there is such a GPU")

    bench = command("bench", "time workload rows beside the peers and a plain copy")
    bench.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a workload's path or shipped name (default: all shipped, or none with seeded rows)",
    )
    bench.add_argument("--device", choices=_DEVICES, help="default: cuda if there is such a GPU")
    bench.add_argument("--random", type=_count, default=0, metavar="N", help="add N seeded rows")
    bench.add_argument(
        "--views",
        type=_count,
        default=0,
        metavar="N",
        help="add N seeded rows of views, signals, same-size resizes and unusual weights",
    )
    bench.add_argument("--seed", type=int, default=0, metavar="N", help="choose other seeded rows")
    bench.add_argument(
        "--only", metavar="PATTERN", help="keep rows whose id or operator matches this regex"
    )
    bench.add_argument(
        "--peers",
        metavar="LIST",
        help="some of torch,compile,cudnn,opencv,onnxruntime,openvino; or none",
    )
    bench.add_argument("--json", type=_output, metavar="OUT", help="write every figure")
    bench.add_argument("--plot", type=_picture, metavar="OUT", help="draw the scores")

    run = command("run", "run a Python script under transom.enable(), and report what was rerouted")
    run.add_argument("--linear", action="store_true", help="reroute linear too")
    run.add_argument("-m", dest="module", action="store_true", help="SCRIPT is a module's name")
    run.add_argument("script", metavar="SCRIPT")

    profile = command("profile", "run a Python script, and time its calls beside PyTorch")
    profile.add_argument("--save", type=_output, metavar="FILE", help="write them as a workload")
    profile.add_argument("script", type=Path, metavar="SCRIPT")
    for each in (run, profile):
        each.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARG").required = False

    cache = command("cache", "show the disk cache of compiled kernels and tuning results")
    cache.add_argument("--clear", action="store_true", help="empty it")
    return parser
