"""The extension module, from bindings/. `name` is that of a function in `transom.functional`."""

from collections.abc import Callable, Sequence
from typing import Any

from ._types import Arguments, Inputs, Layout

MAX_LINEAR_ROWS: int
LARGE_BATCH: str
METAL_GROUP_SIZE: int
FORWARD: int
BACKWARD: int
SELECT: int
DIRECT: int
RECORDED: int
DISPATCHED: int
KEEPS_DTYPE: int
CASTS_TO_FLOAT32: int

def operators() -> list[tuple[str, str, int, str, str, bool, list[tuple[str, str, bool]]]]:
    """The fields of each `_operators.Operator`."""

def spatial_rank(name: str, input_rank: int, /) -> int: ...
def autocast_rule(name: str, arguments: Arguments, input_rank: int, is_cuda: bool, /) -> int:
    """KEEPS_DTYPE, CASTS_TO_FLOAT32, or another value for autocast's own dtype."""

def sliding_outputs(torch: object, axis: tuple[Any, ...], ceil_mode: bool, /) -> Any:
    """`axis` is (input size, span, stride, padding before, padding after), perhaps symbolic."""

def record(
    name: str, inputs: Inputs, arguments: Arguments, results: Any, gives_offsets: bool, /
) -> Any:
    """Gives results their history, and returns those that are wanted.

    They include the indices or offsets of an operator that has them.
    """

def is_forward_mode() -> bool: ...
def bind_torch(hooks: object, /) -> None: ...
def bind_nodes(window: type, any_gradient: Callable[[Any, Inputs], Any], linear: type, /) -> None:
    """Gives `autograd.Window` its `forward`, and a `backward` for the engine to call."""

def frozen(arguments: Arguments, /) -> Arguments:
    """A copy that stays as it is when the caller later changes a list."""

def route(tensors: Inputs, /) -> int:
    """DIRECT, RECORDED if a gradient is needed, or DISPATCHED if PyTorch has to see the call."""

def try_function(name: str, inputs: Inputs, arguments: Arguments, /) -> Any:
    """Runs an ordinary call on PyTorch tensors, and returns None for any other."""

def try_module(module: object, inputs: Inputs, /) -> Any:
    """The same for a `modules.Planned` with the default kernel, whose `_last_call` it sets."""

def summarize(name: str, inputs: Inputs, arguments: Arguments, /) -> tuple[Any, ...]:
    """A call's frozen arguments, and then an `ArrayLayout` or None for each of its inputs."""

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
def cross_entropy(inputs: Inputs, options: Arguments, keeps_statistics: bool, /) -> Any:
    """`inputs` is (input, target, weight). With `keeps_statistics` it returns them too."""

def cross_entropy_backward(arrays: Inputs, options: Arguments, /) -> Any:
    """`arrays` is (input, target, weight, statistics, the loss's gradient)."""

def cross_entropy_layout(layouts: tuple[Layout | None, ...], options: Arguments, /) -> Layout:
    """The loss's or, if its gradient's layout follows those of the inputs, the input gradient's."""

def argmax(input: Any, options: Arguments, out: Any, /) -> Any: ...
def argmax_layout(input: Layout, options: Arguments, /) -> Layout: ...
def set_enabled(windows: bool, linear: bool, /) -> None: ...
def is_enabled() -> bool: ...
def install_device_kernels(key: str, is_taken: Callable[[str], bool], /) -> list[str]:
    """Returns the operators that this release of PyTorch lacks, or that another library took."""

def intercept(function: Callable[..., Any], rules: object, /) -> None:
    """Takes the ordinary calls of a built-in function, given its `composites.Composite`."""

def use_test_limits(value: bool, /) -> None:
    """Lets tests reach the nodes of `enable()` with small tensors."""

def set_handing_off(value: bool, /) -> bool:
    """While true, this thread's calls are PyTorch's. Returns the earlier value."""

def count_hand_off(reason: str, /) -> None: ...
def hand_off_counts(resets: bool, /) -> dict[str, int]: ...
def strict_refusal(reason: str, /) -> str | None:
    """The error's message, if TRANSOM_STRICT forbids handing off a call for this reason."""

def leave_to_pytorch(tensor: Any, why: str, /) -> None:
    """Stops `enable()` from using the GPU that a tensor is on, and warns once."""

def is_left_to_pytorch(tensor: Any, /) -> bool: ...
def preprocess(images: Any, options: dict[str, Any], gives_regions: bool, out: Any, /) -> Any: ...
def preprocess_layout(layouts: Any, is_list: bool, options: dict[str, Any], /) -> Layout: ...
def workspace_for_buffers(
    site: tuple[Any, ...], layouts: tuple[Layout | None, ...], gpu: int, /
) -> int:
    """`site` is a `buffers.Site`, and a negative `gpu` is the CPU."""

def run_on_buffers(
    site: tuple[Any, ...],
    layouts: tuple[Layout | None, ...],
    gpu: int,
    addresses: tuple[int, ...],
    /,
) -> None:
    """`addresses` are those of the layouts, and then of the workspace and the stream."""

def output_shape(name: str, shapes: Inputs, arguments: Arguments, /) -> tuple[int, ...]: ...
def forward_layouts(
    name: str, inputs: tuple[Layout | None, ...], arguments: Arguments, offsets: bool, /
) -> list[Layout]: ...
def backward_layout(
    name: str, input: Layout, gradient: Layout, arguments: Arguments, /
) -> Layout: ...
def describe_dlpack(capsule: object, /) -> tuple[int, tuple[int, ...]]:
    """The address and strides of the array in a DLPack capsule, which stays unconsumed."""

def wait_for_default_stream(gpu: int, /) -> None: ...
def metal_device() -> str:
    """PyTorch's name for the device whose tensors run on Metal, or "" if none do."""

def stand_in_for_metal(device: str, /) -> None:
    """For tests, makes that "cpu" or "cuda". An empty name restores the default."""

class MetalJob:
    """It is valid only during the call that it is passed to."""

    @property
    def id(self) -> int: ...
    @property
    def kernel(self) -> str: ...
    def schedule(self) -> tuple[list[Any], bytes, int]:
        """Each launch's (source, buffers, numbers, threads), the table and the workspace's size."""

    def trial(self) -> tuple[tuple[list[Any], bytes, int], list[tuple[str, bytes, bool]]]:
        """A small schedule of the same shaders, and each operand's (dtype, values, is written)."""

class ArrayLayout:
    """Stands in for an array that has gone, in the making of a plan."""

    @property
    def shape(self) -> tuple[int, ...]: ...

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
    def unfitted(self) -> Plan: ...
    def prepare(self) -> None: ...

def cache_info() -> tuple[int, int, int, int]: ...
def finish_background_work() -> None: ...
def cache_clear() -> None: ...
def cost_constants(device: str, /) -> dict[str, float]: ...
def set_cost_constant(device: str, name: str, value: float, /) -> None: ...
def set_num_threads(n: int, /) -> None: ...
def call_counts(resets: bool, /) -> list[tuple[str, int]]: ...
def facts() -> list[tuple[str, str]]: ...
def disk_cache() -> tuple[str, int, int]:
    """(folder, entries, bytes)"""

def disk_cache_faults() -> list[str]: ...
def clear_disk_cache() -> None: ...
