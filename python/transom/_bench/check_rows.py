"""Small rows that between them reach every operator, mode, dtype, layout and kind of kernel."""

import itertools
from collections.abc import Iterator
from typing import Any

from transom._bench.rows import Row

_FLOATS = ("float32", "float16", "bfloat16")
_SIDES = {1: (157,), 2: (37, 43), 3: (11, 13, 17)}
_LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}

Calls = Iterator[tuple[str, dict[str, Any], tuple[str, ...]]]
"""An operator, its arguments, and the dtypes to try beside the floats."""


def _pooling(rank: int) -> Calls:
    small, large = {"kernel_size": 3, "stride": 2, "padding": 1}, {"kernel_size": 9, "stride": 1}
    yield f"max_pool{rank}d", small, ("uint8", "int32", "int64")
    yield f"max_pool{rank}d", large | {"return_indices": True}, ()
    yield f"max_pool{rank}d", {"kernel_size": 3, "stride": 1, "dilation": 2}, ()
    yield f"avg_pool{rank}d", small | {"count_include_pad": False}, ()
    yield f"avg_pool{rank}d", large, ()
    for size in (1, 5, 47 if rank < 3 else 15):
        yield f"adaptive_avg_pool{rank}d", {"output_size": size}, ()
        yield f"adaptive_max_pool{rank}d", {"output_size": size, "return_indices": True}, ()


def _resizing(rank: int) -> Calls:
    modes: list[dict[str, Any]] = [
        {"mode": mode} for mode in ("nearest", "nearest-exact", "area", _LINEAR_MODES[rank])
    ]
    if rank == 2:
        modes.append({"mode": "bicubic", "align_corners": True})
        modes += [{"mode": mode, "antialias": True} for mode in ("bilinear", "bicubic", "lanczos")]
    for mode, size in itertools.product(modes, (8, 64 if rank < 3 else 32)):
        yield "interpolate", mode | {"size": size}, ("uint8",)


def check_rows() -> list[Row]:
    rows = []
    for rank, sides in _SIDES.items():
        for op, kwargs, others in itertools.chain(_pooling(rank), _resizing(rank)):
            for dtype, layout in itertools.product(
                _FLOATS + others, ("contiguous", "channels_last")
            ):
                shape = (2, 3, *sides)
                rows.append(Row(op, op, shape, dtype, layout, kwargs, dtype in _FLOATS, offset=1))
    for dtype, count, is_transposed in itertools.product(_FLOATS, (1, 5, 16), (False, True)):
        kwargs = {"out_features": 77, "bias": True, "transposed_weight": is_transposed}
        rows.append(Row("linear", "linear", (count, 333), dtype, kwargs=kwargs))
    return rows
