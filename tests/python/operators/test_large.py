"""Sizes past 32-bit offsets and past the limits of a CUDA grid."""

import fcntl
import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import transom

from .verify import require

GPU_BYTES = 30e9


@pytest.fixture
def whole_gpu(tmp_path_factory):
    """Lets parallel workers run these tests only one at a time."""
    folder = tmp_path_factory.getbasetemp()
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with (shared / "whole-gpu.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if torch.cuda.mem_get_info()[0] < GPU_BYTES:
            pytest.skip(f"needs {GPU_BYTES / 1e9:.0f} GB of free GPU memory")
        yield
        torch.cuda.empty_cache()


def small_integers(shape, dtype, interleaved):
    """Their sums are exact in any order."""
    flat = torch.empty(np.prod(shape), dtype=dtype, device="cuda")
    generator = torch.Generator("cuda").manual_seed(0)
    for chunk in flat.split(2**30):
        chunk.random_(-30, 30, generator=generator)
    if not interleaved:
        return flat.view(shape)
    return flat.view(shape[0], *shape[2:], shape[1]).movedim(-1, 1)


@pytest.mark.cuda
@pytest.mark.usefixtures("whole_gpu")
@pytest.mark.parametrize(
    ("op", "shape", "dtype", "interleaved", "kwargs"),
    [
        ("interpolate", (17, 256, 512, 512), torch.bfloat16, True, {"scale_factor": 2}),
        ("max_pool3d", (70, 32, 100, 100, 100), torch.float16, False, {"kernel_size": 5}),
        ("avg_pool2d", (35, 64, 1000, 1000), torch.float16, False, {"kernel_size": 2}),
        ("interpolate", (2048, 256, 8, 8), torch.float32, False, {"scale_factor": 2}),
        ("max_pool2d", (1, 1, 16_777_217, 2), torch.float32, True, {"kernel_size": 1}),
    ],
    ids=["nearest-2^31", "max-2^31", "average-2^31", "many-planes", "many-rows"],
)
def test_large_on_every_kernel(op, shape, dtype, interleaved, kwargs):
    x = small_integers(shape, dtype, interleaved)
    forward = transom.plan(op, x, **kwargs)
    upstream = small_integers(forward.output_shape, dtype, interleaved)
    items = sorted({0, shape[0] // 2, shape[0] - 1})
    # PyTorch's own grid has no room for the many rows, whose windows are one element each.
    identity = kwargs.get("kernel_size") == 1

    def wanted(item):
        leaf = x[item : item + 1].float().contiguous().requires_grad_()
        output = leaf.clone() if identity else getattr(F, op)(leaf, **kwargs)
        gradient = upstream[item : item + 1].float().contiguous()
        return output.detach(), torch.autograd.grad(output, leaf, gradient)[0]

    def check(plan, inputs, which):
        result = plan(*inputs)
        for item in items:
            got, want = result[item : item + 1], wanted(item)[which].to(dtype)
            wrong = (got != want).flatten()
            where = f"{op} {shape} {('forward', 'backward')[which]}, {plan.kernel}, item {item}"
            require(wrong.any() and f"first wrong at {wrong.byte().argmax()}", where)
        result.fill_(torch.nan)  # The next kernel gets this memory, and must not find it right.

    for kernel in forward.candidates:
        check(transom.plan(op, x, **kwargs, kernel=kernel), [x], 0)
    saved = [forward._with_offsets()(x)[1]] if "max" in op else []
    for kernel in forward._backward(upstream).candidates:
        check(forward._backward(upstream, kernel), [upstream, *saved], 1)


@pytest.mark.cuda
@pytest.mark.usefixtures("whole_gpu")
def test_slices_that_start_at_odd_addresses():
    x = small_integers((5, 1, 101, 101), torch.float16, False)
    large = transom.functional.interpolate(x, 19_001)
    assert torch.equal(large[-1:], F.interpolate(x[-1:], 19_001))


@pytest.mark.cuda
@pytest.mark.usefixtures("whole_gpu")
def test_slices_that_share_a_workspace():
    x = small_integers((110, 16, 1000, 1000), torch.float16, True)
    x *= torch.rand_like(x)
    pooled = transom.functional.max_pool2d(x, 41, 1, 20)
    assert torch.equal(pooled[::109], F.max_pool2d(x[::109], 41, 1, 20))


@pytest.mark.slow
def test_past_2_31_elements_on_the_cpu():
    small = np.zeros((1, 33, 4096, 4096), np.uint8)
    small[0, [0, -1]] = np.random.default_rng(0).integers(256, size=(2, 4096, 4096), dtype=np.uint8)
    large = transom.functional.interpolate(small, scale_factor=2)
    assert large.size > 2**31
    assert np.array_equal(large[0, -1, 1::2, ::2], small[0, -1])
    assert np.array_equal(transom.functional.max_pool2d(large, 2), small)


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize(
    ("shape", "size", "mode", "layout"),
    [
        ((2, 420, 64, 64), (128, 128), "bilinear", torch.contiguous_format),
        ((2, 448, 16, 16), (128, 128), "bilinear", torch.channels_last),
        ((2, 240, 85, 85), (170, 171), "nearest", torch.contiguous_format),
    ],
)
def test_a_result_in_mapped_memory_is_streamed_with_the_same_bits(
    shape, size, mode, layout, offset
):
    x = torch.randn(shape).contiguous(memory_format=layout)
    items = [transom.functional.interpolate(each, size, mode=mode) for each in x.split(1)]
    expected = torch.cat(items).contiguous(memory_format=layout)
    memory = torch.full((expected.numel() + 64,), 7.0)
    out = memory.as_strided(expected.shape, expected.stride(), offset)
    assert torch.equal(transom.functional.interpolate(x, size, mode=mode, out=out), expected)
    assert (memory[:offset] == 7).all()
    assert (memory[offset + expected.numel() :] == 7).all()
