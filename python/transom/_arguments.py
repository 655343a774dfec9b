"""The loose forms of arguments that PyTorch's Python wrappers take, as the plain ones."""

from typing import Any

from ._types import Arguments


def normalized(name: str, arguments: Arguments) -> Arguments:
    if name == "interpolate":
        *rest, recompute_scale_factor, antialias = arguments
        return (*rest, _flag(recompute_scale_factor), bool(antialias))
    if name.startswith("adaptive"):
        arguments = (_sizes(arguments[0]), *arguments[1:])
    return (*arguments[:-1], bool(arguments[-1])) if "max" in name else arguments


def _flag(value: Any) -> bool | None:
    return None if value is None else bool(value)


def _sizes(value: Any) -> Any:
    """An array, a range or another collection of several sizes becomes a tuple."""
    if isinstance(value, (int, tuple, list, str, bytes)) or getattr(value, "ndim", 1) != 1:
        return value
    if not hasattr(value, "__len__") or len(value) < 2:
        return value
    return tuple(value.tolist() if hasattr(value, "tolist") else value)
