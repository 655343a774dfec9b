"""enable(): unchanged PyTorch code on transom's kernels."""

from unittest.mock import ANY

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import transom
from transom import _native

from .common import (
    CALLS,
    ONE_PER_FAMILY,
    Recorder,
    assert_equal,
    counted,
    deterministic,
    each,
    upstream,
    with_gradient,
)

X = torch.arange(2 * 3 * 8 * 8.0).view(2, 3, 8, 8).sin()


def kernel_calls(report, call):
    """(forward, backward). The gradient of a global average is a view in later releases."""
    backward = sum(count for name, count in report.calls.items() if name.endswith("_backward"))
    return sum(report.calls.values()) - backward, ANY if call.is_global_average else backward


def significant_strides(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


@each(CALLS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_both_passes_and_inference_run_our_kernels(call, channels_last, device):
    x = call.input(device, channels_last=channels_last, large=call.is_global_average)
    with transom.enabled(), counted() as report:
        results, gradient = with_gradient(call.stock, x)
        with torch.inference_mode():
            inferred = call.stock(x)
    assert kernel_calls(report, call) == (2, 1)
    assert not report.handed_off
    expected = call.stock(x)
    torch.testing.assert_close(results, expected)
    torch.testing.assert_close(inferred, expected)
    # PyTorch's own gradient is wrong for some channels-last inputs on CUDA.
    torch.testing.assert_close(gradient, with_gradient(call.stock, x.contiguous())[1])


@each(CALLS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_under_a_mode_both_passes_are_still_ours(call, channels_last, device):
    if call.is_global_average:
        pytest.skip("PyTorch turns it into a mean before a mode sees it")
    x = call.input(device, channels_last=channels_last)
    with transom.enabled(), counted() as report, Recorder():
        ours = with_gradient(call.stock, x)
    assert sorted(report.calls.values()) == [1, 1]
    torch.testing.assert_close(ours, with_gradient(call.stock, x.contiguous()))
    assert significant_strides(ours[1]) == significant_strides(with_gradient(call.stock, x)[1])


@pytest.mark.parametrize("rank", [2, 3])
def test_global_pooling_stays_channels_last_for_the_next_layer(rank, device):
    x = torch.randn(2, *[4] * rank, 3, device=device).movedim(-1, 1)
    pool = getattr(F, f"adaptive_avg_pool{rank}d")
    with transom.enabled():
        ours = pool(x, 1)
    assert ours.stride() == pool(x, 1).stride()


@each(ONE_PER_FAMILY)
def test_higher_derivatives_and_transforms_survive(call, device):
    def derivatives(x):
        def loss(x):
            return call.values(x, F).pow(3).sum()

        leaf = x.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
        return (
            torch.autograd.grad(gradient, leaf, upstream(x))[0],
            torch.func.jvp(loss, (x,), (upstream(x),)),
            torch.vmap(torch.func.grad(loss))(torch.stack([x, -x])),
        )

    x = call.input(device, torch.float64)
    with transom.enabled():
        ours = derivatives(x)
    torch.testing.assert_close(ours, derivatives(x))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pooling_keeps_one_byte_per_output_and_not_its_input(rank, device):
    leaf = torch.randn(2, 3, *[{1: 1 << 16, 2: 256, 3: 40}[rank]] * rank, device=device)
    x = leaf.requires_grad_() * 2
    memory = StorageWeakRef(x.untyped_storage())
    with transom.enabled():
        output = getattr(torch.nn, f"MaxPool{rank}d")(3, 2, 1)(x)
    del x
    assert memory.expired()
    saved = [each.untyped_storage().nbytes() for each in output.grad_fn.saved_tensors]
    assert saved == [output.numel(), output.element_size()]
    output.backward(upstream(output))
    pool = getattr(F, f"max_pool{rank}d")
    torch.testing.assert_close(leaf.grad, with_gradient(lambda x: pool(x * 2, 3, 2, 1), leaf)[1])


def test_a_window_in_the_padding_has_no_gradient_by_either_node():
    x = torch.randn(1, 32, 1, 1024, requires_grad=True)
    with transom.enabled():
        output = F.max_pool2d(x, (2, 3), 2, 1, (2, 1))
        for create_graph in False, True:
            ones = torch.ones_like(output)
            assert not torch.autograd.grad(output, x, ones, True, create_graph)[0].any()


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("kept", [0, 600])
@each([CALLS[1], CALLS[6], CALLS[13], CALLS[16]])
def test_a_view_past_its_storage_is_an_error(call, kept, needs_gradient, device):
    whole = torch.randn(3, 2, 8, 8, device=device)
    view = whole[1:].requires_grad_(needs_gradient)
    whole.untyped_storage().resize_(kept)
    with pytest.raises(transom.ArgumentError, match=f"but only {kept} are allocated"):
        call(view)
    with transom.enabled(), pytest.raises(RuntimeError, match="allocated"):
        call.stock(view)


@each([CALLS[1], CALLS[6], CALLS[9], CALLS[13]])
def test_a_gradient_does_not_need_the_inputs_storage(call, device):
    leaf = call.input(device).requires_grad_()
    with transom.enabled():
        x = leaf * 1
        output = call.values(x, F)
        x.untyped_storage().resize_(0)
        output.backward(upstream(output))
    torch.testing.assert_close(leaf.grad, with_gradient(call.stock, leaf)[1])


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("call", "shape", "node"),
    [
        (lambda x: F.max_pool2d(x, 3, 2, 1), (16, 64, 128, 128), "MaxPoolWithOffsets"),
        (lambda x: F.max_pool2d(x, 3, 2, 1), (15, 64, 128, 128), "MaxPool2DWithIndices"),
        (lambda x: F.max_pool2d(x, (2, 2)), (15, 64, 128, 128), "MaxPool2DWithIndices"),
        (lambda x: F.max_pool2d(x, 3, [1], 1), (4, 64, 128, 128), "MaxPoolWithOffsets"),
        (lambda x: F.max_pool2d(x, 6, 1), (128, 2048, 7, 7), "MaxPool2DWithIndices"),
        (lambda x: F.adaptive_avg_pool2d(x, 1), (24, 64, 128, 128), "GlobalAverage"),
        (lambda x: F.adaptive_avg_pool2d(x, 1), (23, 64, 128, 128), "Mean"),
        (lambda x: F.linear(x[:2], x), (4096, 4096), "Mm"),
    ],
)
def test_on_a_gpu_only_very_large_calls_get_our_nodes(call, shape, node):
    _native.use_test_limits(False)
    with transom.enabled(linear=True):
        output = call(torch.zeros(shape, device="cuda", requires_grad=True))
    assert output.grad_fn.name().startswith(node)


@pytest.mark.parametrize(("items", "node"), [(8, "GlobalAverage"), (7, "Mean")])
def test_on_the_cpu_only_a_large_global_average_gets_our_node(items, node):
    _native.use_test_limits(False)
    with transom.enabled():
        output = F.adaptive_avg_pool2d(torch.zeros(items, 64, 64, 64, requires_grad=True), 1)
    assert output.grad_fn.name().startswith(node)


def test_a_hook_on_our_node_gets_one_gradient():
    with transom.enabled():
        output = CALLS[1].stock(CALLS[1].input("cpu", large=True).requires_grad_())
    counts = []
    output.grad_fn.register_hook(lambda *gradients: counts.extend(map(len, gradients)))
    output.sum().backward()
    assert counts == [1, 1]


OVERRIDDEN = """
import torch, transom, warnings
from torch.nn import functional as F

library, x = torch.library.Library("aten", "IMPL"), torch.ones(1, 2, 2)
library.impl("max_pool2d_with_indices", lambda x, *_: (x * 7, x.long()), "CPU")
with warnings.catch_warnings(record=True) as caught, transom.enabled():
    inside = F.max_pool2d(x, 1)
print(inside.max().item(), F.max_pool2d(x, 1).max().item(), "max_pool2d" in str(caught[-1].message))
"""


def test_another_librarys_kernel_stays(python):
    assert python("-c", OVERRIDDEN).split() == ["7.0", "7.0", "True"]


def test_an_out_past_its_storage_is_an_error():
    whole = torch.zeros(3, 3, 4, 4)
    out = whole[1:]
    whole.untyped_storage().resize_(0)
    with pytest.raises(transom.ArgumentError, match="allocated"):
        transom.functional.max_pool2d(X, 2, out=out)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.max_pool2d(x, 2, 0),
        lambda x: F.max_pool1d(x[0], 2, padding=2),
        lambda x: F.max_pool2d(x > 0, 2),
        lambda x: F.avg_pool2d(x, 9),
        lambda x: F.avg_pool2d(x.int(), 2),
        lambda x: F.avg_pool3d(x[0], 2),
        lambda x: F.adaptive_avg_pool2d(x, -1),
        lambda x: F.adaptive_max_pool2d(x.int(), 2),
        lambda x: F.interpolate(x, 0, mode="bilinear"),
        lambda x: F.interpolate(x.long(), 4),
        lambda x: F.linear(x[0, 0], x[0, 0, :, 1:]),
    ],
)
def test_errors_are_pytorchs(call, device):
    with pytest.raises(Exception) as expected:  # noqa: PT011
        call(X.to(device))
    with transom.enabled(linear=True), pytest.raises(expected.type) as error:
        call(X.to(device))
    assert (error.type, str(error.value)) == (expected.type, str(expected.value))


