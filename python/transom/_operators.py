"""Each function's record: its parameters, its rank and what sets its output's size.

The extension derives it from the operator's struct in include/transom/operators.hpp. Everything in
Python that treats operators differently reads it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _native
from ._types import Arguments


class Parameter(NamedTuple):
    name: str
    form: str
    """The values that it takes, as `Form` in src/core/parameters.hpp."""
    is_given: bool
    """False for one that the function lacks at this rank, though its family has it."""


@dataclass(frozen=True)
class Operator:
    name: str
    family: str
    """The name without its rank."""
    rank: int
    """The number of spatial axes, or zero if the name does not say."""
    sizing: str
    """What decides the output's shape: "sliding", "adaptive", "resize" or "product"."""
    reduction: str
    """What folds a window, as `Reduction` in src/core/reduction.hpp; empty for a product."""
    has_indices: bool
    """Its last argument is then `return_indices`, and its gradient needs indices or offsets."""
    parameters: tuple[Parameter, ...]
    """Those after the arrays."""

    @property
    def is_product(self) -> bool:
        return self.sizing == "product"

    @property
    def arrays(self) -> int:
        return 3 if self.is_product else 1

    def spatial_rank(self, input_shape: Sequence[int]) -> int:
        return _native.spatial_rank(self.name, len(input_shape))

    def named(self, arguments: Arguments) -> dict[str, Any]:
        """Those that are left out are None."""
        missing = [None] * (len(self.parameters) - len(arguments))
        return dict(zip([each.name for each in self.parameters], [*arguments, *missing]))  # noqa: B905

    def saves_offsets(self, arguments: Arguments) -> bool:
        """Whether a call that needs a gradient records offsets that its caller does not get."""
        return self.has_indices and not arguments[-1]

    def normalized(self, arguments: Arguments) -> Arguments:
        """Turns the loose forms that PyTorch's Python wrappers take into the plain ones."""
        given = self.named(arguments)
        return tuple(
            [_plain(each.form, given[each.name]) for each in self.parameters if each.is_given]
        )


OPERATORS = {
    record[0]: Operator(*record[:-1], tuple(map(Parameter._make, record[-1])))
    for record in _native.operators()
}


def per_axis(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    return values * rank if len(values) == 1 else values


def is_large_batch(input_shape: Sequence[int]) -> bool:
    """Whether `linear` is better left to the array library's own product.

    The extension decides by the same limit, but Dynamo cannot trace it for symbolic sizes.
    """
    return math.prod(input_shape[:-1]) > _native.MAX_LINEAR_ROWS


def _plain(form: str, value: Any) -> Any:
    if form in ("indices", "truth") or (form == "optional_truth" and value is not None):
        return bool(value)
    if form == "output_size" and _is_collection(value):
        return tuple(value.tolist() if hasattr(value, "tolist") else value)
    return value


def _is_collection(value: Any) -> bool:
    """An array, a range or the like, of several sizes."""
    if isinstance(value, (int, tuple, list, str, bytes)) or getattr(value, "ndim", 1) != 1:
        return False
    return hasattr(value, "__len__") and len(value) > 1
