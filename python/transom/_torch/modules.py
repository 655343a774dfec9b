"""What the modules of `transom.nn` share. Each public class adds its `torch.nn` twin."""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from .. import _native
from .._dispatch import apply
from .._errors import ArgumentError, refuse_torchscript
from .._operators import OPERATORS
from .._plan import Plan, check_choice
from .._types import Arguments, Inputs, Kernel, OutputSize, Padding, Size
from . import calls, ops  # noqa: F401  (An exported program may name the ops.)

_TRIAL_SIDES = (1 << 10, 1, 1 << 19, 1 << 28, 1 << 48)


class Planned(torch.nn.Module):
    """bindings/nn_modules.cpp runs its ordinary calls, and reads these attributes."""

    _name: str
    _fields: tuple[str, ...] = ()
    """The attributes that hold the function's arguments. One that the twin lacks is private."""
    kernel: Kernel = None
    tune: bool = False
    _plan: Plan | None = None
    _last_call: tuple[Any, ...] | None = None
    """The summary of a call since `_plan` was made. A call by the default kernel makes no plan."""

    @property
    def last_plan(self) -> Plan | None:
        """The plan of the last eager call that transom's kernels ran."""
        if self._last_call is None:
            return self._plan
        arguments, *layouts = self._last_call
        return self._plan_for(
            tuple(layouts), OPERATORS[self._name].normalized(arguments), None, False
        )

    def _choose(self, kernel: Kernel, tune: bool) -> None:
        check_choice(self._name, kernel, tune)
        # A kernel that is a module must not become a child, which would change the state dict.
        self.__dict__.update(kernel=kernel, tune=tune)

    def _call(self, inputs: Inputs, arguments: Arguments) -> Any:
        if not isinstance(inputs[0], torch.Tensor):
            if isinstance(inputs[0], torch.fx.Proxy) and not callable(self.kernel):
                return apply(self._name, inputs, arguments, None)
            return self._run(self._name, inputs, arguments, False, None)
        if callable(self.kernel):
            if is_dynamo_compiling():
                return torch.compiler.disable(self._call)(inputs, arguments)
            calls.refuse_if_traced(self._name, inputs)
        return calls.call(self._name, inputs, arguments, None, self._run)

    def _run(self, name: str, inputs: Inputs, arguments: Arguments, offsets: bool, out: Any) -> Any:
        if self.kernel is None and self.tune is False:
            results = _native.forward(name, inputs, arguments, offsets, out)
            self.__dict__["_last_call"] = _native.summarize(name, inputs, arguments)
            return results
        plan = self._plan_for(inputs, arguments, self.kernel, self.tune)
        return plan._run(name, inputs, arguments, offsets, out)

    def _plan_for(self, inputs: Inputs, arguments: Arguments, kernel: Kernel, tune: bool) -> Plan:
        plan = self._plan
        if plan is None or not plan._serves(inputs, arguments, kernel, tune):
            plan = Plan(self._name, inputs, arguments, kernel, tune)
        self.__dict__.update(_plan=plan, _last_call=None)
        return plan

    def __prepare_scriptable__(self) -> None:
        refuse_torchscript(self._name)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        state.pop("_plan", None)
        state.pop("_last_call", None)
        return state


class Windowed(Planned):
    def __init_subclass__(cls) -> None:
        if "_name" in vars(cls):
            taken = inspect.signature(cls.__init__).parameters
            names = (each.name for each in OPERATORS[cls._name].parameters if each.is_given)
            cls._fields = tuple(name if name in taken else f"_{name}" for name in names)

    def forward(self, input: torch.Tensor) -> Any:
        if (
            not is_dynamo_compiling()
            and (results := _native.try_module(self, (input,))) is not None
        ):
            return results
        arguments = tuple([getattr(self, field) for field in self._fields])
        return self._call((input,), OPERATORS[self._name].normalized(arguments))

    def _check(self, arguments: Arguments, ranks: Iterable[int] = ()) -> None:
        """Refuses arguments that no input could satisfy."""
        operator = OPERATORS[self._name]
        arguments = operator.normalized(arguments)
        errors = []
        for rank in ranks or [operator.rank]:
            for side in _TRIAL_SIDES:
                try:
                    _native.output_shape(self._name, ((1, 1) + (side,) * rank,), arguments)
                except ArgumentError as error:
                    errors.append(error)
                else:
                    return
        raise errors[0]


# In the constructors below, super() is the twin, which mypy cannot see.
# mypy: disable-error-code="call-arg"


class MaxPool(Windowed):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        *,
        kernel: Kernel = None,
        tune: bool = False,
    ) -> None:
        self._check((kernel_size, stride, padding, dilation, ceil_mode, return_indices))
        super().__init__(kernel_size, stride, padding, dilation, return_indices, ceil_mode)
        self._choose(kernel, tune)


class AvgPool1d(Windowed):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        kernel: Kernel = None,
        tune: bool = False,
    ) -> None:
        self._check((kernel_size, stride, padding, ceil_mode, count_include_pad))
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        if isinstance(padding, str):  # The twin has made it a tuple of letters.
            self.padding: Any = padding
        self._choose(kernel, tune)


class AvgPool(Windowed):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        kernel: Kernel = None,
        tune: bool = False,
    ) -> None:
        arguments = (kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
        self._check(arguments)
        super().__init__(*arguments)
        self._choose(kernel, tune)


class AdaptiveMaxPool(Windowed):
    def __init__(
        self,
        output_size: OutputSize,
        return_indices: bool = False,
        *,
        kernel: Kernel = None,
        tune: bool = False,
    ) -> None:
        self._check((output_size, return_indices))
        super().__init__(output_size, return_indices)
        self._choose(kernel, tune)


class AdaptiveAvgPool(Windowed):
    def __init__(
        self, output_size: OutputSize, *, kernel: Kernel = None, tune: bool = False
    ) -> None:
        self._check((output_size,))
        super().__init__(output_size)
        self._choose(kernel, tune)
