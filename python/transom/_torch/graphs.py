"""Helpers for the passes in inductor.py and fusion.py, which rewrite Dynamo's graphs."""

import itertools
import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from . import internals


def example(value: Any) -> Any:
    """Replaces nodes by the fake values that they had while they were traced."""
    return torch.fx.node.map_arg(value, lambda node: node.meta.get("example_value"))


def has_kernels(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu or (tensor.is_cuda and torch.version.cuda is not None)


def is_under_autocast(node: Node, device: str) -> bool:
    """Dynamo compiles a graph in the state in which its frame began."""
    states = [torch.is_autocast_enabled(device)]
    for earlier in itertools.takewhile(lambda each: each is not node, node.graph.nodes):
        if earlier.target is internals.autocast_entry:
            its_device, _, is_enabled, *_ = earlier.args
            states.append(bool(is_enabled) if its_device == device else states[-1])
        elif earlier.target is internals.autocast_exit:
            states.pop()
    return states[-1]


def unpacked(graph: Graph, argument: Any) -> Any:
    """Turns the node of a whole `torch.Size` into a node for each entry."""
    if not isinstance(argument, Node) or not isinstance(sizes := example(argument), tuple):
        return argument
    return [graph.call_function(operator.getitem, (argument, at)) for at in range(len(sizes))]
