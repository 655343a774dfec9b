"""The switch that reroutes PyTorch's own operators."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from . import _native


def enable(linear: bool = False) -> None:
    """Makes PyTorch's pooling and `interpolate`, and `linear` if asked, run transom's kernels.

    It affects every thread until `disable()`. Calling it again changes only `linear`.
    """
    _check(linear)
    if switch := _switch():
        switch.request(True, linear)


def disable() -> None:
    """Undoes `enable()`. Graphs that were built meanwhile can still run backward."""
    if "transom._torch.switch" in sys.modules:
        _switch().request(False, False)


@contextlib.contextmanager
def enabled(linear: bool = False) -> Iterator[None]:
    """Applies `enable()` while this block, or one in another thread, is open."""
    _check(linear)
    switch = _switch()
    with switch.block(linear) if switch else contextlib.nullcontext():
        yield


def _switch() -> Any:
    """None, after a warning, if this PyTorch lacks something that the switch needs."""
    import torch  # First, since under `transom run` its import calls `enable()`.

    try:
        from ._torch import switch
    except (AttributeError, ImportError, RuntimeError) as error:
        message = f"transom.enable() does not support PyTorch {torch.__version__}: {error}"
        if refusal := _native.strict_refusal(message):
            raise RuntimeError(refusal) from error
        warnings.warn(f"{message}. It has changed nothing.", RuntimeWarning, stacklevel=3)
        return None
    return switch


def _check(linear: object) -> None:
    if not isinstance(linear, bool):
        raise TypeError(f"enable: linear must be a bool, got {linear!r}")
