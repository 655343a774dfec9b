"""`transom demo`: pools and resizes a photograph, beside PyTorch."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

import transom
from transom._bench.calls import operator_call
from transom._bench.checking import WrongResultError, check_transom, expected_result
from transom._bench.eager import torch_call
from transom._bench.plot import save_figure
from transom._bench.report import print_table
from transom._bench.rows import Row
from transom._bench.timing import time_call
from transom._cli.console import make_console
from transom._cli.images import read_rgb, sample_photograph
from transom._cli.outputs import WriteFailures, check_distinct

_LONGEST_SIDE = 1024  # PyTorch takes seconds over the large windows of a larger image.
_SMALLEST_SIDE = 16
_COLUMNS = 4


@dataclasses.dataclass(frozen=True)
class Scene:
    title: str
    input: Tensor
    op: str
    kwargs: dict[str, Any]

    @property
    def row(self) -> Row:
        dtype = str(self.input.dtype).removeprefix("torch.")
        return Row(self.title, self.op, tuple(self.input.shape), dtype, kwargs=self.kwargs)


@dataclasses.dataclass(frozen=True)
class Take:
    """A scene on one device. Times are in microseconds."""

    title: str
    device: str
    result: Tensor
    transom: float
    torch: float


def run(options: argparse.Namespace) -> int:
    console = make_console()
    path = options.image or sample_photograph()
    check_distinct({"--output": options.output}, [path])
    photograph = _at_demo_size(torch.from_numpy(read_rgb(path))[None].permute(0, 3, 1, 2))
    console.print(f"{path.name}, at {photograph.shape[3]}x{photograph.shape[2]} pixels")

    try:
        takes = [_take(scene, "cpu") for scene in _scenes(photograph)]
        shown = takes
        if torch.cuda.is_available():
            shown = [_take(scene, "cuda") for scene in _scenes(photograph)]
            takes = takes + shown
    except WrongResultError as error:
        console.print(f"transom disagrees with PyTorch: {error}")
        return 1

    print_table(
        console,
        ("operator", "device", "transom µs", "PyTorch µs", "times as fast"),
        ((t.title, t.device, t.transom, t.torch, t.torch / t.transom) for t in takes),
    )
    console.print("Every result agrees with PyTorch's.")
    if not torch.cuda.is_available():
        console.print("The CUDA parts were skipped: no CUDA device.")
    failures = WriteFailures()
    with failures.noted(options.output):
        _draw(photograph, shown, options.output)
    failures.raise_any()
    console.print(f"Wrote {options.output}")
    return 0


def _at_demo_size(image: Tensor) -> Tensor:
    sides = list(image.shape[2:])
    shrink = min(_LONGEST_SIDE / max(sides), 1)
    size = [max(round(side * shrink), _SMALLEST_SIDE) for side in sides]
    return transom.functional.interpolate(image, size, mode="bicubic", antialias=True)


def _scenes(photograph: Tensor) -> list[Scene]:
    height, width = photograph.shape[2:]
    planar = (photograph / 255).contiguous()
    detail = planar[..., height * 3 // 12 : height * 5 // 12, width * 5 // 12 : width * 7 // 12]
    small = [height // 6, width // 6]

    def window(kernel: int, stride: int) -> dict[str, Any]:
        return {"kernel_size": kernel, "stride": stride, "padding": kernel // 2}

    def resize(size: list[int], mode: str, **others: bool) -> dict[str, Any]:
        return {"size": size, "mode": mode, **others}

    return [
        Scene("max pool 3x3, stride 2", planar, "max_pool2d", window(3, 2)),
        Scene("max pool 9x9, stride 1", planar, "max_pool2d", window(9, 1)),
        Scene("average pool 15x15, stride 1", planar, "avg_pool2d", window(15, 1)),
        Scene(
            "adaptive average to 24x20", planar, "adaptive_avg_pool2d", {"output_size": [24, 20]}
        ),
        Scene("nearest, 1/6", photograph, "interpolate", resize(small, "nearest")),
        Scene(
            "uint8 bicubic with antialias, 1/6",
            photograph,
            "interpolate",
            resize(small, "bicubic", antialias=True),
        ),
        Scene("bicubic of a crop, x6", detail, "interpolate", resize([height, width], "bicubic")),
    ]


def _take(scene: Scene, device: str) -> Take:
    row, inputs = scene.row, (scene.input.to(device),)
    call = operator_call(transom.functional, row)
    result = call(*inputs)
    try:
        check_transom(row, result, expected_result(row, inputs, gradient=False))
    except WrongResultError as error:
        raise WrongResultError(f"{scene.title} on {device}: {error}") from error
    times = (time_call(contender, [inputs]) for contender in (call, torch_call(row, inputs)))
    return Take(scene.title, device, result.cpu(), *times)


def _draw(photograph: Tensor, takes: list[Take], path: Path) -> None:
    height, width = photograph.shape[2:]
    shape = min(max(height / width, 0.4), 1.6)
    figure = Figure(figsize=(3 * _COLUMNS, 2 * (3 * shape + 0.6)), layout="constrained")
    panels = [("the photograph\n", photograph)] + [
        (f"{t.title}\n{t.torch / t.transom:.1f}x PyTorch's speed ({t.device})", t.result)
        for t in takes
    ]
    for axes, (title, image) in zip(figure.subplots(2, _COLUMNS).flat, panels, strict=True):
        pixels = image.clamp(0, 1) if image.is_floating_point() else image
        axes.imshow(pixels[0].permute(1, 2, 0).numpy(), extent=(0, width, height, 0))
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    save_figure(figure, path, dpi=110)