@pytest.mark.parametrize(
    "call",
    [
        lambda: F.avg_pool2d((X * 9).long(), 2),
        lambda: torch.ops.aten.upsample_bilinear2d(X, [5, 5], False, 2.0, 2.0),
    ],
)
def test_what_we_lack_is_handed_off_once_unless_strict(call, monkeypatch):
    expected = call()
    transom.enable()
    with pytest.raises(RuntimeError, match="TRANSOM_STRICT"):
        call()
    monkeypatch.delenv("TRANSOM_STRICT")
    with counted() as report:
        assert_equal(call(), expected)
    assert list(report.handed_off.values()) == [1]


def test_uint8_images_keep_their_pixels():
    image = (X * 127 + 128).byte()
    expected = F.interpolate(image, (5, 13), mode="bicubic", antialias=True)
    with transom.enabled(), counted() as report:
        assert_equal(F.interpolate(image, (5, 13), mode="bicubic", antialias=True), expected)
    assert report.calls == {"interpolate": 1}


@each(CALLS)
def test_autocast_gives_pytorchs_dtypes(call, device):
    x = call.input(device, torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        try:
            expected = call.values(x, F).dtype
        except NotImplementedError:
            pytest.skip("PyTorch has no bfloat16 kernel")
        assert call.values(x).dtype == expected
        with transom.enabled():
            assert call.values(x, F).dtype == expected


@each(CALLS)
def test_deterministic_mode_trains_on_our_kernels(call, device):
    x = call.input(device, large=call.is_global_average)
    with transom.enabled(), deterministic(), counted() as report:
        assert_equal(with_gradient(call.stock, x), with_gradient(call.stock, x))
    assert kernel_calls(report, call) == (2, 2)


@pytest.mark.parametrize("rows", [3, 40])
def test_linear(rows, device):
    layer = torch.nn.Linear(1024, 1024, device=device)
    x = torch.randn(rows, 1024, device=device)
    with transom.enabled(linear=True), counted() as report:
        ours = with_gradient(layer, x)
    torch.testing.assert_close(ours, with_gradient(layer, x))
    assert report.calls == ({"linear": 1} if rows == 3 else {})
    assert sum(report.handed_off.values()) == 1


def test_pytorch_records_the_gradient_of_a_small_linear(device):
    layer = torch.nn.Linear(8, 5, device=device)
    x = torch.randn(3, 8, device=device)
    with transom.enabled(linear=True), counted() as report:
        ours = with_gradient(layer, x)
    assert_equal(ours, with_gradient(layer, x))
    assert (report.calls, report.handed_off) == ({}, {"linear: PyTorch records its gradient": 1})


@pytest.mark.parametrize(
    ("shape", "view", "pytorchs_on"),
    [
        ((64, 512), lambda weight: weight, ()),
        ((512, 64), lambda weight: weight.T, ("cpu",)),
        ((512, 256), lambda weight: weight.T, ()),
        ((64, 1024), lambda weight: weight[::2, :512], ()),
        ((16, 4), lambda weight: weight, ()),
        ((512, 4), lambda weight: weight, ("cuda",)),
        ((4096, 4), lambda weight: weight, ("cpu", "cuda")),
        ((64, 1024), lambda weight: weight[:, ::2], ("cpu", "cuda")),
        ((64, 192), lambda weight: weight, ("cpu",)),
        ((2048, 4096), lambda weight: weight.T, ("cuda",)),
        ((312, 10_112), lambda weight: weight, ("cuda",)),
        ((70_000, 384), lambda weight: weight, ("cuda",)),
    ],
)
def test_the_weight_alone_decides_who_runs_a_small_batch(shape, view, pytorchs_on, device):
    weight = view(torch.randint(-4, 5, shape, device=device).float())
    for rows in (1, 5, 16):
        x = torch.randint(-4, 5, (rows, weight.shape[1]), device=device).float()
        with transom.enabled(linear=True), counted() as report:
            ours = F.linear(x, weight)
        assert_equal(ours, F.linear(x, weight))
        assert (report.calls, report.handed_off) == (
            ({}, {"linear: PyTorch is faster for this weight": 1})
            if device in pytorchs_on
            else ({"linear": 1}, {})
        )


def test_transoms_own_linear_runs_any_weight(device):
    x, weight = torch.randn(2, 4, device=device), torch.randn(4096, 4, device=device)
    with transom.enabled(linear=True), counted() as report:
        transom.functional.linear(x, weight)
    assert (report.calls, report.handed_off) == ({"linear": 1}, {})


@pytest.mark.parametrize("weight_dtype", [torch.float32, torch.bfloat16])
def test_linear_under_autocast_leaves_pytorch_the_weights_that_it_caches(weight_dtype, device):
    layer = torch.nn.Linear(8, 5, device=device, dtype=weight_dtype)
    x = torch.randn(3, 8, device=device)
    with torch.autocast(device, torch.bfloat16), torch.no_grad():
        with transom.enabled(linear=True), counted() as report:
            ours = layer(x)
        torch.testing.assert_close(ours, layer(x), atol=0.02, rtol=0.02)
    is_ours = weight_dtype == torch.bfloat16
    assert (len(report.calls), len(report.handed_off)) == (is_ours, not is_ours)


@pytest.mark.cuda
@pytest.mark.parametrize("channels", [3, 16])
@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_deterministic_resize_can_run_backward_after_disable(channels, checkpointed):
    def resize(x):
        return F.interpolate(x, 11, mode="bilinear").sin()

    def forward(x):
        with transom.enabled():
            return checkpoint(resize, x, use_reentrant=False) if checkpointed else resize(x)

    x = torch.randn(2, 8, 8, channels, device="cuda").movedim(-1, 1)
    with deterministic():
        ours, expected = with_gradient(forward, x), with_gradient(resize, x)
    torch.testing.assert_close(ours, expected)
    assert ours[0].stride() == expected[0].stride()
