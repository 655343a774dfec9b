"""The switch that reroutes PyTorch's own operators."""

import contextlib
import sys
from collections.abc import Iterator


def enable(linear: bool = False) -> None:
    """Makes PyTorch's pooling and `interpolate`, and `linear` if asked, run transom's kernels.

    It affects every thread until `disable()`. Calling it again changes only `linear`.
    """
    _check(linear)
    from ._torch import switch

    switch.request(True, linear)


def disable() -> None:
    """Undoes `enable()`. Graphs that were built meanwhile can still run backward."""
    if "transom._torch.switch" in sys.modules:
        from ._torch import switch  # This waits for a thread that is still importing it.

        switch.request(False, False)


@contextlib.contextmanager
def enabled(linear: bool = False) -> Iterator[None]:
    """Applies `enable()` while this block, or one in another thread, is open."""
    _check(linear)
    from ._torch import switch

    with switch.block(linear):
        yield


def _check(linear: object) -> None:
    if not isinstance(linear, bool):
        raise TypeError(f"enable: linear must be a bool, got {linear!r}")
