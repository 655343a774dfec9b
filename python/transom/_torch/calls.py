"""Calls on PyTorch tensors that the extension could not simply run."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import torch
from torch.compiler import is_dynamo_compiling

from .. import _native
from .._errors import ArgumentError
from .._operators import OPERATORS, is_large_batch
from .._types import Arguments, Inputs, Kernel
from . import autocast, fake, hand_off, internals, onnx, schema, trial

Runner: TypeAlias = Callable[[str, Inputs, Arguments, bool, Any], Any]
"""`_native.forward`, or a plan's stand-in for it."""


class Plan(Protocol):
    """What `call_plan` needs of a `transom.plan`."""

    _name: str
    _arguments: Arguments
    _kernel: Kernel
    _shape: tuple[Any, ...]

    def _run(
        self, name: str, inputs: Inputs, arguments: Arguments, offsets: bool, out: Any
    ) -> Any: ...


def call(
    name: str, inputs: Inputs, arguments: Arguments, out: Any, run: Runner | None = None
) -> Any:
    """Does all that `transom.functional` promises."""
    route = _route(name, inputs)
    if out is not None:
        _check_out(name, inputs, out)
    if route == _native.DISPATCHED:
        reason = hand_off.missing_kernel(name, inputs)
    else:
        reason = hand_off.missing_dtype(name, inputs[0].dtype)
    if reason is not None:
        return deliver(name, hand_off.run_unsupported(name, inputs, arguments, reason), out)
    if internals.is_autocast_enabled():
        inputs = autocast.cast(name, inputs, arguments)
    if OPERATORS[name].is_product and is_large_batch(inputs[0].shape):
        if route != _native.DISPATCHED:
            checks = _native.Plan.forward(name, inputs, arguments, "")
            if out is not None:
                checks.results(inputs, out)
        return deliver(name, hand_off.run_large_batch(*inputs), out)
    if _fails_on_metal(route, name, inputs, arguments):
        reason = f"{name}: Metal is unavailable"
        return deliver(name, hand_off.run_unsupported(name, inputs, arguments, reason), out)
    return execute(route, name, inputs, arguments, out, run)


def _fails_on_metal(route: int, name: str, inputs: Inputs, arguments: Arguments) -> bool:
    if route == _native.DISPATCHED or inputs[0].device.type != _native.metal_device():
        return False
    return not trial.can_run(name, inputs, arguments, route == _native.RECORDED)


def call_plan(plan: Plan, inputs: Inputs, out: Any) -> Any:
    """A plan runs exactly what it was made for: it casts nothing, and hands nothing off."""
    name = plan._name
    if callable(plan._kernel):
        if is_dynamo_compiling():
            return torch.compiler.disable(call_plan)(plan, inputs, out)
        refuse_if_traced(name, inputs)
    route = _route(name, inputs)
    if out is not None:
        _check_out(name, inputs, out)
    if route == _native.DISPATCHED and inputs[0].shape != plan._shape:
        raise ArgumentError(
            f"{name}: input must have shape {plan._shape}, as it had for the plan, "
            f"got {tuple(inputs[0].shape)}"
        )
    return execute(route, name, inputs, plan._arguments, out, plan._run)


def execute(
    route: int, name: str, inputs: Inputs, arguments: Arguments, out: Any, run: Runner | None
) -> Any:
    if route == _native.DISPATCHED:
        if onnx.is_exporting():
            return deliver(name, onnx.call(name, inputs, arguments), out)
        # The op's own parser would take a bool for a size, and has other errors.
        if not is_dynamo_compiling():
            shapes = tuple(each if each is None else each.shape for each in inputs)
            _native.output_shape(name, fake.concrete(shapes), fake.concrete(arguments))
        return deliver(name, schema.dispatch_forward(name, inputs, arguments), out)
    run = run or _native.forward
    if route == _native.DIRECT:
        return run(name, inputs, arguments, False, out)
    return _native.record(name, inputs, arguments, run(name, inputs, arguments, True, None), False)


def refuse_if_traced(name: str, inputs: Inputs) -> None:
    if _route(name, inputs) == _native.DISPATCHED:
        raise ArgumentError(f"{name}: a callable kernel cannot be traced or transformed")


def _route(name: str, inputs: Inputs) -> int:
    route = _native.DISPATCHED if is_dynamo_compiling() else _native.route(inputs)
    if route == _native.DISPATCHED and OPERATORS[name].is_product:
        check_tensor(name, "weight", inputs[1])
        if inputs[2] is not None:
            check_tensor(name, "bias", inputs[2])
    return route


def check_tensor(name: str, argument: str, value: object) -> None:
    if not isinstance(value, torch.Tensor):
        raise TypeError(
            f"{name}: {argument} must be a PyTorch tensor, as the input is, "
            f"got {type(value).__name__}"
        )


def _tensors_in(results: Any) -> Inputs:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def _check_out(name: str, inputs: Inputs, out: Any) -> None:
    for tensor in _tensors_in(out):
        check_tensor(name, "out", tensor)
    tensors = [each for each in inputs + _tensors_in(out) if each is not None]
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        raise ArgumentError(f"{name}: out must be None when a gradient is needed")


def deliver(name: str, results: Any, out: Any) -> Any:
    """Copies to `out` the results that could not be written there directly."""
    if out is None:
        return results
    sources, targets = _tensors_in(results), _tensors_in(out)
    if len(sources) != len(targets):
        expected = "a tensor" if len(sources) == 1 else "a pair (values, indices)"
        raise TypeError(f"{name}: out must be {expected}, got {type(out).__name__}")
    for source, target in zip(sources, targets, strict=True):
        for facet in ("dtype", "device", "shape"):
            if getattr(source, facet) != getattr(target, facet):
                raise ArgumentError(
                    f"{name}: out must have {facet} {getattr(source, facet)}, "
                    f"got {getattr(target, facet)}"
                )
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
    return targets if len(targets) > 1 else targets[0]
