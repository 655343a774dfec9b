"""NumPy, JAX and CuPy arrays."""

import numpy as np
import pytest
import torch

import transom
from transom import ArgumentError
from transom import functional as T
from transom._arrays import adaptor_of

from .common import ONE_PER_FAMILY, each

X = np.random.default_rng(0).standard_normal((2, 3, 8, 9), dtype=np.float32)


def assert_matches_tensors(call, x, convert, kind, read=np.asarray):
    ours, expected = call(convert(x.cpu().numpy())), call(x)
    pairs = zip(ours, expected, strict=True) if isinstance(expected, tuple) else [(ours, expected)]
    for array, tensor in pairs:
        assert isinstance(array, kind)
        wanted = read(convert(tensor.cpu().numpy()))  # In the library's own dtype.
        np.testing.assert_array_equal(read(array), wanted, strict=True)


@each(ONE_PER_FAMILY)
@pytest.mark.parametrize("channels_last", [False, True])
def test_numpy(call, channels_last):
    x = call.input("cpu", channels_last=channels_last)
    assert_matches_tensors(call, x, np.asarray, np.ndarray)
    assert call.values(x.numpy()).strides == call.values(x).numpy().strides


def packed(x):
    records = np.zeros(x.shape, [("flag", np.uint8), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


@pytest.mark.parametrize(
    "odd",
    [
        X[::-1, :, ::-1, ::-2],
        np.broadcast_to(X[:1, :, :1], X.shape),
        np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
        np.asfortranarray(X),
        X.astype(X.dtype.newbyteorder()),
        packed(X),
    ],
    ids=["reversed", "broadcast", "read-only", "fortran", "byte-swapped", "unaligned"],
)
def test_odd_numpy_arrays_are_read_by_value(odd):
    plain = np.array(odd, np.float32, order="C")
    np.testing.assert_array_equal(T.max_pool2d(odd, 3, 2), T.max_pool2d(plain, 3, 2), strict=True)


@pytest.mark.parametrize("fault", ["read-only", "byte-swapped", "unaligned", "overlap"])
def test_a_bad_numpy_out_is_refused_untouched(fault):
    x = X.copy()
    out = {
        "read-only": np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
        "byte-swapped": X.astype(X.dtype.newbyteorder()),
        "unaligned": packed(X),
        "overlap": x[::-1][::-1],
    }[fault]
    with pytest.raises(ArgumentError, match=r"^max_pool2d: out "):
        T.max_pool2d(x, 3, 1, 1, out=out)
    np.testing.assert_array_equal(out, X)


@pytest.mark.parametrize("dtype", [np.complex64, object, "U2", "datetime64[s]", "V4"])
def test_numpy_dtypes_without_a_kernel(dtype):
    with pytest.raises(ArgumentError, match="dtype"):
        T.max_pool1d(np.zeros((1, 4), dtype), 2)


def test_a_mask_is_never_ignored():
    with pytest.raises(TypeError, match="masked"):
        T.max_pool2d(np.ma.masked_less(X, 0), 2)


def test_numpy_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    result = T.avg_pool2d(X.astype(bfloat16), 2)
    assert result.dtype == bfloat16
    expected = T.avg_pool2d(torch.from_numpy(X).bfloat16(), 2)
    np.testing.assert_array_equal(result.astype(np.float32), expected.float().numpy())


def assert_linear_is_exact_on_small_integers(convert, read, rows):
    x, weight, bias = (
        np.random.default_rng(0).integers(-4, 5, shape).astype(np.float16)
        for shape in [(2, rows, 8), (5, 8), (5,)]
    )
    result = T.linear(convert(x), convert(weight), convert(bias))
    np.testing.assert_array_equal(read(result), x @ weight.T + bias, strict=True)


@pytest.mark.parametrize("rows", [8, 9])
def test_numpy_linear(rows):
    assert_linear_is_exact_on_small_integers(np.asarray, np.asarray, rows)
    out = np.zeros((2 * rows, 3))
    assert T.linear(np.ones((2 * rows, 4)), np.ones((3, 4)), out=out) is out
    assert (out == 4).all()


class Opaque(np.ndarray):
    """A subclass that redefines what a caller might use."""

    __array_ufunc__ = None
    astype = reshape = T = strides = None


@each(ONE_PER_FAMILY)
def test_a_numpy_subclass_is_read_by_value(call):
    x = call.input("cpu").numpy()
    np.testing.assert_array_equal(call.values(x.view(Opaque)), call.values(x), strict=True)


@pytest.mark.parametrize("kind", [np.matrix, Opaque])
@pytest.mark.parametrize("leading", [(1, 4), (1, 20), (2, 10), (20,)])
def test_numpy_subclasses_in_linear(kind, leading):
    x, weight, bias = np.ones((*leading, 4)), np.ones((3, 4)), np.ones((1, 3))
    result = T.linear(x.view(kind) if x.ndim == 2 else x, weight.view(kind), bias.view(kind))
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, np.full((*leading, 3), 5.0), strict=True)


def test_a_numpy_subclass_as_out_is_filled_and_returned():
    out = np.zeros((2, 2)).view(np.matrix)
    assert T.max_pool1d(np.arange(8.0).reshape(2, 4).view(np.matrix), 2, out=out) is out
    assert out.tolist() == [[1, 3], [5, 7]]


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def to_jax(jax, device):
    try:
        target = jax.devices(device)[0]
    except RuntimeError:
        pytest.skip("this JAX has no CUDA back end")
    return lambda array: jax.device_put(array, target)


@each(ONE_PER_FAMILY)
def test_jax(call, device, jax, to_jax):
    x = call.input(device)
    assert_matches_tensors(call, x, to_jax, jax.Array)
    array = to_jax(x.cpu().numpy())
    assert call.values(array).devices() == array.devices()


@pytest.mark.parametrize("rows", [8, 9])
def test_jax_linear(rows, to_jax):
    assert_linear_is_exact_on_small_integers(to_jax, np.asarray, rows)


@pytest.mark.parametrize("x64", [False, True])
def test_jax_indices_have_its_default_integer(x64, jax, to_jax):
    with jax.enable_x64(x64):
        plan = transom.plan("adaptive_max_pool2d", to_jax(X), 2, return_indices=True)
        for _, indices in (T.adaptive_max_pool2d(to_jax(X), 2, True), plan(to_jax(X))):
            assert indices.dtype == jax.numpy.arange(1).dtype
            assert indices.devices() == to_jax(X).devices()
            np.testing.assert_array_equal(indices, T.adaptive_max_pool2d(X, 2, True)[1])


def test_jax_indices_that_do_not_fit_are_refused(jax):
    """A broadcast array stands in for an input of 2 GB."""
    huge = np.broadcast_to(np.uint8(0), (1, 2**31 + 1))
    with jax.enable_x64(True):
        fitting, beyond = (jax.numpy.array([index]) for index in (2**31 - 1, 2**31))
    adaptor = adaptor_of("max_pool1d", "input", fitting)
    assert adaptor.indices_for_caller("max_pool1d", huge, fitting).tolist() == [2**31 - 1]
    with pytest.raises(ArgumentError, match="must fit in JAX's int32, got 2147483648"):
        adaptor.indices_for_caller("max_pool1d", huge, beyond)


ON_THE_SECOND_CPU = """
import jax, numpy, transom
from transom import functional as T

x = jax.device_put(numpy.ones((3, 8, 8), numpy.float32), jax.devices("cpu")[1])
results = [
    *T.max_pool2d(x, 2, return_indices=True),
    transom.plan("avg_pool2d", x, 2)(x),
    T.linear(x[0], x[0]),
    T.linear(x, x[0]),
    transom.preprocess([x.astype("uint8")], 4),
]
print(all(result.devices() == x.devices() for result in results))
"""


@pytest.mark.usefixtures("jax")
def test_jax_results_are_on_the_inputs_cpu_device(python):
    settings = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    assert python("-c", ON_THE_SECOND_CPU, **settings) == "True\n"


def test_jax_work_before_and_after_the_call_is_in_order(to_jax):
    ones = to_jax(np.ones((1, 512, 512), np.float32))
    results = [T.max_pool2d(ones @ ones * step, 2) + 1 for step in range(4)]
    assert [set(np.unique(result)) for result in results] == [{1}, {513}, {1025}, {1537}]


def test_jax_refuses_out_and_a_traced_fused_operator(jax, to_jax):
    with pytest.raises(ArgumentError, match="immutable"):
        T.max_pool2d(to_jax(X), 1, out=to_jax(X))
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda x: T.interpolate_argmax(x, 2))(to_jax(X))


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.cuda
@each(ONE_PER_FAMILY)
def test_cupy(call, cupy):
    assert_matches_tensors(call, call.input("cuda"), cupy.asarray, cupy.ndarray, cupy.asnumpy)


