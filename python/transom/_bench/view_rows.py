"""Random rows of strided views, 1d signals, same-size resizes and unusual weights."""

from dataclasses import replace
from random import Random

from transom._bench.random_rows import FAMILIES, draw_row, log_uniform
from transom._bench.rows import RANDOM_VIEWS, Row, can_flip

_SIGNAL_LENGTHS = (2, 4_000_000)
_FEW_FEATURES = (1, 64)
_THEIR_OUTPUTS = (64, 65_536)


def view_rows(count: int, device: str, seed: int = 0) -> list[Row]:
    """The first rows are the same whatever the count."""
    return [_draw(Random(f"views-{seed}-{at}"), f"views-{at:03}", device) for at in range(count)]


def _draw(random: Random, name: str, device: str) -> Row:
    kinds = (_view, _signal, _same_size, _transposed_weight, _few_features)
    row = random.choices(kinds, weights=(62, 16, 8, 8, 6))[0](random, name, device)
    return replace(row, workload=RANDOM_VIEWS)


def _view(random: Random, name: str, device: str) -> Row:
    row = replace(draw_row(random, name, device), offset=0, margin=0)
    dimensions = len(row.shape)
    # A view of an axis of one element would change nothing.
    axes = [axis for axis, size in enumerate(row.shape) if size > 1]
    kind = random.choices(("transposed", "stepped", "expanded", "flipped"), (7, 7, 4, 3))[0]
    if kind == "transposed" and len(axes) > 1:
        first, second = axes[-2:] if random.random() < 0.6 else random.sample(axes, 2)
        order = list(range(dimensions))
        order[first], order[second] = second, first
        return replace(row, layout="contiguous", order=tuple(order))

    steps = [1] * dimensions
    if kind == "expanded":
        steps[axes[0] if random.random() < 0.5 else random.choice(axes)] = 0
    else:
        step = -1 if kind == "flipped" and can_flip(row, device) else random.choice((2, 2, 3))
        steps[axes[-1] if random.random() < 0.5 else random.choice(axes)] = step
    return replace(row, steps=tuple(steps))


def _signal(random: Random, name: str, device: str) -> Row:
    family = random.choice(["interpolate", *(each for each in FAMILIES if each != "linear")])
    return draw_row(random, name, device, family, [log_uniform(random, *_SIGNAL_LENGTHS)])


def _same_size(random: Random, name: str, device: str) -> Row:
    row = draw_row(random, name, device, "interpolate")
    return replace(row, kwargs=row.kwargs | {"size": list(row.shape[2:])})


def _transposed_weight(random: Random, name: str, device: str) -> Row:
    row = draw_row(random, name, device, "linear")
    kwargs = row.kwargs | {"transposed_weight": True}
    return replace(row, kwargs=kwargs, backward=random.random() < 0.25)


def _few_features(random: Random, name: str, device: str) -> Row:
    row = draw_row(random, name, device, "linear")
    shape = (row.shape[0], log_uniform(random, *_FEW_FEATURES))
    kwargs = row.kwargs | {"out_features": log_uniform(random, *_THEIR_OUTPUTS)}
    return replace(row, shape=shape, kwargs=kwargs, backward=random.random() < 0.25)
