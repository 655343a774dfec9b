"""What a call allocates, saves and compiles."""

import sys

import pytest
import torch

from transom import functional as T

SMALL_BYTES = 2 << 20
CALLS = [
    "max_pool2d(x, 3, 2, 1)",
    "max_pool2d(x, 25, 1, 12)",
    "avg_pool2d(x, 31, 1, 15)",
    "adaptive_avg_pool2d(x, 1)",
    "interpolate(x, (300, 700), mode='bicubic', antialias=True)",
    "interpolate(x[..., 3:-3, 3:-3], (1100, 1100), mode='bilinear')",
]

# A new process, whose peak memory is not some earlier test's.
PEAK = """
import sys
import numpy as np
import transom

def peak():
    lines = open("/proc/self/status").read().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
"""

ONE_CALL = """
transom.set_num_threads(2)
x = np.random.default_rng(0).random((2, 8, 1024, 1024), dtype=np.float32)
before = peak()
output = eval(sys.argv[1], {**vars(transom.functional), "x": x})
print(peak() - before - output.nbytes)
"""

LONG_WINDOWS = """
def plan_windows_of(length):
    rows = np.empty((1, 2, length), "float32")
    pixels = np.empty((1, length, 16), "float16").swapaxes(1, 2)
    for x in (rows, pixels):
        for family in ("max", "avg"):
            for stride in (1, 2, 5):
                transom.plan(f"{family}_pool1d", x, kernel_size=length - 3, stride=stride)
            for size in (1, 3):
                transom.plan(f"adaptive_{family}_pool1d", x, output_size=size)

plan_windows_of(64)
before = peak()
plan_windows_of(1 << 24)
print(peak() - before)
"""

NEW_LENGTHS = """
x = np.ones((1, 1, 25_024), "float32")
before = peak()
for length in range(24_000, 25_024):
    transom.functional.interpolate(x[..., :length], scale_factor=2.0, mode="linear")
print(peak() - before)
"""

NEW_SHAPES = """
import itertools
from transom import functional as T

calls = [
    lambda x: T.max_pool2d(x, 3, 2, 1, return_indices=True),
    lambda x: T.max_pool3d(x[None], 2),
    lambda x: T.avg_pool1d(x[0], 5, 1),
    lambda x: T.avg_pool2d(x, 3, 1, 1),
    lambda x: T.adaptive_max_pool2d(x, (2, 700)),
    lambda x: T.adaptive_avg_pool2d(x, (3, 500)),
    lambda x: T.interpolate(x, scale_factor=1.5),
    lambda x: T.interpolate(x, scale_factor=1.5, mode="bilinear"),
    lambda x: T.interpolate(x, (3, 900), mode="bicubic", antialias=True),
    lambda x: T.linear(x[0, 0], x[0, 1]),
]
transom.set_num_threads(2)
memory = np.ones(2 * 8 * 4000, "float32")
shapes = itertools.product(range(2000, 4000), range(4, 9))
before = peak()
for call, (width, height) in zip(itertools.cycle(calls), shapes):
    call(memory[: 2 * height * width].reshape(1, 2, height, width))
assert transom.cache_info().misses >= 10_000
print(peak() - before)
"""

NEW_SIZES = """
import random, sys, torch, transom

random.seed(0)
mode, dtype = sys.argv[1], getattr(torch, sys.argv[2])
pixels = torch.randint(256, (3 * 1200 * 1200,), device="cuda").to(dtype)
for _ in range(1000):
    height, width = (random.randint(100, 1200) for _ in range(2))
    image = pixels[: height * width * 3].view(1, height, width, 3).permute(0, 3, 1, 2)
    size = [random.randint(100, 600) for _ in range(2)]
    image = image.contiguous() if sys.argv[4] == "planar" else image
    transom.functional.interpolate(image, size, mode=mode, antialias=sys.argv[3] == "antialias")
torch.cuda.synchronize()
print(transom.cache_info().compiled)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("call", CALLS)
def test_a_cpu_call_allocates_its_output_and_little_more(call, python):
    huge_pages = 4 << 20  # The output's ends may each be rounded up to one.
    assert int(python("-c", PEAK + ONE_CALL, call)) <= SMALL_BYTES + huge_pages


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_planning_takes_no_memory_for_each_tap_of_a_long_window(python):
    assert int(python("-c", PEAK + LONG_WINDOWS)) < 8 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("program", [NEW_LENGTHS, NEW_SHAPES], ids=["lengths", "shapes"])
def test_ever_new_sizes_take_under_100_mb(program, python):
    assert int(python("-c", PEAK + program)) < 100e6


@pytest.mark.cuda
@pytest.mark.parametrize("call", CALLS)
def test_a_cuda_call_allocates_its_output_and_little_more(call):
    x = torch.randn(2, 8, 1024, 1024, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    output = eval(call, {**vars(T), "x": x})
    peak = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    assert peak - before - output.nbytes <= SMALL_BYTES


@pytest.mark.parametrize(
    ("call", "bytes_per_output"),
    [
        (lambda x: T.max_pool2d(x, 3, 2, 1), 1),
        (lambda x: T.max_pool2d(x, 13, 1, 6), 1),
        (lambda x: T.adaptive_max_pool2d(x, 6), 1),
        (lambda x: T.avg_pool2d(x, 2), 0),
        (lambda x: T.interpolate(x, 50, mode="bilinear"), 0),
    ],
)
def test_autograd_saves_offsets_and_never_the_input(call, bytes_per_output, device):
    saved = []

    def keep(tensor):
        saved.append(tensor.untyped_storage().nbytes())
        return tensor

    x = torch.randn(2, 4, 32, 32, device=device, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        output = call(x)
    assert sum(saved) == bytes_per_output * output.numel()


@pytest.mark.cuda
@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "nearest uint8 plain planar",
        "bilinear float32 plain planar",
        "bilinear uint8 antialias interleaved",
        "bicubic float16 antialias planar",
    ],
)
def test_a_thousand_image_sizes_compile_at_most_eight_kernels(arguments, python, tmp_path):
    assert 1 <= int(python("-c", NEW_SIZES, *arguments.split(), TRANSOM_CACHE_DIR=tmp_path)) <= 8
