"""What editors infer for the public functions. mypy checks this file, and nothing runs it."""

from torch import Tensor
from typing_extensions import assert_type

from transom import functional


def max_pooling(x: Tensor, flag: bool) -> None:
    assert_type(functional.max_pool2d(x, 2), Tensor)
    assert_type(functional.max_pool1d(x, 2, return_indices=True), tuple[Tensor, Tensor])
    assert_type(functional.adaptive_max_pool3d(x, 2, True), tuple[Tensor, Tensor])
    assert_type(functional.max_pool3d(x, 2, return_indices=flag), Tensor | tuple[Tensor, Tensor])
