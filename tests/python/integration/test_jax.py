"""The operators under JAX's transforms, and `channel_axis` in every array library."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import transom
from transom import functional as T

from .common import (
    BEYOND_PYTORCH,
    CALLS,
    ONE_PER_FAMILY,
    counted,
    each,
    first,
    upstream,
    with_gradient,
)


@pytest.fixture
def jax(device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    try:
        chosen = jax.devices("cpu" if device == "cpu" else "gpu")[0]
    except RuntimeError:
        pytest.skip("this JAX has no GPU")
    with jax.default_device(chosen):
        yield jax


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def last(tensor):
    return np.ascontiguousarray(tensor.detach().movedim(1, -1).cpu().numpy())


@each([*CALLS, *BEYOND_PYTORCH])
@pytest.mark.parametrize("channel_axis", [None, -1])
def test_jit_and_grad(call, channel_axis, jax, device):
    x = call.input(device, channels_last=channel_axis == -1)
    results, gradient = with_gradient(call, x)
    held = last if channel_axis else lambda tensor: tensor.detach().cpu().numpy()

    def function(x):
        return getattr(T, call.name)(x, **call.kwargs, channel_axis=channel_axis)

    @jax.jit
    def both(x, incoming):
        return function(x), jax.vjp(lambda x: first(function(x)), x)[1](incoming)[0]

    with counted() as report:
        actual, actual_gradient = jax.block_until_ready(
            both(held(x), held(upstream(first(results))))
        )
    assert set(report.calls) == {call.name, f"{call.name}_backward"}
    for got, expected in zip(as_tuple(actual), as_tuple(results), strict=True):
        assert_allclose(got, held(expected), rtol=1e-6, atol=1e-6)
    assert_allclose(actual_gradient, held(gradient), rtol=1e-5, atol=1e-6)


@each(ONE_PER_FAMILY)
def test_vmap_and_higher_derivatives(call, jax):
    def loss(library, x):
        return (first(call(x, library)) ** 3).sum()

    batch = torch.stack([call.input("cpu"), call.input("cpu").flip(-1)], 2)
    expected = torch.vmap(torch.func.grad(lambda x: loss(T, x)), 2)(batch)
    assert_allclose(jax.vmap(jax.grad(lambda x: loss(T, x)), 2)(batch.numpy()), expected, atol=1e-5)

    x = call.input("cpu")[:1, :1]
    expected = torch.func.hessian(lambda x: loss(T, x))(x)
    for outer in jax.jacfwd, jax.jacrev:
        assert_allclose(
            jax.jit(outer(jax.grad(lambda x: loss(T, x))))(x.numpy()), expected, atol=1e-5
        )


def test_unbatched_bfloat16_and_64_bits(jax):
    x = np.random.default_rng(0).permutation(7 * 8 * 3).reshape(7, 8, 3)
    values, indices = T.max_pool2d(x, 2, return_indices=True, channel_axis=-1)
    pooled = jax.jit(lambda x: T.max_pool2d(x, 2, return_indices=True, channel_axis=-1))
    for is_wide, dtype in (False, "bfloat16"), (False, "uint8"), (True, "float64"):
        with jax.enable_x64(is_wide):
            actual = pooled(jax.numpy.asarray(x, dtype))
            assert [each.dtype.name for each in actual] == [dtype, "int64" if is_wide else "int32"]
            assert_array_equal(actual[0].astype("int32"), values)
            assert_array_equal(actual[1], indices)


def test_scan_checkpoint_and_an_empty_batch(jax):
    def blurred(x):
        step = jax.checkpoint(lambda x, _: (T.avg_pool1d(x, 3, 1, 1), None))
        return jax.lax.scan(step, x, length=2)[0].sum()

    assert_allclose(
        jax.grad(blurred)(np.ones((1, 1, 7), "float32"))[0, 0] * 9, [5, 8, 9, 9, 9, 8, 5], 1e-6
    )
    assert jax.jit(lambda x: T.max_pool1d(x, 2))(np.ones((0, 2, 6))).shape == (0, 2, 3)


@pytest.mark.parametrize("rows", [3, 40])
def test_linear(rows, jax):
    random = np.random.default_rng(0)
    arrays = [
        random.normal(size=each).astype("float32") for each in [(2, rows, 9), (2, 5, 9), (2, 5)]
    ]

    def plain(x, weight, bias):
        return jax.numpy.matmul(x, weight.T, precision="highest") + bias

    def transformed(linear):
        step = jax.value_and_grad(lambda *arrays: (linear(*arrays) ** 2).sum(), (0, 1, 2))
        shared = jax.vmap(linear, (0, None, None))(arrays[0], arrays[1][0], arrays[2][0])
        return jax.tree.leaves((jax.jit(jax.vmap(step))(*arrays), shared))

    for actual, expected in zip(transformed(T.linear), transformed(plain), strict=True):
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_a_wrong_call_fails_while_it_is_traced(jax):
    with pytest.raises(transom.ArgumentError, match="stride must be greater than zero"):
        jax.eval_shape(lambda x: T.max_pool2d(x, 2, 0), np.ones((1, 1, 4, 4)))


@each([*ONE_PER_FAMILY, CALLS[0], CALLS[7], CALLS[15]])
def test_channel_axis_in_other_libraries(call, device):
    x = call.input(device, channels_last=True)
    expected = [each.movedim(1, -1) for each in as_tuple(call(x))]
    library = np if device == "cpu" else pytest.importorskip("cupy")

    def function(x, out=None):
        return as_tuple(getattr(T, call.name)(x, **call.kwargs, channel_axis=-1, out=out))

    out = tuple(library.zeros(each.shape, last(each).dtype) for each in expected)
    array = library.asarray(last(x))
    compiled = torch.compile(function, backend="eager", fullgraph=True)
    for results in (
        function(x.movedim(1, -1)),
        compiled(x.movedim(1, -1)),
        function(array),
        function(array, out if len(out) > 1 else out[0]),
    ):
        tensors = [torch.as_tensor(each, device=device) for each in results]
        torch.testing.assert_close(tensors, expected)
        assert all(each.is_contiguous() for each in tensors)
    torch.compiler.reset()


@pytest.mark.parametrize("axis", [1, 3, True, "last"])
def test_other_channel_axes_are_refused(axis):
    with pytest.raises(transom.ArgumentError, match="channel_axis must be None or -1"):
        T.avg_pool2d(np.zeros((1, 4, 4, 2)), 2, channel_axis=axis)
