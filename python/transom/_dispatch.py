"""Sends a call of `transom.functional` down the shortest path that is right for it."""

import sys
from typing import Any

import numpy

from . import _native
from ._errors import ArgumentError
from ._operators import OPERATORS, is_large_batch
from ._types import Arguments, Inputs


def apply(
    name: str, inputs: Inputs, arguments: Arguments, out: Any, channel_axis: Any = None
) -> Any:
    if channel_axis is not None:
        return _with_channels_last(name, inputs[0], arguments, out, channel_axis)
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
    if any(map(_is_jax_tracer, inputs)):
        return _call_jax(name, inputs, arguments, out, False)
    if operator.is_product and is_large_batch(getattr(inputs[0], "shape", ())):
        return _library_linear(inputs, out)
    return _native.forward(name, inputs, arguments, False, out)


def _with_channels_last(name: str, input: Any, arguments: Arguments, out: Any, axis: Any) -> Any:
    if type(axis) is not int or axis != -1:
        raise ArgumentError(f"{name}: channel_axis must be None or -1, got {axis!r}")
    operator, torch = OPERATORS[name], sys.modules.get("torch")
    if torch is not None and isinstance(input, torch.fx.Proxy):
        function = getattr(sys.modules["transom.functional"], name)
        keywords = {"channel_axis": axis, "out": out}
        return torch.overrides.handle_torch_function(
            function, (input,), input, *arguments, **keywords
        )
    is_tensor = torch is not None and isinstance(input, torch.Tensor)
    if not is_tensor and isinstance(input, getattr(sys.modules.get("jax"), "Array", ())):
        return _call_jax(name, (input,), operator.normalized(arguments), out, True)
    axes = getattr(input, "ndim", 0)
    if axes < 2:
        return apply(name, (input,), arguments, out)  # For its error.
    channel = 1 if operator.sizing == "resize" else max(axes - operator.rank - 1, 0)
    moved = _moved(out, -1, channel) if out is not None else None
    results = apply(name, (_moved(input, -1, channel),), arguments, moved)
    return _moved(results, channel, -1, is_dense=True) if out is None else out


def _moved(array: Any, source: int, destination: int, is_dense: bool = False) -> Any:
    """A view with one axis moved, or with `is_dense` a copy of it if it is not contiguous."""
    if isinstance(array, (tuple, list)):
        return tuple([_moved(each, source, destination, is_dense) for each in array])
    if hasattr(array, "movedim"):
        view = array.movedim(source, destination)
        return view.contiguous() if is_dense else view
    if not hasattr(array, "flags"):
        return array  # It is refused later.
    view = numpy.moveaxis(array, source, destination)
    return view.copy() if is_dense and not view.flags.c_contiguous else view


def _is_jax_tracer(array: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(array, jax.core.Tracer)


def _call_jax(
    name: str, inputs: Inputs, arguments: Arguments, out: Any, channels_last: bool
) -> Any:
    from . import _jax

    if out is not None:
        raise ArgumentError(f"{name}: out cannot be used with JAX, whose arrays are immutable")
    return _jax.call(name, inputs, arguments, channels_last)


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
