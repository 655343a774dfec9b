"""Finds, in a graph of Dynamo's, a resize that only a loss or an argmax reads, and fuses them."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import guard_or_false

from .. import _native
from .._errors import ArgumentError
from .._operators import per_axis
from .._types import Arguments
from . import fake, schema, segmentation, trial
from .graphs import example, has_kernels, is_under_autocast, unpacked
from .internals import FakeTensor
from .segmentation import ARGMAX, LOSS


def fuse(graph: Graph) -> None:
    for resize in graph.find_nodes(op="call_function", target=F.interpolate):
        given = _bound(F.interpolate, resize)
        source = example(given["input"])
        if not (type(source) is FakeTensor and has_kernels(source) and _is_plain(given, resize)):
            continue
        chain = _only_readers(resize)
        fuser = _FUSERS.get(chain[-1].target)
        if fuser and fuser(graph, chain, given):
            for node in reversed(chain):
                graph.erase_node(node)


def _eager_dtype(resize: Node) -> torch.dtype:
    """CUDA's autocast resizes in float32. Tracing skips that cast, which eager code does make."""
    logits = example(resize)
    is_short = logits.dtype in (torch.float16, torch.bfloat16)
    widens = is_short and logits.is_cuda and is_under_autocast(resize, "cuda")
    return torch.float32 if widens else logits.dtype


def _only_readers(resize: Node) -> list[Node]:
    """The resize, the calls that leave its values as they are, and the first one that does not."""
    chain = [resize]
    while len(chain[-1].users) == 1:
        (reader,) = chain[-1].users
        chain.append(reader)
        keeps = reader.op == "call_method" and reader.target in ("contiguous", "float", "to")
        if not (keeps and reader.args[0] is chain[-2] and _is_alike(resize, reader)):
            break
    return chain


def _is_alike(resize: Node, reader: Node) -> bool:
    before, after = example(resize), example(reader)
    keeps_dtype = reader.target == "contiguous" or after.dtype == _eager_dtype(resize)
    return keeps_dtype and (after.device, after.requires_grad) == (
        before.device,
        before.requires_grad,
    )


def _bound(function: Callable[..., Any], node: Node) -> dict[str, Any]:
    bound = inspect.signature(function).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def _is_plain(resize: dict[str, Any], node: Node) -> bool:
    """Logits of 16 bits are rounded between the steps, which the fused operators do not do."""
    others = [value for name, value in resize.items() if name not in ("input", "size")]
    is_wide = _eager_dtype(node) in (torch.float32, torch.float64)
    return is_wide and not resize["antialias"] and not _is_computed(others)


def _is_computed(values: Any) -> bool:
    nodes: list[Node] = []
    torch.fx.node.map_arg(values, nodes.append)
    return bool(nodes)


def _sizes_set_the_step(resize: dict[str, Any]) -> bool:
    factors = per_axis(resize["scale_factor"] or 1, 1)
    is_whole = all(factor == int(factor) for factor in factors)
    return bool(is_whole or resize["align_corners"] or resize["recompute_scale_factor"])


def _have_one_size(logits: torch.Tensor, target: torch.Tensor) -> bool:
    """If they do not, PyTorch raises. Compiled code checks symbolic sizes again on each call."""
    sizes = zip(logits.shape[2:], target.shape[1:], strict=False)
    return all(guard_or_false(resized == wanted) for resized, wanted in sizes)


def _fuse_loss(graph: Graph, chain: list[Node], resize: dict[str, Any]) -> bool:
    given = _bound(F.cross_entropy, chain[-1])
    names = ("ignore_index", "reduction", "label_smoothing")
    options = (resize["mode"], resize["align_corners"], *(given[name] for name in names))
    inputs = example((resize["input"], given["target"], given["weight"]))
    _, target, weight = inputs
    logits = example(chain[0])
    if (
        given["input"] is not chain[-2]
        or (given["size_average"], given["reduce"]) != (None, None)
        or _is_computed(options)
        or not _sizes_set_the_step(resize)
        or any(type(each) is not FakeTensor for each in inputs if each is not None)
        or not _have_one_size(logits, target)
        or target.dtype == torch.int32  # PyTorch refuses it.
        or (weight is not None and weight.requires_grad)
        or example(chain[-1]).dtype != _eager_dtype(chain[0])
        or example(chain[-1]).requires_grad != logits.requires_grad
    ):
        return False
    try:
        _native.cross_entropy_layout(fake.layouts(inputs), options)
    except (ArgumentError, TypeError):
        return False
    if not trial.runs(inputs, lambda *real: _try_loss(real, options, logits.requires_grad)):
        return False
    source = _copy_of_source(graph, chain[0], resize)
    with graph.inserting_before(chain[-1]):
        values = (source, given["target"], given["weight"], *options)
        loss = graph.call_function(schema.registered_op(LOSS), values)
    chain[-1].replace_all_uses_with(loss, propagate_meta=True)
    return True


def _try_loss(inputs: Arguments, options: Arguments, needs_gradient: bool) -> None:
    loss, statistics = _native.cross_entropy(inputs, options, True)
    if needs_gradient:
        _native.cross_entropy_backward((*inputs, statistics, loss), options)


def _fuse_argmax(graph: Graph, chain: list[Node], resize: dict[str, Any]) -> bool:
    reader, source = chain[-1], example(resize["input"])
    given = {"dim": None, "keepdim": False, **reader.kwargs}
    given.update(zip(("input", "dim", "keepdim"), reader.args, strict=False))
    options = (
        *(resize[name] for name in ("size", "scale_factor", "mode", "align_corners")),
        "int64",
    )
    if (
        set(given) != {"input", "dim", "keepdim"}
        or given["dim"] not in (1, 1 - source.dim())
        or not isinstance(given["keepdim"], bool)
        or resize["recompute_scale_factor"]
    ):
        return False
    now = fake.concrete(example(options))
    try:
        _native.argmax_layout(fake.layout(source), now)
    except (ArgumentError, TypeError):
        return False
    if not trial.runs((source,), lambda real: _native.argmax(real, now, None)):
        return False
    with graph.inserting_before(chain[0]):
        values = segmentation.argmax_values(
            (unpacked(graph, options[0]), *options[1:]), source.dim() - 2
        )
        detached = graph.call_method("detach", (resize["input"],))
        labels = graph.call_function(schema.registered_op(ARGMAX), (detached, *values))
        if given["keepdim"]:
            labels = graph.call_method("unsqueeze", (labels, 1))
    reader.replace_all_uses_with(labels, propagate_meta=True)
    return True


def _copy_of_source(graph: Graph, node: Node, resize: dict[str, Any]) -> Node:
    """The source may be changed in place before the loss. If it is not, Inductor drops the copy."""
    with graph.inserting_before(node):
        return graph.call_method("clone", (resize["input"],))


_FUSERS: dict[Any, Callable[[Graph, list[Node], dict[str, Any]], bool]] = {
    F.cross_entropy: _fuse_loss,
    torch.argmax: _fuse_argmax,
    "argmax": _fuse_argmax,
}
