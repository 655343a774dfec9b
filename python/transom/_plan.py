"""Plans: a checked call with its chosen kernel, made once and run often."""

from __future__ import annotations

import copy
import inspect
import sys
from typing import Any

from . import _native, functional
from ._dispatch import torch_calls
from ._errors import ArgumentError
from ._operators import OPERATORS
from ._types import Arguments, Inputs, Kernel

_SIGNATURES = {name: inspect.signature(getattr(functional, name)) for name in OPERATORS}


class Plan:
    """An operator with its arguments, for arrays of one shape, strides, dtype and device."""

    def __init__(
        self, name: str, inputs: Inputs, arguments: Arguments, kernel: Kernel, tune: bool
    ) -> None:
        check_choice(name, kernel, tune)
        self._name = name
        self._arguments = _native.frozen(arguments)
        self._kernel = kernel
        self._tune = tune and not callable(kernel)
        self._plan = _native.Plan.forward(name, inputs, arguments, _kernel_name(kernel))
        if self._tune:
            self._plan = self._plan.tuned(inputs)
        self._shape = tuple(inputs[0].shape)
        self._arity = len(inputs)
        self._is_forward = True
        self._recording: _native.Plan | None = None

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """Runs the plan on `input`, or on `input, weight[, bias]`."""
        if not 0 < len(inputs) <= self._arity:
            raise TypeError(
                f"{self._name}: the plan takes at most {self._arity} arrays, got {len(inputs)}"
            )
        inputs += (None,) * (self._arity - len(inputs))
        torch = sys.modules.get("torch")
        if self._is_forward and torch is not None and isinstance(inputs[0], torch.Tensor):
            return torch_calls().call_plan(self, inputs, out)
        return self._run(self._name, inputs, self._arguments, False, out)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self._plan.output_shape()

    @property
    def kernel(self) -> str:
        """The name of the chosen kernel."""
        if callable(self._kernel):
            return getattr(self._kernel, "__name__", type(self._kernel).__name__)
        return self._plan.kernel()

    @property
    def candidates(self) -> tuple[str, ...]:
        """The names of all the kernels that can run this problem."""
        return tuple(self._plan.candidates())

    @property
    def flops(self) -> int:
        """Outputs x window elements, or 2 x M x N x K for `linear`."""
        return self._plan.flops()

    @property
    def bytes(self) -> int:
        """The size of the inputs and the outputs."""
        return self._plan.bytes()

    def explain(self) -> str:
        """The choice of kernel, and why each other kernel declined."""
        if callable(self._kernel):
            return f"The caller's kernel {self.kernel} runs in place of:\n{self._plan.explain()}"
        return self._plan.explain()

    def __repr__(self) -> str:
        return f"<plan for {self._name}: {self._shape} -> {self.output_shape} by {self.kernel}>"

    def _run(self, name: str, inputs: Inputs, arguments: Arguments, offsets: bool, out: Any) -> Any:
        """Stands in for `_native.forward`."""
        records = offsets and OPERATORS[name].saves_offsets(arguments)
        if not callable(self._kernel):
            return (self._recording_plan(inputs) if records else self._plan).run(inputs, out)
        results = self._plan.results(inputs, out)
        given = [array for array in inputs if array is not None]
        self._kernel(*(array.detach() if offsets else array for array in given), out=results)
        return (results, self._recording_plan(inputs).run(inputs, None)[1]) if records else results

    def _recording_plan(self, inputs: Inputs) -> _native.Plan:
        if self._recording is None:
            recording = self._plan.with_offsets("")
            if self._kernel in recording.candidates():
                recording = self._plan.with_offsets(_kernel_name(self._kernel))
            self._recording = recording.tuned(inputs) if self._tune else recording
        return self._recording

    def _serves(self, inputs: Inputs, arguments: Arguments, kernel: Kernel, tune: bool) -> bool:
        """Whether planning this call would give this plan."""
        same_choice = self._kernel == kernel and (self._tune == tune or callable(kernel))
        same_arguments = self._arguments == _native.frozen(arguments)
        return same_choice and same_arguments and self._plan.accepts(inputs)

    # The methods below let tests and benchmarks run each kernel and tile size by itself.

    def _variants(self) -> list[Plan]:
        """The plan's kernel at each of its tile sizes, the default first."""
        return [self._with(variant) for variant in self._plan.variants()]

    def _unfitted(self) -> Plan:
        """The plan as the first calls of its problem run without one."""
        return self._with(self._plan.unfitted())

    def _describe(self) -> str:
        return self._plan.describe()

    def _prepare(self) -> None:
        """Compiles now what the first run would."""
        self._plan.prepare()

    def _with_offsets(self, kernel: str | None = None) -> Plan:
        """Max pooling that gives (values, offsets), with the plan's named kernel by default."""
        plan = self._with(self._plan.with_offsets(_kernel_name(kernel or self._kernel)))
        plan._is_forward = False
        return plan

    def _backward(self, grad_output: Any, kernel: str | None = None) -> Plan:
        """The gradient, called with `grad_output` and then max pooling's indices or offsets."""
        plan = self._with(self._plan.backward(grad_output, _kernel_name(kernel)))
        plan._arity = 2
        plan._is_forward = False
        return plan

    def _with(self, native: _native.Plan) -> Plan:
        plan = copy.copy(self)
        plan._plan = native
        plan._recording = None
        return plan


def plan(op: str, /, *args: Any, kernel: Kernel = None, tune: bool = False, **kwargs: Any) -> Plan:
    """Checks a call and chooses its kernel, without running it.

    Args:
        op: The name of a function in `transom.functional`, whose own arguments follow.
        kernel: A name from the plan's `candidates`, or a callable that gets `(*inputs, out=...)`
            after the checks and fills `out`.
        tune: Whether to time the candidates and their tile sizes. The winner is kept on disk.
    """
    return Plan(op, *_bind(op, args, kwargs), kernel, tune)


def output_shape(op: str, /, *args: Any, **kwargs: Any) -> tuple[int, ...]:
    """Returns the shape of an operator's result, given a shape in place of each array."""
    return _native.output_shape(op, *_bind(op, args, kwargs))


def check_choice(name: str, kernel: object, tune: object) -> None:
    if not (kernel is None or isinstance(kernel, str) or callable(kernel)):
        raise TypeError(f"{name}: kernel must be a name or a callable, got {kernel!r}")
    if kernel == "":
        raise ArgumentError(f"{name}: kernel must be one of the plan's candidates, got ''")
    if not isinstance(tune, bool):
        raise TypeError(f"{name}: tune must be a bool, got {tune!r}")


def _kernel_name(kernel: Kernel) -> str:
    return kernel if isinstance(kernel, str) else ""


def _bind(op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Inputs, Arguments]:
    if not isinstance(op, str):
        raise TypeError(f"transom: the operator must be given by name, got {op!r}")
    if op not in _SIGNATURES:
        raise ArgumentError(f"transom: the operator must be in transom.functional, got {op!r}")
    if "out" in kwargs:
        raise TypeError(f"{op}: out belongs to the call of a plan, not to its making")
    if kwargs.get("channel_axis") is not None:
        raise ArgumentError(f"{op}: only the function takes channel_axis; move that axis instead")
    try:
        bound = _SIGNATURES[op].bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{op}: {error}") from None
    bound.apply_defaults()
    operator = OPERATORS[op]
    return bound.args[: operator.arrays], operator.normalized(bound.args[operator.arrays :])
