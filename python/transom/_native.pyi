"""The extension module, from bindings/. `name` is that of a function in `transom.functional`."""

from collections.abc import Callable, Sequence
from typing import Any

from ._types import Arguments, Inputs, Layout

MAX_LINEAR_ROWS: int
DIRECT: int
RECORDED: int
DISPATCHED: int

def bind_torch(hooks: object, /) -> None: ...
def bind_window(node: type, any_gradient: Callable[[Any, Inputs], Any], /) -> None:
    """Gives `autograd.Window` its `forward`, and a `backward` for the engine to call."""

def frozen(arguments: Arguments, /) -> Arguments:
    """A copy that stays as it is when the caller later changes a list."""

def route(tensors: Inputs, /) -> int:
    """DIRECT, RECORDED if a gradient is needed, or DISPATCHED if PyTorch has to see the call."""

def try_function(name: str, inputs: Inputs, arguments: Arguments, /) -> Any:
    """Runs an ordinary call on PyTorch tensors, and returns None for any other."""

def forward(name: str, inputs: Inputs, arguments: Arguments, offsets: bool, out: Any, /) -> Any:
    """With `offsets`, max pooling that returns no indices returns (values, window offsets)."""

def select(name: str, input_and_indices: Inputs, arguments: Arguments, /) -> Any: ...
def backward(
    name: str,
    gradient_and_indices: Inputs,
    arguments: Arguments,
    input_shape: Sequence[int],
    input_strides: Sequence[int],
    /,
) -> Any: ...
def from_aten(name: str, constants: Arguments, values: Inputs, /) -> tuple[Inputs, Arguments]:
    """Translates the values of an aten operator, given the fields of its `aten.Forward`."""

def resize_arguments(
    mode: str, antialias: bool, input_shape: Sequence[int], size: list[int], rest: Arguments, /
) -> Arguments:
    """Those of `interpolate`, from aten's. `rest` is `align_corners`, if any, and the scales."""

def shortcut(
    name: str,
    constants: Arguments,
    is_autograd: bool,
    dtypes: set[Any],
    this_thread: object,
    general: Callable[..., Any],
    /,
) -> Callable[..., Any]:
    """A dispatcher kernel that runs ordinary calls in `dtypes`, and passes `general` the others."""

def preprocess(images: Any, /, *arguments: Any) -> Any: ...
def output_shape(name: str, shapes: Inputs, arguments: Arguments, /) -> tuple[int, ...]: ...
def forward_layouts(
    name: str, inputs: tuple[Layout | None, ...], arguments: Arguments, offsets: bool, /
) -> list[Layout]: ...
def backward_layout(
    name: str, input: Layout, gradient: Layout, arguments: Arguments, /
) -> Layout: ...
def describe_dlpack(capsule: object, /) -> tuple[int, tuple[int, ...]]:
    """The address and strides of the array in a DLPack capsule, which stays unconsumed."""

class Plan:
    """An empty kernel name leaves the choice to transom."""

    @staticmethod
    def forward(name: str, inputs: Inputs, arguments: Arguments, kernel: str, /) -> Plan: ...
    def with_offsets(self, kernel: str, /) -> Plan: ...
    def backward(self, grad_output: Any, kernel: str, /) -> Plan: ...
    def variants(self) -> list[Plan]: ...
    def tuned(self, inputs: Inputs, /) -> Plan: ...
    def accepts(self, inputs: Inputs, /) -> bool: ...
    def run(self, inputs: Inputs, out: Any, /) -> Any: ...
    def results(self, inputs: Inputs, out: Any, /) -> Any:
        """Checks a call and returns `out`, or new arrays, without running it."""

    def output_shape(self) -> tuple[int, ...]: ...
    def kernel(self) -> str: ...
    def candidates(self) -> list[str]: ...
    def flops(self) -> int: ...
    def bytes(self) -> int: ...
    def explain(self) -> str: ...
    def describe(self) -> str: ...
    def prepare(self) -> None: ...

def cache_info() -> tuple[int, int, int, int]: ...
def cache_clear() -> None: ...
def set_num_threads(n: int, /) -> None: ...
def call_counts() -> list[tuple[str, int]]: ...
def facts() -> list[tuple[str, str]]: ...
def disk_cache() -> tuple[str, int, int]:
    """(folder, entries, bytes)"""

def clear_disk_cache() -> None: ...