@pytest.mark.cuda
@pytest.mark.parametrize("rows", [8, 9])
def test_cupy_linear(rows, cupy):
    assert_linear_is_exact_on_small_integers(cupy.asarray, cupy.asnumpy, rows)


@pytest.mark.cuda
@pytest.mark.parametrize("rows", [8, 9])
def test_a_cupy_subclass_in_linear(rows, cupy):
    class Other(cupy.ndarray):
        __matmul__ = __rmatmul__ = __add__ = __radd__ = None

    assert_linear_is_exact_on_small_integers(
        lambda array: cupy.asarray(array).view(type=Other), cupy.asnumpy, rows
    )


@pytest.mark.cuda
def test_cupy_views_out_and_images(cupy):
    out = cupy.zeros((2, 3, 4, 4), np.float32)
    assert T.max_pool2d(cupy.asarray(X)[:, :, ::-1], 2, out=out) is out
    np.testing.assert_array_equal(out.get(), T.max_pool2d(X[:, :, ::-1], 2))
    images = list((X * 50).clip(0, 255).astype(np.uint8))
    batch = transom.preprocess([cupy.asarray(image) for image in images], (5, 6), dtype="uint8")
    np.testing.assert_array_equal(batch.get(), transom.preprocess(images, (5, 6), dtype="uint8"))


@pytest.mark.cuda
def test_cupy_calls_run_on_its_current_stream(cupy):
    x = cupy.zeros((1, 8, 8), np.float32)
    T.max_pool2d(x, 2)  # Compiling would hide a race.
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(10**8)
        x.fill(3)
        assert (T.max_pool2d(x, 2).get() == 3).all()


def test_jax_arrays_in_another_layout_are_refused(jax, monkeypatch):
    array = jax.device_put(np.zeros((1, 2, 4, 4), np.float32), jax.devices("cpu")[0])
    address, _ = transom._native.describe_dlpack(array.__dlpack__())
    monkeypatch.setattr(transom._native, "describe_dlpack", lambda _: (address, (32, 1, 8, 2)))
    with pytest.raises(transom.ArgumentError, match="default layout"):
        transom.functional.max_pool2d(array, 2)
