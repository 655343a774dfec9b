"""On CUDA, new sizes share flexible kernels, and a call that repeats gets one fitted to it."""

import pytest

pytestmark = pytest.mark.cuda

STEP = """
import os, sys, torch, transom
import torch.nn.functional as F
from transom._native import finish_background_work

transom.enable()

def step(height=64, width=96):
    torch.manual_seed(0)
    x = torch.randn(2, 64, height, width, device="cuda", requires_grad=True)
    y = F.interpolate(F.max_pool2d(x, 3, 2, 1), (height, width), mode="bilinear")
    y = F.adaptive_avg_pool2d(y, 5)
    return y, *torch.autograd.grad(y, x, torch.randn_like(y))

def compiled():
    finish_background_work()
    return transom.cache_info().compiled
"""


def test_later_calls_run_other_kernels_and_give_the_same_bits(python, tmp_path):
    program = """
first = step()
flexible = compiled()
later = [step() for _ in range(6)]
assert compiled() > flexible
assert all(all(map(torch.equal, first, results)) for results in [*later, step()])
"""
    python("-c", STEP + program, TRANSOM_CACHE_DIR=tmp_path)


def test_new_sizes_compile_nothing(python, tmp_path):
    program = """
step(101, 103)
before = compiled()
for at in range(200):
    step(101 + at % 20 * 5, 103 + at // 20 * 5)
print(compiled() - before)
"""
    assert int(python("-c", STEP + program, TRANSOM_CACHE_DIR=tmp_path)) <= 1


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "import ctypes; ctypes.CDLL(None).exit(0)",
        "child = os.fork() or os._exit(0); assert os.waitpid(child, 0)[1] == 0; step()",
        """
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = F.avg_pool2d(first[1], 2)
graph.replay()
assert torch.equal(y, F.avg_pool2d(first[1], 2))""",
    ],
    ids=["return", "exit", "fork", "capture"],
)
def test_a_process_goes_on_or_ends_while_it_compiles_in_the_background(ending, python, tmp_path):
    # With the flexible kernels on disk, NVRTC's first work is in the background.
    python("-c", STEP + "step()", TRANSOM_CACHE_DIR=tmp_path)
    program = "first, *_ = [step() for _ in range(5)]\n" + ending
    python("-c", STEP + program, TRANSOM_CACHE_DIR=tmp_path)
