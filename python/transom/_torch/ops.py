"""Importing this registers the `transom::` operators, which tracers, transforms and modes see.

A window operator `x` has the ops `x` and `x_backward`. One that has indices adds `x_with_indices`,
which gives PyTorch's indices or compact window offsets, and `x_select`, which gathers at them.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.flop_counter import register_flop_formula

from .. import _native
from .._operators import OPERATORS, is_large_batch
from .._types import Arguments, Inputs
from . import autograd, fake, hand_off, internals, other_ops, schema  # noqa: F401
from .build_id import build_id
from .internals import untraced
from .schema import Site

_library = torch.library.Library("transom", "DEF")


class _Op:
    """One registered operator. Its values are `arrays` tensors, and then its other arguments."""

    suffix = ""
    arrays = 1

    def __init__(self, name: str) -> None:
        self.name = name
        self.parameters = schema.declarations(OPERATORS[name], with_indices=bool(self.suffix))

    def register(self) -> None:
        name = self.name + self.suffix
        _library.define(name + self.signature(), tags=[torch.Tag.pt2_compliant_tag])
        self.op = getattr(torch.ops.transom, name).default
        for key in ("CPU", "CUDA", "MPS"):
            _library.impl(name, self.kernel, key)
        _library.impl(name, self.autograd_kernel, "Autograd", with_keyset=True)
        torch.library.register_fake(self.op, self.traced, lib=_library)
        torch.library.register_vmap(self.op, self.vmap, lib=_library)

    def signature(self) -> str:
        return f"(Tensor input, {self.parameters}) -> Tensor"

    def arguments(self, values: Sequence[Any]) -> Arguments:
        return schema.decode(self.name, values[self.arrays :])

    @untraced
    def kernel(self, *values: Any) -> Any:
        return self.run(values)

    def run(self, values: Inputs) -> Any:
        offsets = bool(self.suffix)
        return _native.forward(
            self.name, values[: self.arrays], self.arguments(values), offsets, None
        )

    def traced(self, *values: Any) -> Any:
        # Compiled code relies on these strides and on our gradients, which an upgrade may change.
        internals.add_to_inductors_cache_key("transom", build_id)
        return self.fake(*values)

    def fake(self, *values: Any) -> Any:
        inputs = values[: self.arrays]
        return fake.forward(self.name, inputs, self.arguments(values), bool(self.suffix))

    @untraced
    def autograd_kernel(self, keys: torch.DispatchKeySet, *values: Any) -> Any:
        # Compiled code calls this way. A second trip through the dispatcher would double its cost.
        if _native.route(values[: self.arrays]) == _native.DIRECT:
            return self.run(values)

        def compute() -> Any:
            return internals.call_below_autograd(self.op, keys, *values)

        tensors = [each for each in values[: self.arrays] if each is not None]
        needs_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        if needs_gradient or _native.is_forward_mode():
            return self.differentiate(values, compute)
        return compute()

    def differentiate(self, values: Inputs, compute: Callable[[], Any]) -> Any:
        results = compute()
        with internals.recording_one_level():
            return self.record(values, results)

    def record(self, values: Inputs, results: Any) -> Any:
        inputs = values[: self.arrays]
        return _native.record(self.name, inputs, self.arguments(values), results, True)

    def vmap(self, info: Any, axes: Sequence[Any], *values: Any) -> Any:
        """The mapped axis joins the first, whose items are independent."""
        batches = _leading(info.batch_size, axes[: self.arrays], values[: self.arrays])
        rest = self.widened(values[self.arrays :], info.batch_size)
        results = self.op(*(batch.flatten(0, 1) for batch in batches), *rest)
        sizes = batches[0].shape[:2]
        if isinstance(results, tuple):
            return tuple(result.unflatten(0, sizes) for result in results), (0, 0)
        return results.unflatten(0, sizes), 0

    def widened(self, rest: Inputs, batch_size: int) -> Inputs:
        return rest


class _SelectedValues(_Op):
    def arguments(self, values: Sequence[Any]) -> Arguments:
        return (*super().arguments(values), False)

    def differentiate(self, values: Inputs, compute: Callable[[], Any]) -> Any:
        with_indices = getattr(torch.ops.transom, self.name + _WithIndices.suffix).default
        return with_indices(*values, False)[0]


class _WithIndices(_Op):
    suffix = "_with_indices"

    def signature(self) -> str:
        return f"(Tensor input, {self.parameters}) -> (Tensor, Tensor)"


class _Select(_Op):
    suffix = "_select"
    arrays = 2

    def signature(self) -> str:
        return f"(Tensor input, Tensor indices, {self.parameters}) -> Tensor"

    def run(self, values: Inputs) -> Any:
        return _native.select(self.name, values[:2], self.arguments(values))

    def fake(self, *values: Any) -> Any:
        return fake.select(self.name, values[:2], self.arguments(values))

    def record(self, values: Inputs, results: Any) -> Any:
        site = Site(self.name, self.arguments(values), values[0].shape, values[0].stride())
        return autograd.record_derivative(site, False, values[:2], results)


class _Backward(_Op):
    suffix = "_backward"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.arrays = 2 if OPERATORS[name].has_indices else 1

    def signature(self) -> str:
        tensors = "Tensor grad_output" + ", Tensor indices" * (self.arrays - 1)
        layout = "SymInt[] input_shape, SymInt[] input_strides"
        return f"({tensors}, {layout}, {self.parameters}) -> Tensor"

    def site(self, values: Inputs) -> Site:
        shape, strides, *rest = values[self.arrays :]
        return Site(self.name, schema.decode(self.name, rest), shape, strides)

    def run(self, values: Inputs) -> Any:
        return _native.backward(self.name, values[: self.arrays], *self.site(values)[1:])

    def fake(self, *values: Any) -> Any:
        return fake.backward(self.site(values), values[: self.arrays])

    def record(self, values: Inputs, results: Any) -> Any:
        return autograd.record_derivative(self.site(values), True, values[: self.arrays], results)

    def widened(self, rest: Inputs, batch_size: int) -> Inputs:
        shape = [batch_size * rest[0][0], *rest[0][1:]]
        return (shape, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))], *rest[2:])


class _Linear(_Op):
    arrays = 3

    def signature(self) -> str:
        return "(Tensor input, Tensor weight, Tensor? bias) -> Tensor"

    def register(self) -> None:
        super().register()

        def flops(input_shape: Sequence[int], *_: Any, out_shape: Sequence[int]) -> int:
            return 2 * math.prod(out_shape) * input_shape[-1]

        register_flop_formula(self.op.overloadpacket)(flops)

    def vmap(self, info: Any, axes: Sequence[Any], *values: Any) -> Any:
        input, weight, bias = values
        if axes[1] is None and axes[2] is None:
            input = input.movedim(axes[0], 0)
            linear = hand_off.run_large_batch if is_large_batch(input.shape) else self.op
            return linear(input, weight, bias), 0
        batches = _leading(info.batch_size, axes, values)
        items = [
            [each if each is None else each[at] for each in batches]
            for at in range(info.batch_size)
        ]
        return torch.stack([self.op(*item) for item in items]), 0


def _leading(size: int, axes: Sequence[int | None], tensors: Inputs) -> list[Any]:
    """Puts the mapped axis first, in every tensor."""

    def moved(tensor: torch.Tensor, axis: int | None) -> torch.Tensor:
        return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)

    pairs = zip(tensors, axes, strict=True)
    return [tensor if tensor is None else moved(tensor, axis) for tensor, axis in pairs]


def _register() -> None:
    for name, operator in OPERATORS.items():
        kinds: Sequence[type[_Op]] = (_Op, _Backward)
        if operator.is_product:
            kinds = (_Linear,)
        elif operator.has_indices:
            kinds = (_SelectedValues, _WithIndices, _Select, _Backward)
        for kind in kinds:
            kind(name).register()


_register()
