"""The types that several modules share."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

Array = TypeVar("Array")
"""A PyTorch tensor, or a NumPy, CuPy or JAX array."""

Size: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Size | Literal["same"] | Sequence[tuple[int, int]]
OutputSize: TypeAlias = int | Sequence[int | None]
ChannelAxis: TypeAlias = Literal[-1] | None
Kernel: TypeAlias = str | Callable[..., object] | None

Inputs: TypeAlias = tuple[Any, ...]
"""The arrays of a call: (input,), or (input, weight, bias)."""

Arguments: TypeAlias = tuple[Any, ...]
"""The other arguments of a function in `transom.functional`, in its order, without `out`."""

Layout: TypeAlias = tuple[str, Sequence[int], Sequence[int], bool]
"""(dtype, shape, strides, is on a GPU)"""


def dtype_name(dtype: Any) -> Any:
    """Spells a dtype of NumPy, JAX or PyTorch as a string, and leaves anything else alone."""
    if isinstance(dtype, str):
        return dtype
    if dtype is int or dtype is float:
        return f"{dtype.__name__}64"
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype)
