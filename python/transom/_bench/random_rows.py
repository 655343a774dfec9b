"""Seeded rows that are in no file, drawn from the classes of shape where kernels have cliffs."""

import dataclasses
import math
from collections.abc import Sequence
from random import Random
from typing import Any

from transom._bench.rows import RANDOM, Row
from transom._operators import OPERATORS

# How often each is drawn.
FAMILIES = {
    "max_pool": 30,
    "avg_pool": 18,
    "adaptive_avg_pool": 8,
    "adaptive_max_pool": 5,
    "interpolate": 31,
    "linear": 8,
}
# The range of a row's size, and the most window elements that a peer must get through.
_BYTES = {"cuda": (4e6, 2e8), "mps": (2e6, 5e7), "cpu": (5e5, 2e7)}
_MOST_TAPS = {"cuda": 5e10, "mps": 5e9, "cpu": 1e9}
_FLOATS = ("float32", "float32", "float16", "bfloat16")
_SIDES = {1: (200, 30_000), 2: (14, 600), 3: (8, 64)}
_HUGE_SIDES = {1: (1_000_000, 4_000_000), 2: (1000, 3000), 3: (100, 200)}
_LARGEST_WINDOW = {1: 101, 2: 101, 3: 7}


def random_rows(count: int, device: str, seed: int = 0) -> list[Row]:
    """The first rows are the same whatever the count."""
    return [draw_row(Random(f"{seed}-{at}"), f"random-{at:03}", device) for at in range(count)]


def log_uniform(random: Random, low: float, high: float) -> int:
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


def draw_row(
    random: Random, name: str, device: str, family: str = "", sides: Sequence[int] = ()
) -> Row:
    """Draws the operator's family and the spatial sizes too, unless they are given."""
    family = family or random.choices(list(FAMILIES), list(FAMILIES.values()))[0]
    dtype = random.choice(_FLOATS)
    elements = log_uniform(random, *_BYTES[device]) // (4 if dtype == "float32" else 2)
    if family == "linear":
        return _linear(random, name, dtype, elements)

    plane, sides = ("plain", list(sides)) if sides else _plane(random)
    rank = len(sides)
    if family == "interpolate":
        kwargs = _resize_arguments(random, sides)
        if rank == 2 and random.random() < 0.2:
            dtype = "uint8"
    elif OPERATORS[f"{family}{rank}d"].sizing == "adaptive":
        sizes = [min(log_uniform(random, 1, 64), 2 * side) for side in sides]
        kwargs = {"output_size": 1 if random.random() < 0.3 else sizes}
    else:
        kwargs = _window_arguments(random, family, sides)

    interleaved = rank > 1 and plane != "huge" and random.random() < 0.45
    view = random.choices(("dense", "offset", "margin"), weights=(8, 1, 1))[0]
    row = Row(
        id=name,
        op=family if family == "interpolate" else f"{family}{rank}d",
        shape=(1, 1, *sides),
        dtype=dtype,
        layout="channels_last" if interleaved else "contiguous",
        kwargs=kwargs,
        backward=dtype != "uint8" and random.random() < 0.25,
        offset=int(view == "offset"),
        margin=3 * (view == "margin"),
        workload=RANDOM,
    )
    return row if plane == "huge" and _fits(row, device) else _scaled(random, row, elements, device)


def _plane(random: Random) -> tuple[str, list[int]]:
    rank = random.choice((1, 2, 2, 2, 2, 2, 2, 3))
    plane = random.choices(("plain", "7x7", "huge"), weights=(8, 1, 1))[0]
    side_range = (7, 7) if plane == "7x7" else (_HUGE_SIDES if plane == "huge" else _SIDES)[rank]
    sides = [log_uniform(random, *side_range) for _ in range(rank)]
    if random.random() < 0.4:
        sides[-1] |= 1
    return plane, sides


def _taps_per_plane(row: Row) -> int:
    return math.prod(row.output_shape) * math.prod(row.per_axis("kernel_size", 1))


def _fits(row: Row, device: str) -> bool:
    return _taps_per_plane(row) <= _MOST_TAPS[device]


def _scaled(random: Random, row: Row, elements: int, device: str) -> Row:
    """Gives a one-plane row the batch and channels that bring it near `elements`."""
    while not _fits(row, device):
        row = dataclasses.replace(row, shape=(1, 1, *(side // 2 for side in row.shape[2:])))
    per_plane = math.prod(row.shape) + math.prod(row.output_shape)
    planes = max(min(elements // per_plane, int(_MOST_TAPS[device] / _taps_per_plane(row))), 1)
    channels = random.choice([c for c in (3, 3, 19, 32, 64, 96, 256) if c <= max(planes, 3)])
    if row.dtype == "uint8":
        channels = 3
    return dataclasses.replace(row, shape=(max(planes // channels, 1), channels, *row.shape[2:]))


def _window_arguments(random: Random, family: str, sides: list[int]) -> dict[str, Any]:
    largest = _LARGEST_WINDOW[len(sides)]
    kernel = random.randint(2, 5) if random.random() < 0.6 else log_uniform(random, 5, largest)
    kernel = min(kernel, *sides)
    kwargs: dict[str, Any] = {
        "kernel_size": kernel,
        "stride": random.choice((1, 1, 2, 2, kernel, kernel, kernel + random.randint(1, 3))),
        "padding": random.choice((0, (kernel - 1) // 2)),
        "ceil_mode": random.random() < 0.2,
    }
    if family == "avg_pool":
        kwargs["count_include_pad"] = random.random() < 0.7
    else:
        kwargs["return_indices"] = random.random() < 0.25
        if 3 * kernel <= min(sides) and random.random() < 0.15:
            kwargs["dilation"] = random.randint(2, 3)
    return kwargs


def _resize_arguments(random: Random, sides: list[int]) -> dict[str, Any]:
    rank = len(sides)
    filters = (["linear"], ["bilinear", "bilinear", "bicubic"], ["trilinear"])[rank - 1]
    mode = random.choice(["nearest", *filters])
    most = 2 if math.prod(sides) > 1e5 else 8 if rank < 3 else 3
    ratio = random.choice((2, 0.5)) if random.random() < 0.25 else most ** random.uniform(-1, 1)
    kwargs: dict[str, Any] = {"size": [max(round(side * ratio), 2) for side in sides], "mode": mode}
    if mode != "nearest":
        kwargs["antialias"] = rank == 2 and ratio < 1 and random.random() < 0.5
        kwargs["align_corners"] = not kwargs["antialias"] and random.random() < 0.25
    return kwargs


def _linear(random: Random, name: str, dtype: str, elements: int) -> Row:
    features = log_uniform(random, 256, 16_384)
    if random.random() < 0.7:
        features -= features % 64
    kwargs = {"out_features": max(elements // features, 1), "bias": random.random() < 0.5}
    shape = (random.choice((1, 1, 2, 3, 4, 7, 8, 13, 16)), features)
    return Row(name, "linear", shape, dtype, kwargs=kwargs, workload=RANDOM)
