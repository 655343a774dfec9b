"""Whether compiled code may rely on transom's kernels for a GPU."""

import functools

from .. import _native


def is_usable(gpu: int) -> bool:
    """Warns once if not. It starts the driver, so it is for processes that use CUDA already."""
    if reason := _why_unavailable():
        _native.leave_to_pytorch(gpu, reason)
    return not _native.is_left_to_pytorch(gpu)


@functools.cache
def _why_unavailable() -> str | None:
    facts = _native.facts()
    return next((f"{label} is {text}" for label, text in facts if "unavailable" in text), None)
