"""The kernels that `enable()` puts in the place of PyTorch's.

They sit in the dispatcher, so they see every caller, however it imported the function. An ordinary
call is taken at the autograd key and gets transom's own gradient, which outlives `disable()`. Any
other goes through PyTorch's autograd, and is taken at the device's key, forward and backward.

After a forward kernel's first call, the extension runs its ordinary calls by itself, in the dtypes
that PyTorch is known to have.
"""

import abc
import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import torch

from .. import _native, _report
from .._dispatch import is_large_batch
from .._errors import ArgumentError
from .._types import Inputs
from . import aten, calls, cuda_status, hand_off
from .bridge import untraced


class _Override(abc.ABC):
    """One aten operator at one dispatch key."""

    def __init__(self, aten_name: str, name: str, key: str) -> None:
        self.aten_name = aten_name
        self.name = name
        self.key = key
        self.is_cuda = key.endswith("CUDA")
        self.is_autograd = key.startswith("Autograd")
        self.stock = torch.library.get_kernel(f"aten::{aten_name}", key).call_boxed

    @untraced
    def kernel(self, keys: torch.DispatchKeySet, *values: Any) -> Any:
        route = _native.DIRECT
        if self.is_autograd:
            route = _native.route(values if self.name == "linear" else values[:1])
        if route == _native.DISPATCHED or hand_off.this_thread.is_handing_off:
            return self.stock(keys, *values)
        if self.is_cuda and not cuda_status.is_usable():
            reason = f"{self.name}: CUDA is unavailable"
        elif self.name == "linear" and is_large_batch(values[0].shape):
            reason = _report.LARGE_BATCH
        else:
            try:
                return self.run(route, keys, values)
            except ArgumentError:
                reason = f"{self.name}: no kernel for these arguments in {values[0].dtype}"
        with hand_off.handing_off(reason):
            results = self.stock(keys, *values)  # A wrong call gets PyTorch's own error here.
        if reason != _report.LARGE_BATCH:
            _report.refuse_if_strict(reason)
        return results

    def entry(self) -> Callable[..., Any]:
        return self.kernel

    @abc.abstractmethod
    def run(self, route: int, keys: torch.DispatchKeySet, values: Inputs) -> Any: ...


class _Forward(_Override):
    def __init__(self, rule: aten.Forward, key: str) -> None:
        super().__init__(rule.aten, rule.name, key)
        self.constants = rule.constants
        self.proven_dtypes: set[torch.dtype] = set()
        self.stock_dtypes = {torch.float32, torch.float64}
        if self.is_cuda:
            self.stock_dtypes |= {torch.float16, torch.bfloat16}

    def entry(self) -> Callable[..., Any]:
        state = (self.is_autograd, self.proven_dtypes, hand_off.this_thread)
        return _native.shortcut(self.name, self.constants, *state, self.kernel)

    def run(self, route: int, keys: torch.DispatchKeySet, values: Inputs) -> Any:
        inputs, arguments = _native.from_aten(self.name, self.constants, values)
        results = calls.execute(route, self.name, inputs, arguments, None, None)
        if values[0].dtype not in self.stock_dtypes:
            self.check_stock_dtype(keys, values)
        self.proven_dtypes.update(self.stock_dtypes)
        return results

    def check_stock_dtype(self, keys: torch.DispatchKeySet, values: Inputs) -> None:
        """Keeps PyTorch's error for a dtype that it lacks. Releases differ, so it is asked once."""
        with hand_off.handing_off(None), torch.no_grad():
            try:
                self.stock(keys, *values)
            except NotImplementedError:
                raise
            except RuntimeError:  # One of PyTorch's defects, which says nothing of the dtype.
                return
        if values[0].numel():
            self.stock_dtypes.add(values[0].dtype)


class _Backward(_Override):
    def __init__(self, rule: aten.Backward, key: str) -> None:
        super().__init__(rule.aten, rule.name, key)
        self.rule = rule

    def run(self, route: int, keys: torch.DispatchKeySet, values: Inputs) -> Any:
        arrays, site = self.rule.translate(*values)
        gradient = _native.backward(site.name, arrays, *site[1:])
        # Compiled code that falls back to this operator asserts PyTorch's strides.
        return gradient.contiguous() if self.rule.is_contiguous else gradient


def install(linear: bool, undo: contextlib.ExitStack) -> None:
    devices = ("CPU", "CUDA") if torch.version.cuda else ("CPU",)
    keys = [*devices, *(f"Autograd{device}" for device in devices)]
    # All of PyTorch's kernels are taken first: an override changes what other keys resolve to.
    overrides: list[_Override] = [
        *(_Forward(rule, key) for rule in aten.forwards(linear) for key in keys),
        *(_Backward(rule, key) for rule in aten.backwards() for key in devices),
    ]
    library = torch.library.Library("aten", "IMPL")
    undo.callback(library._destroy)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="(?s).*Overriding a previously registered kernel")
        for each in overrides:
            library.impl(
                each.aten_name, each.entry(), each.key, with_keyset=True, allow_override=True
            )
