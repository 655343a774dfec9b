"""Sends a call of a fused operator to PyTorch's path, or straight to the extension."""

import sys
from typing import Any

from . import _native
from ._types import Arguments, dtype_name


def cross_entropy(input: Any, target: Any, weight: Any, options: Arguments) -> Any:
    if _is_tensor(input):
        return _torch_path().cross_entropy(input, target, weight, options)
    if hasattr(weight, "astype") and hasattr(input, "dtype") and weight.dtype.kind != "c":
        weight = weight.astype("float64" if input.dtype.itemsize == 8 else "float32")
    return _native.cross_entropy((input, target, weight), options, False)


def argmax(input: Any, resize: Arguments, dtype: Any, out: Any) -> Any:
    options = (*resize, dtype_name(dtype))
    if _is_tensor(input):
        return _torch_path().argmax(input, options, out)
    return _native.argmax(input, options, out)


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, (torch.Tensor, torch.fx.Proxy))


def _torch_path() -> Any:
    import transom._torch.segmentation

    return transom._torch.segmentation
