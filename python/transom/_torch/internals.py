"""The private names of PyTorch that transom uses. No other module spells one.

One that is missing fails this import or `check_for_enable`, before anything has been changed.
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeVar

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.fake_tensor import FakeTensor as FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor as FunctionalTensor
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import _disable_current_modes

_Function = TypeVar("_Function", bound=Callable[..., Any])

extension_path = torch._C.__file__
is_autocast_enabled = torch._C._is_any_autocast_enabled
autocast_entry, autocast_exit = (vars(torch.amp)[f"_{each}_autocast"] for each in ("enter", "exit"))
"""What Dynamo's graphs call at the ends of a `torch.autocast` block."""
is_torchscript_tracing: Callable[[], bool] = vars(torch.jit)["is_tracing"]
is_transforming = torch._C._are_functorch_transforms_active
_dispatch_dump = torch._C._dispatch_dump
_function_modes: Callable[[], list[Any]] = torch.overrides._get_current_function_mode_stack
_saved_tensor_hooks = torch._C._autograd._top_saved_tensors_default_hooks
_below_autograd, _keys_below_autograd = (
    torch._C._AutoDispatchBelowAutograd,
    torch._C._after_autograd_keyset,
)
has_function_mode = torch._C._is_torch_function_mode_enabled

autograd_key = vars(torch.DispatchKey)["AutogradFunctionality"].value
watching_keys = tuple(
    torch._C._dispatch_key_parse(name).value
    for name in (
        "Python",
        "PreDispatch",
        "FuncTorchDynamicLayerFrontMode",
        "FuncTorchDynamicLayerBackMode",
        "Tracer",
    )
)
"""A thread includes one of these while a mode, transform or tracer has to see its calls."""


class Node(torch.autograd.function._SingleLevelFunction):
    """`Function` would hand the call to functorch, which the dispatcher has already done for us."""

    apply: ClassVar[Callable[..., Any]]
    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)


def untraced(function: _Function) -> _Function:
    """Keeps Dynamo out of a function that the dispatcher or the extension calls.

    `torch.compiler.disable` would do, but it imports Dynamo and costs a microsecond per call.
    """
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def run_when_traced(function: _Function) -> _Function:
    """Makes Dynamo call a function with constant arguments, rather than trace it.

    `torch.compiler.assume_constant_result` would do, but it imports Dynamo.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def run_when_ready(node: Any) -> None:
    """Makes the engine run a node as soon as it has its gradient, rather than in its turn."""
    node._set_sequence_nr(2**63)


def builtin(name: str) -> Any:
    """The function in C behind one of `torch.nn.functional`."""
    return getattr(torch._C._nn, name, None) or getattr(torch._C._VariableFunctions, name)


def is_overridden(aten_name: str, key: str) -> bool:
    """Whether another library has replaced PyTorch's kernel."""
    return f"\n{key} (inactive)" in _dispatch_dump(f"aten::{aten_name}")


@untraced
def is_function_mode_watching() -> bool:
    """The mode of `torch.set_default_device` has no interest in our calls."""
    modes = _function_modes()
    return not all(type(mode) is DeviceContext for mode in modes)


def has_saved_tensor_hooks() -> bool:
    return _saved_tensor_hooks(True) is not None


without_modes = _disable_current_modes
recording_one_level = enable_single_level_autograd_function
forward_mode_enabled = functools.partial(forward_ad._set_fwd_grad_enabled, True)


def call_below_autograd(op: Any, keys: torch.DispatchKeySet, *values: Any) -> Any:
    with _below_autograd():
        return op.redispatch(keys & _keys_below_autograd, *values)


def inductor() -> tuple[Any, type]:
    """Inductor's settings, and the base of its custom passes. They take seconds to import."""
    from torch._inductor import config
    from torch._inductor.custom_graph_pass import CustomGraphPass

    return config, CustomGraphPass


def dynamo_settings() -> Any:
    from torch._dynamo import config

    return config


def add_to_inductors_cache_key(name: str, value: Callable[[], str]) -> None:
    """Does nothing in a process that has not loaded Inductor."""
    if config := sys.modules.get("torch._inductor.config"):
        config.unsafe_marked_cacheable_functions[name] = value()


def deterministic_resizes() -> tuple[Any, dict[str, str]]:
    """Where `F.interpolate` finds its slow forms for deterministic mode, and each one's mode."""
    from torch._decomp import decompositions

    return decompositions, {"_upsample_linear_vec": "linear", "upsample_bicubic2d_vec": "bicubic"}


def check_for_enable(builtins: Iterable[str]) -> None:
    """Looks up the names that this module's import leaves for later."""
    decompositions, resizes = deterministic_resizes()
    for owner, names in (
        (inductor()[0], ("pre_grad_custom_pass", "unsafe_marked_cacheable_functions")),
        (decompositions, resizes),
        (torch._C._FunctionBase, ("_set_sequence_nr",)),
    ):
        operator.attrgetter(*names)(owner)
    for name in builtins:
        builtin(name)
