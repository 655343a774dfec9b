"""The switch that reroutes PyTorch's own operators."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any


def enable(linear: bool = False) -> None:
    """Makes PyTorch's pooling and `interpolate`, and `linear` if asked, run transom's kernels.

    It affects every thread until `disable()`. Calling it again changes only `linear`.
    """
    _check(linear)
    _switch().request(True, linear)


def disable() -> None:
    """Undoes `enable()`. Graphs that were built meanwhile can still run backward."""
    if "transom._torch.switch" in sys.modules:
        _switch().request(False, False)


@contextlib.contextmanager
def enabled(linear: bool = False) -> Iterator[None]:
    """Applies `enable()` while this block, or one in another thread, is open."""
    _check(linear)
    with _switch().block(linear):
        yield


def _switch() -> Any:
    import torch  # noqa: F401  (First, since under `transom run` its import calls `enable()`.)

    from ._torch import switch

    return switch


def _check(linear: object) -> None:
    if not isinstance(linear, bool):
        raise TypeError(f"enable: linear must be a bool, got {linear!r}")
