"""The forms of arguments that only PyTorch's Python wrappers take, and TorchScript."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import transom
from transom import functional as T

from .common import Recorder, with_gradient

X = torch.arange(2 * 3 * 8 * 8.0).view(2, 3, 8, 8).sin()
SIZES = [np.array([3, 2]), torch.tensor([3, 2]), range(2, 4)]
FLAGS = [None, 0, 1, np.True_]
LOOSE = [
    *((f"adaptive_{pool}_pool2d", {"output_size": s}) for pool in ("avg", "max") for s in SIZES),
    *(("max_pool2d", {"kernel_size": 2, "return_indices": flag}) for flag in FLAGS),
    *(("adaptive_max_pool2d", {"output_size": 3, "return_indices": flag}) for flag in FLAGS),
    *(
        ("interpolate", {"scale_factor": 0.7, "mode": "bilinear", argument: flag})
        for argument in ("antialias", "recompute_scale_factor")
        for flag in FLAGS
    ),
]


@pytest.mark.parametrize(("name", "kwargs"), LOOSE)
def test_every_way_in_takes_what_pytorch_takes(name, kwargs):
    def ours(x):
        return getattr(T, name)(x, **kwargs)

    expected = with_gradient(lambda x: getattr(F, name)(x, **kwargs), X)
    torch.testing.assert_close(with_gradient(ours, X), expected)
    with Recorder():
        torch.testing.assert_close(with_gradient(ours, X), expected)
    torch.testing.assert_close(transom.plan(name, X, **kwargs)(X), expected[0])
    np.testing.assert_allclose(ours(X.numpy()), ours(X))
    if name != "interpolate":
        module = getattr(transom.nn, name.title().replace("_", "").replace("2D", "2d"))
        torch.testing.assert_close(module(**kwargs)(X), expected[0])


LABELS = torch.arange(2 * 9 * 9).view(2, 9, 9) % 3
BATCH = (X * 100 + 100).byte()
ONE, FOUR, TENTH = np.int64(1), np.int32(4), np.float64(0.1)
WITH_NUMPY_SCALARS = {
    "divisor": lambda: T.avg_pool2d(X, FOUR, divisor_override=ONE),
    "loss": lambda: T.interpolate_cross_entropy(X, LABELS, ignore_index=ONE, label_smoothing=TENTH),
    "image": lambda: transom.preprocess(BATCH, 3, max_size=FOUR, channels=[ONE], pad=5, fill=ONE),
}


@pytest.mark.parametrize("name", WITH_NUMPY_SCALARS)
def test_numpy_scalars_under_compile(name):
    torch.compiler.reset()
    call = WITH_NUMPY_SCALARS[name]
    assert torch.equal(torch.compile(call, backend="aot_eager")(), call())


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:Converting a tensor")
def test_torchscript_works_or_says_to_use_enable():
    def pool(x):
        return T.max_pool2d(x, 2)

    torch.testing.assert_close(torch.jit.trace(pool, X)(X[:1, :, 2:]), pool(X[:1, :, 2:]))
    for attempt in (
        lambda: torch.jit.trace(lambda x: T.interpolate(x, size=x.shape[2:]), X),
        lambda: torch.jit.trace(transom.nn.AdaptiveAvgPool2d((None, 2)), X),
        lambda: torch.jit.script(torch.nn.Sequential(transom.nn.MaxPool2d(2))),
        lambda: torch.jit.script(pool),
    ):
        with pytest.raises(RuntimeError, match=r"transom\.enable\(\)"):
            attempt()
