"""What a program can observe of a result or an error, in a form that another process can take."""

import warnings
from typing import NamedTuple

import numpy as np
import torch


class Seen(NamedTuple):
    layout: tuple
    values: np.ndarray
    tolerance: float


def seen(tensor):
    layout = (tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.requires_grad)
    precision = torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0
    return Seen(layout, tensor.detach().cpu().double().numpy(), precision)


def outcome(program, *arguments):
    """`program` returns a dict of tensors and of plain values."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = program(*arguments)
    except Exception as error:
        # The rest names the node that found the change.
        return {"error": (type(error).__name__, str(error).partition("inplace operation")[0])}
    return {key: seen(each) if torch.is_tensor(each) else each for key, each in results.items()}


def assert_same(ours, theirs, where):
    """Equal, but for the last bits of sums."""
    assert ours.keys() == theirs.keys(), (where, ours.get("error"), theirs.get("error"))
    for key, expected in theirs.items():
        if not isinstance(expected, Seen):
            assert ours[key] == expected, (where, key)
            continue
        assert ours[key].layout == expected.layout, (where, key, ours[key].layout, expected.layout)
        finite = np.abs(expected.values[np.isfinite(expected.values)])
        bound = 16 * expected.tolerance * finite.max(initial=0)
        np.testing.assert_allclose(
            ours[key].values, expected.values, rtol=0, atol=bound, err_msg=f"{where}: {key}"
        )
