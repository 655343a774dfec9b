"""A workload row, and the JSON Lines files that hold them."""

import dataclasses
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

import transom
from transom._operators import OPERATORS, Operator, per_axis

SHIPPED = Path(__file__).parent / "workloads"
# The workloads of the seeded rows.
RANDOM = "random"
RANDOM_VIEWS = "random_views"

LOSS = "interpolate_cross_entropy"
ARGMAX = "interpolate_argmax"

_OPERATORS = transom.functional.__all__
_DTYPES = ("float16", "bfloat16", "float32", "float64", "uint8", "int8", "int16", "int32", "int64")
_LAYOUTS = ("contiguous", "channels_last")
_REQUIRED = ("op", "shape", "dtype")
_FIELD_TYPES = {
    "id": str,
    "op": str,
    "shape": list,
    "dtype": str,
    "layout": str,
    "kwargs": dict,
    "backward": bool,
    "offset": int,
    "margin": int,
    "order": list,
    "steps": list,
}


class WorkloadError(ValueError):
    """A workload file that cannot be read. The message names the line and the cause."""


@dataclasses.dataclass(frozen=True)
class Row:
    id: str
    op: str
    shape: tuple[int, ...]
    dtype: str
    layout: str = "contiguous"
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    backward: bool = False
    offset: int = 0  # Elements between an aligned address and the input.
    margin: int = 0  # The input is cropped by this much from each end of each spatial axis.
    order: tuple[int, ...] = ()  # The input's axes in memory, slowest first, in place of `layout`.
    steps: tuple[int, ...] = ()  # Of a slice along each axis: 0 expands it, and -1 flips it.
    workload: str = ""

    @property
    def is_fused(self) -> bool:
        return self.op in (LOSS, ARGMAX)

    @property
    def operator(self) -> Operator:
        """That of a fused row is its resize."""
        return OPERATORS["interpolate" if self.is_fused else self.op]

    @property
    def is_floating(self) -> bool:
        return "float" in self.dtype

    @property
    def rank(self) -> int:
        """The number of spatial axes."""
        return self.operator.spatial_rank(self.shape)

    @property
    def flipped_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, step in enumerate(self.steps) if step < 0)

    @property
    def mode(self) -> str:
        default = "bilinear" if self.is_fused else "nearest"
        return str(self.kwargs.get("mode", default)) if self.operator.sizing == "resize" else ""

    @property
    def arguments(self) -> dict[str, Any]:
        """The operator's keywords. Those of `linear`, and a loss's size, describe other inputs."""
        if self.op == LOSS:
            return {name: value for name, value in self.kwargs.items() if name != "size"}
        return {} if self.op == "linear" else self.kwargs

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        if self.op == LOSS:
            return [self.shape, (self.shape[0], *self.resized_shape[2:])]
        if self.op != "linear":
            return [self.shape]
        features = self.kwargs["out_features"]
        bias = [(features,)] if self.kwargs.get("bias") else []
        return [self.shape, (features, self.shape[-1]), *bias]

    @property
    def resized_shape(self) -> tuple[int, ...]:
        """Of a fused row's logits."""
        sizes = {name: self.kwargs.get(name) for name in ("size", "scale_factor")}
        return transom.output_shape("interpolate", self.shape, **sizes, mode=self.mode)

    @property
    def output_shape(self) -> tuple[int, ...]:
        if self.is_fused:
            is_per_pixel = self.op == ARGMAX or self.kwargs.get("reduction") == "none"
            return (self.shape[0], *self.resized_shape[2:]) if is_per_pixel else ()
        if self.op == "linear":
            return (*self.shape[:-1], self.kwargs["out_features"])
        return transom.output_shape(self.op, self.shape, **self.kwargs)

    def per_axis(self, name: str, default: Any = None) -> tuple[Any, ...]:
        """A keyword's value for each spatial axis."""
        value = self.kwargs.get(name)
        if value is None or value == []:
            value = default
        return tuple(per_axis(value, self.rank))

    @property
    def windows(self) -> tuple[tuple[int, ...], ...]:
        """A sliding pool's kernel size, stride, padding and dilation, each per axis."""
        kernel = self.per_axis("kernel_size")
        stride = self.per_axis("stride", kernel)
        return kernel, stride, self.per_axis("padding", 0), self.per_axis("dilation", 1)

    @property
    def tiling_window(self) -> tuple[int, ...] | None:
        """An adaptive pool's window, if that tiles the input."""
        sides = list(zip(self.shape[-self.rank :], self.output_shape[-self.rank :], strict=True))
        if self.operator.sizing != "adaptive" or any(side % out for side, out in sides):
            return None
        return tuple(side // out for side, out in sides)

    def layout_order(self, dimensions: int) -> list[int]:
        """The axes of one of the row's arrays as its layout has them in memory, slowest first."""
        order = list(range(dimensions))
        if self.layout == "channels_last" and self.op != "linear":
            order.append(order.pop(dimensions - self.rank - 1))
        return order


def shipped_paths() -> list[Path]:
    return sorted(SHIPPED.glob("*.jsonl"))


def shipped_names() -> list[str]:
    return [path.stem for path in shipped_paths()]


def find_workload(source: str | Path) -> Path:
    """The file at this path, or else the shipped one of this name."""
    if Path(source).is_file():
        return Path(source)
    name = str(source).removesuffix(".jsonl")
    if name not in shipped_names():
        shipped = ", ".join(shipped_names())
        raise WorkloadError(f"{source}: no such file, and not a shipped workload ({shipped})")
    return SHIPPED / f"{name}.jsonl"


def _name_of(path: Path) -> str:
    """Results are grouped by name, so a user's file must not take one of transom's own."""
    is_taken = path.stem in (*shipped_names(), RANDOM, RANDOM_VIEWS) and path.parent != SHIPPED
    return os.path.join(path.parent, path.name) if is_taken else path.stem


def load_rows(source: str | Path, device: str) -> list[Row]:
    """The rows of a file, given by path or by shipped name, as they run on `device`."""
    path = find_workload(source)
    workload = _name_of(path)
    rows = []
    for number, line in enumerate(_read_lines(path), start=1):
        if line.strip():
            try:
                rows.append(parse_row(line, number, workload, device))
            except (ValueError, TypeError) as error:
                raise WorkloadError(f"{path}, line {number}: {error}") from error
    if not rows:
        raise WorkloadError(f"{path}: the file has no rows")
    if device == "cpu" and workload in ("models", "segmentation") and path.parent == SHIPPED:
        return [_at_cpu_batch(row) for row in rows]
    return rows


def _at_cpu_batch(row: Row) -> Row:
    if row.op == "linear":
        return row
    return dataclasses.replace(row, shape=(min(row.shape[0], 2), *row.shape[1:]))


def _read_lines(path: Path) -> list[bytes]:
    contents = path.read_bytes()
    encoding = json.detect_encoding(contents)
    if not encoding.startswith("utf-8"):  # That is decoded by line, for an error to name its own.
        contents = contents.decode(encoding, errors="replace").encode()
    return contents.splitlines()


def parse_row(line: bytes, number: int, workload: str, device: str) -> Row:
    try:
        fields = json.loads(line.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise ValueError(f"not one JSON object: {error.msg} at column {error.colno}") from error
    if not isinstance(fields, dict):
        raise ValueError("not one JSON object")
    for name, value in fields.items():
        _require_one_of("a field's name", name, _FIELD_TYPES)
        if type(value) is not _FIELD_TYPES[name]:
            raise ValueError(f"{name} must be of type {_FIELD_TYPES[name].__name__}, got {value!r}")
    for name in _REQUIRED:
        if name not in fields:
            raise ValueError(f"the field {name!r} is missing")

    for name, choices in (("op", _OPERATORS), ("dtype", _DTYPES), ("layout", _LAYOUTS)):
        if name in fields:
            fields[name] = fields[name].strip().lower().removeprefix("torch.")
            _require_one_of(name, fields[name], choices)
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    row = Row(**{"id": f"{workload}:{number}", **fields}, workload=workload)
    _check(row)
    _check_view(row, device)
    return row


def _require_one_of(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(choices)}; got {value!r}")


def _is_size(value: object) -> bool:
    return type(value) is int and value > 0


def _check(row: Row) -> None:
    if not row.shape or not all(map(_is_size, row.shape)):
        raise ValueError(f"shape must be a list of positive integers, got {list(row.shape)}")
    if row.offset < 0 or row.margin < 0:
        raise ValueError("offset and margin must not be negative")
    if row.backward and not row.is_floating:
        raise ValueError(f"backward needs a floating dtype, got {row.dtype}")
    if row.is_fused:
        _check_fused(row)
    if row.op == "linear":
        _check_linear(row)
    if not row.is_floating:  # The library knows which operators take integers.
        arrays = (np.broadcast_to(np.zeros((), row.dtype), shape) for shape in row.input_shapes)
        transom.plan(row.op, *arrays, **row.arguments)
    if row.op == "linear" or row.is_fused:
        return
    if 0 in row.output_shape:
        raise ValueError(f"the output is empty: {row.output_shape}")
    plain_padding = all(isinstance(padding, int) for padding in row.per_axis("padding", 0))
    if (
        not plain_padding
        or row.mode == "lanczos"
        or (row.kwargs.get("antialias") and row.rank != 2)
    ):
        raise ValueError(f"PyTorch checks each row, and cannot run {row.kwargs}")


def can_flip(row: Row, device: str) -> bool:
    """A tensor has no negative strides, so a flipped input is a NumPy array."""
    return device == "cpu" and row.dtype != "bfloat16" and not row.backward


def _check_view(row: Row, device: str) -> None:
    axes = list(range(len(row.shape)))
    for name, values in (("order", row.order), ("steps", row.steps)):
        if values and (len(values) != len(axes) or any(type(each) is not int for each in values)):
            raise ValueError(f"{name} must have an integer for each axis, got {list(values)}")
    if row.order and sorted(row.order) != axes:
        raise ValueError(f"order must name each axis once, got {list(row.order)}")
    if row.flipped_axes and not can_flip(row, device):
        raise ValueError("a negative step needs NumPy: the CPU, no gradient and no bfloat16")


def _check_fused(row: Row) -> None:
    if not row.is_floating or row.flipped_axes or (row.backward and row.op == ARGMAX):
        raise ValueError(
            f"{row.op} needs a floating dtype and no flip, and only a loss has a gradient"
        )
    if row.op == LOSS and ("size" not in row.kwargs or "weight" in row.kwargs):
        raise ValueError(f"{LOSS} needs the target's size in kwargs, and takes no weight")
    # An empty batch has all the errors of a full one.
    input, *target = (np.zeros((0, *shape[1:]), "float32") for shape in row.input_shapes)
    getattr(transom.functional, row.op)(
        input, *(each.astype("int64") for each in target), **row.arguments
    )


def _check_linear(row: Row) -> None:
    flags = ("bias", "transposed_weight")
    for name in row.kwargs:
        _require_one_of("a keyword of linear", name, ("out_features", *flags))
    if not _is_size(row.kwargs.get("out_features")):
        raise ValueError("linear needs a positive out_features in kwargs")
    for name in flags:
        if not isinstance(row.kwargs.get(name, False), bool):
            raise ValueError(f"{name} must be true or false, got {row.kwargs[name]!r}")
