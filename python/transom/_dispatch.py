"""Sends a call of `transom.functional` down the shortest path that is right for it."""

import sys
from typing import Any

from . import _native
from ._operators import OPERATORS, is_large_batch
from ._types import Arguments, Inputs


def apply(name: str, inputs: Inputs, arguments: Arguments, out: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is not None and out is None and not torch.compiler.is_dynamo_compiling():
        try:
            result = _native.try_function(name, inputs, arguments)
        except TypeError:  # Perhaps only a loose form of an argument.
            result = None
        if result is not None:
            return result
    if torch is not None and isinstance(inputs[0], torch.fx.Proxy):
        function = getattr(sys.modules["transom.functional"], name)
        return torch.overrides.handle_torch_function(function, inputs, *inputs, *arguments, out=out)
    operator = OPERATORS[name]
    arguments = operator.normalized(arguments)
    if torch is not None and isinstance(inputs[0], torch.Tensor):
        return torch_calls().call(name, inputs, arguments, out)
    if operator.is_product and is_large_batch(getattr(inputs[0], "shape", ())):
        return _library_linear(inputs, out)
    return _native.forward(name, inputs, arguments, False, out)


def torch_calls() -> Any:
    """The module that handles PyTorch tensors."""
    import transom._torch.calls

    return transom._torch.calls


def _library_linear(inputs: Inputs, out: Any) -> Any:
    from ._arrays import adaptor_of

    checks = _native.Plan.forward("linear", inputs, (), "")
    if out is not None:
        checks.results(inputs, out)
    adaptor = adaptor_of("linear", "input", inputs[0])
    assert adaptor is not None
    _native.count_hand_off(_native.LARGE_BATCH)
    product = adaptor.linear(*inputs)
    if out is None:
        return product
    out[...] = product
    return out
