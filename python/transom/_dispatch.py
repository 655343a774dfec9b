"""Sends a call of `transom.functional` down the shortest path that is right for it."""

import math
import sys
from typing import Any, NoReturn

from . import _native, _report
from ._arguments import normalized
from ._errors import ArgumentError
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
    arguments = normalized(name, arguments)
    if torch is not None and isinstance(inputs[0], torch.Tensor):
        return torch_calls().call(name, inputs, arguments, out)
    if name == "linear" and is_large_batch(getattr(inputs[0], "shape", ())):
        return _library_linear(inputs, out)
    return _native.forward(name, inputs, arguments, False, out)


def torch_calls() -> Any:
    """The module that handles PyTorch tensors."""
    import transom._torch.calls

    return transom._torch.calls


def refuse_torchscript(name: str, what: str = "compile transom's operators") -> NoReturn:
    raise ArgumentError(
        f"{name}: TorchScript cannot {what}; "
        "use PyTorch's own operator, and run the model under transom.enable()"
    )


def is_large_batch(input_shape: tuple[int, ...]) -> bool:
    return math.prod(input_shape[:-1]) > _native.MAX_LINEAR_ROWS


def _library_linear(inputs: Inputs, out: Any) -> Any:
    from ._arrays import adaptor_of

    checks = _native.Plan.forward("linear", inputs, (), "")
    if out is not None:
        checks.results(inputs, out)
    adaptor = adaptor_of("linear", "input", inputs[0])
    assert adaptor is not None
    _native.count_hand_off(_report.LARGE_BATCH)
    product = adaptor.linear(*inputs)
    if out is None:
        return product
    out[...] = product
    return out
