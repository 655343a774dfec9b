"""The unfused form of the fused loss and argmax, as a peer and as their reference."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from transom._bench.rows import ARGMAX, Row

# Two classes may be within rounding of each other.
_MOST_OTHER_LABELS = 1e-3


def two_steps(interpolate: Callable[..., Tensor], row: Row) -> Callable[..., Tensor]:
    """The row's operator, with this function for its resize and PyTorch's for the rest."""
    others = dict(row.kwargs)
    names = ("size", "scale_factor", "align_corners")
    resize: dict[str, Any] = {name: others.pop(name, None) for name in names}
    resize["mode"] = others.pop("mode", row.mode)

    def call(input: Tensor, target: Tensor | None = None) -> Tensor:
        logits = interpolate(input.to(torch.promote_types(input.dtype, torch.float32)), **resize)
        if target is None:
            return logits.argmax(1).to(getattr(torch, others.get("dtype", "int64")))
        return F.cross_entropy(logits, target, **others)

    return call


def is_right_argmax(row: Row, got: Tensor, want: Tensor) -> bool:
    return row.op == ARGMAX and float((got != want).float().mean()) <= _MOST_OTHER_LABELS
