"""PyTorch as a peer."""

import torch.nn.functional as F
from torch import Tensor

from transom._bench.calls import Call, Inputs, as_tensors, operator_call, refuses
from transom._bench.rows import Row


def torch_call(row: Row, inputs: Inputs) -> Call:
    """Where PyTorch refuses the row's dtype, this goes through float32, as its users would."""
    call = operator_call(F, row)
    if row.dtype == "float32" or not refuses(call, inputs):
        return call

    def through_float32(tensor: Tensor) -> tuple[Tensor, ...]:
        values, *indices = as_tensors(call(tensor.float()))
        if row.mode == "bicubic" and not row.is_floating:
            values = values.clamp(0, 255)
        if row.mode and not row.is_floating:
            values = values.round()
        return values.to(tensor.dtype), *indices

    return through_float32
