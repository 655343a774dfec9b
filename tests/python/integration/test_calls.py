"""The call path: argument types, `out=`, unusual tensors and hand-offs."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import transom
from transom import ArgumentError
from transom import functional as T

from .common import ONE_PER_FAMILY, Recorder, assert_equal, counted, each, upstream, with_gradient

X = torch.arange(2 * 3 * 8 * 8.0).view(2, 3, 8, 8).sin()


@pytest.mark.parametrize("x", [X, X.numpy(), X.to("meta")], ids=["tensor", "numpy", "meta"])
@pytest.mark.parametrize(
    ("name", "argument", "value"),
    [
        ("max_pool2d", "kernel_size", 2.0),
        ("max_pool2d", "kernel_size", True),
        ("max_pool2d", "kernel_size", None),
        ("max_pool2d", "kernel_size", np.array([2, 2])),
        ("max_pool2d", "stride", (1, "1")),
        ("max_pool2d", "padding", ((0, 1), 1)),
        ("max_pool2d", "ceil_mode", "yes"),
        ("max_pool2d", "ceil_mode", 1),
        ("max_pool2d", "ceil_mode", None),
        ("avg_pool2d", "divisor_override", 2.0),
        ("adaptive_avg_pool2d", "output_size", (2, 1.5)),
        ("interpolate", "size", 4.0),
        ("interpolate", "scale_factor", "2"),
        ("interpolate", "mode", 0),
        ("interpolate", "align_corners", "no"),
    ],
)
def test_a_wrong_type_names_the_operator_and_the_argument(x, name, argument, value):
    kwargs = {"kernel_size": 2} if name.startswith(("max", "avg")) else {}
    with pytest.raises(TypeError, match=f"^{name}: {argument} must be .*, got "):
        getattr(T, name)(x, **kwargs | {argument: value})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: T.max_pool2d(X, 2, (1, 0)),
            "max_pool2d: stride must be greater than zero, got (1, 0)",
        ),
        (lambda: T.max_pool2d(X, 2**64), "kernel_size must fit in 64 bits"),
        (lambda: T.max_pool2d(X, (2,) * 9), "kernel_size may have at most 8 entries"),
        (lambda: T.max_pool2d(X, 2, padding="valid"), "padding must be 'same'"),
        (lambda: T.max_pool2d(X, 2, padding=((0, 1, 1),) * 2), "two entries in each pair"),
        (lambda: T.max_pool2d(torch.zeros((1,) * 9), 1), "at most 8"),
        (lambda: T.adaptive_avg_pool2d(X, (2,)), "output_size must have one entry for each of 2"),
        (lambda: T.interpolate(X, (2,)), "size must have one entry for each of 2"),
        (lambda: T.interpolate(X, scale_factor=10**400), "scale_factor must fit in a float"),
        (lambda: T.interpolate(X, 2, mode="cubic"), "mode must be 'nearest'"),
        (lambda: T.avg_pool2d(X.int(), 2), "floating dtype"),
        (lambda: T.linear(X, torch.zeros(2, 7)), "linear: "),
        (lambda: T.linear(X, torch.zeros(2, 8).double()), "linear: "),
    ],
)
def test_a_wrong_value(call, message):
    with pytest.raises(ArgumentError) as error:
        call()
    assert message in str(error.value)


@pytest.mark.parametrize("size", [np.int32(2), torch.tensor(2), [2], torch.Size([2, 2])])
def test_sizes_as_pytorch_takes_them(size):
    assert_equal(T.max_pool2d(X, size, ()), F.max_pool2d(X, 2))


@pytest.mark.parametrize(
    "call",
    [
        lambda: T.max_pool2d(None, 2),
        lambda: T.max_pool2d([[[1.0]]], 1),
        lambda: T.linear(X, None),
        lambda: T.linear(X, np.zeros((2, 8), np.float32)),
        lambda: T.linear(X.numpy(), torch.zeros(2, 8)),
        lambda: T.linear(X, torch.zeros(2, 8), 1.0),
        lambda: T.max_pool2d(X, 1, out=X.numpy().copy()),
        lambda: T.max_pool2d(X, 1, return_indices=True, out=X.clone()),
        lambda: T.max_pool2d(X, 1, out=(X.clone(), X.long())),
    ],
)
def test_arrays_of_the_wrong_kind(call):
    with pytest.raises(TypeError, match=r"^(max_pool2d|linear): "):
        call()


@each(ONE_PER_FAMILY)
def test_out_is_filled_whatever_its_strides(call, device):
    x = call.input(device)
    expected = call(x)
    results = expected if isinstance(expected, tuple) else (expected,)
    wide = [result.new_zeros(*result.shape, 2) for result in results]
    views = tuple(each[..., 0] for each in wide)
    out = views if isinstance(expected, tuple) else views[0]
    returned = getattr(T, call.name)(x, **call.kwargs, out=out)
    torch.testing.assert_close(out, expected)
    assert (returned[0] is out[0]) if isinstance(out, tuple) else (returned is out)
    assert not any(each[..., 1].any() for each in wide)


@pytest.mark.parametrize("rows", [2, 20])
@pytest.mark.parametrize("fault", ["shape", "dtype", "overlap", "repeats", "gradient", "device"])
def test_a_bad_out_is_refused_untouched(fault, rows, device):
    x, weight = torch.ones(rows, 4, device=device), torch.ones(4, 4, device=device)
    out = {
        "shape": x.new_ones(rows, 5),
        "dtype": x.double(),
        "overlap": x,
        "repeats": x.new_ones(4).expand(rows, 4),
        "gradient": x.clone().requires_grad_(),
        "device": x.to("meta" if device == "cpu" else "cpu"),
    }[fault]
    with pytest.raises(ArgumentError, match=r"^linear: out "):
        T.linear(x, weight, out=out)
    assert out.is_meta or (out == 1).all()


def test_out_is_refused_only_while_a_gradient_is_needed():
    x, out = X.clone().requires_grad_(), torch.empty(2, 3, 4, 4)
    with pytest.raises(ArgumentError, match="gradient"):
        T.avg_pool2d(x, 2, out=out)
    with torch.no_grad():
        torch.testing.assert_close(T.avg_pool2d(x, 2, out=out), F.avg_pool2d(X, 2))


def test_autograd_notices_that_out_overwrote_a_saved_tensor():
    saved, scale = torch.ones(2, 3, 4, 4), torch.ones(1, requires_grad=True)
    product = (saved * scale).sum()
    T.avg_pool2d(X, 2, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_a_refused_out_still_serves_the_graph_that_saved_it():
    saved, scale = torch.ones(2, 3, 5, 5), torch.ones(1, requires_grad=True)
    product = (saved * scale).sum()
    with pytest.raises(ArgumentError, match="shape"):
        T.avg_pool2d(X, 2, out=saved)
    with pytest.raises(ArgumentError, match="overlap"):
        T.avg_pool2d(saved, 1, out=saved)
    assert torch.autograd.grad(product, scale)[0] == saved.numel()


def test_lazy_tensors_are_read_by_value():
    negated = torch.complex(X, X).conj().imag
    assert negated.is_neg()
    assert_equal(T.max_pool2d(negated, 2), F.max_pool2d(-X, 2))
    assert_equal(T.max_pool2d(torch._efficientzerotensor(1, 4, 4), 2), torch.zeros(1, 2, 2))
    with pytest.raises(ArgumentError, match=r"out must be a plain.*got torch.float32 on cpu$"):
        T.max_pool2d(X, 1, out=negated)


def test_a_result_is_an_ordinary_tensor(device):
    assert T.max_pool2d(X.to(device), 2).resize_(1000).numel() == 1000
    with torch.inference_mode():
        assert T.max_pool2d(X.to(device), 2).is_inference()
    with torch.device("meta"):
        assert T.max_pool2d(X, 2).is_cpu


def test_a_result_can_be_changed_in_place_before_backward():
    ours = with_gradient(lambda x: T.max_pool2d(x, 2).relu_(), X)
    assert_equal(ours, with_gradient(lambda x: F.max_pool2d(x, 2).relu_(), X))


def test_changing_a_list_after_the_call_does_not_change_the_gradient():
    x, stride = X.clone().requires_grad_(), [4, 4]
    output = T.avg_pool2d(x, 3, stride)
    stride[0] = 5
    output.backward(upstream(output))
    torch.testing.assert_close(x.grad, with_gradient(lambda x: F.avg_pool2d(x, 3, 4), X)[1])


def test_subclasses_and_modes_see_the_call():
    class Tagged(torch.Tensor):
        pass

    assert type(T.max_pool2d(X.as_subclass(Tagged), 2)) is Tagged
    with Recorder() as mode:
        T.max_pool2d(X, 2)
    assert list(mode.calls) == [torch.ops.transom.max_pool2d.default]


NO_KERNEL = [
    lambda library: library.linear(X.cfloat(), torch.ones(2, 8, dtype=torch.cfloat)),
    lambda library: library.linear(X[0, 0].to_sparse_csr(), torch.ones(2, 8)),
    lambda library: library.avg_pool2d((X * 9).long(), 2),
]


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize("call", NO_KERNEL)
def test_a_tensor_without_a_kernel_is_handed_off_unless_strict(call, monkeypatch):
    with pytest.raises(ArgumentError, match="TRANSOM_STRICT"):
        call(T)
    monkeypatch.delenv("TRANSOM_STRICT")
    with transom.enabled(linear=True), counted() as report:
        result = call(T)
    assert_equal(result, call(F))
    assert list(report.handed_off.values()) == [1]
    assert not report.calls


@pytest.mark.usefixtures("lenient")
def test_a_dtype_that_pytorch_refuses_too():
    with pytest.raises(ArgumentError, match="complex64"):
        T.max_pool2d(X.cfloat(), 2)


@pytest.mark.parametrize("rows", [16, 17])
def test_the_hand_offs_of_linear_are_allowed_and_counted(rows, device):
    weight, bias = torch.randn(5, 8, device=device), torch.randn(5, device=device)
    x = torch.randn(rows, 8, device=device)
    with counted() as report:
        ours = with_gradient(lambda x: T.linear(x, weight, bias), x)
    torch.testing.assert_close(ours, with_gradient(lambda x: F.linear(x, weight, bias), x))
    assert report.calls == ({"linear": 1} if rows == 16 else {})
    assert list(report.handed_off) == [
        "linear: gradient" if rows == 16 else "linear: more than 16 rows"
    ]


def test_the_report_prints_as_a_table():
    with counted() as report:
        with_gradient(lambda x: T.max_pool2d(x, 2), X)
    assert str(report).splitlines() == [
        "run by transom            calls",
        "  max_pool2d                  1",
        "  max_pool2d_backward         1",
        "handed off                calls",
        "  none",
        "These counts are of one process, without its workers.",
    ]


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(torch.float16, "float16"), (np.float64, "float64"), (np.dtype("uint8"), "uint8")],
)
def test_preprocess_takes_dtypes_by_name_or_as_objects(dtype, name):
    batch = transom.preprocess([np.zeros((3, 5, 5), np.uint8)], 4, dtype=dtype)
    assert batch.dtype.name == name


def test_preprocess_takes_arrays_as_statistics_and_names_a_stray_image():
    image = torch.full((3, 5, 5), 255, dtype=torch.uint8)
    batch = transom.preprocess((image,), 4, mean=torch.tensor([0, 1, 2]), std=np.full(3, 0.5))
    torch.testing.assert_close(batch[0, :, 0, 0], torch.tensor([2.0, 0, -2]))
    with pytest.raises(TypeError, match="image 1 must be a PyTorch tensor"):
        transom.preprocess([image, image.numpy()], 4)
