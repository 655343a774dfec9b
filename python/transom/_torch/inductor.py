"""Puts transom's operators into the graphs that `torch.compile` builds under `enable()`.

Inductor cannot fuse across an operator that it does not know, so a call is rewritten only where
Inductor does more than one pass of work: windows that overlap, and gradients that scatter.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node

from .. import _native, functional
from .._errors import ArgumentError
from .._operators import OPERATORS, per_axis
from .._types import Arguments
from . import fake, fusion, internals, ops, schema, trial  # noqa: F401  (Cached graphs name ops.)
from .build_id import build_id
from .graphs import example, has_kernels, unpacked
from .internals import FakeTensor

_config, _CustomGraphPass = internals.inductor()

_LEAST_ELEMENTS = {"cpu": 1 << 18, "cuda": 1 << 22}
"""Below this many, input and output together, a call from Python costs more than it can save."""

_MOST_FUSED_TAPS = 25
"""Inductor fuses an average this small into its neighbours, which saves more than we can."""

_NAMES = {
    getattr(torch.nn.functional, name): name
    for name, each in OPERATORS.items()
    if not each.is_product and hasattr(torch.nn.functional, name)
}


class Rewrite(_CustomGraphPass):  # type: ignore[valid-type, misc]
    """Does nothing while transom is off: a later pass, or another thread, may keep hold of it."""

    def __init__(self, earlier: Any) -> None:
        self.earlier = earlier  # None, a pass or, in later PyTorch, a sequence of passes.
        passes = earlier if isinstance(earlier, list | tuple) else [earlier]
        self._passes: list[Callable[[Graph], None]] = [each for each in passes if each is not None]

    def __call__(self, graph: Graph) -> None:
        for earlier in self._passes:
            earlier(graph)
        if _native.is_enabled():
            fusion.fuse(graph)
        for node in list(graph.nodes):
            if _native.is_enabled() and node.op == "call_function" and node.target in _NAMES:
                _rewrite(graph, node, _NAMES[node.target])

    def uuid(self) -> Any:
        """Inductor's caches key on this. None turns them off, as the earlier pass alone would."""
        earlier = [getattr(each, "uuid", lambda: None)() for each in self._passes]
        return None if None in earlier else repr((earlier, _native.is_enabled(), build_id()))


def add_pass() -> None:
    if not isinstance(_config.pre_grad_custom_pass, Rewrite):
        _config.pre_grad_custom_pass = Rewrite(_config.pre_grad_custom_pass)


def remove_pass() -> None:
    if isinstance(rewrite := _config.pre_grad_custom_pass, Rewrite):
        _config.pre_grad_custom_pass = rewrite.earlier


def _rewrite(graph: Graph, node: Node, name: str) -> None:
    bound = inspect.signature(getattr(functional, name)).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    source, arguments = bound.args[0], bound.args[1:]
    input, output = example(source), example(node)
    if type(input) is not FakeTensor or type(output) is not FakeTensor:
        return  # A subclass, or a pair with indices.
    if not _can_run(name, input, arguments):
        return
    if not _wins(name, input, output, fake.concrete(example(arguments))):
        return
    if not trial.compiles(name, input, example(arguments), output.requires_grad):
        return
    with graph.inserting_before(node):
        if input.dtype != output.dtype:  # Autocast's doing.
            source = graph.call_method("to", (source, output.dtype))
        entries = tuple(unpacked(graph, each) for each in arguments)
    node.target, values = schema.forward_op(name, entries, input.shape)
    node.args = (source, *values)
    node.kwargs = {}


def _can_run(name: str, input: torch.Tensor, arguments: Arguments) -> bool:
    if not has_kernels(input):
        return False
    # Only the first argument, a size, may be computed by the graph.
    computed: list[Node] = []
    torch.fx.node.map_arg(arguments[1:], computed.append)
    if computed or None in per_axis(OPERATORS[name].named(arguments).get("output_size", 1), 1):
        return False
    try:
        fake.forward_layouts(name, (input,), example(arguments), False)
    except (ArgumentError, TypeError):
        return False
    return input.is_floating_point()


def _wins(name: str, input: torch.Tensor, output: torch.Tensor, arguments: Arguments) -> bool:
    if sum(fake.concrete((input.numel(), output.numel()))) < _LEAST_ELEMENTS[input.device.type]:
        return False
    record = OPERATORS[name]
    rank, given = record.spatial_rank(input.shape), record.named(arguments)
    if record.sizing == "adaptive" or given.get("mode") == "area":
        sizes = zip(*fake.concrete((input.shape[-rank:], output.shape[-rank:])), strict=True)
        return any(after > 0 and before % after for before, after in sizes)
    if record.sizing == "resize":
        filters = given["mode"] not in ("nearest", "nearest-exact")
        return bool(given["antialias"]) or (output.requires_grad and filters)
    window = per_axis(given["kernel_size"], rank)
    if record.reduction == "average" and math.prod(window) <= _MOST_FUSED_TAPS:
        return False
    pairs = zip(window, per_axis(given["stride"] or window, rank), strict=True)
    return any(taps > step for taps, step in pairs)
