"""Calls keep their order with the caller's work in contexts other than the GPU's primary one."""

import pytest
import torch

pytestmark = [pytest.mark.cuda, pytest.mark.slow]

IN_ANOTHER_CONTEXT = """
import ctypes, sys, threading, torch, transom
from transom import functional as T

kind, which_stream = sys.argv[1:]
driver = ctypes.CDLL("libcuda.so.1")

def made_by(function, *arguments):
    handle = ctypes.c_void_p()
    assert function(ctypes.byref(handle), *arguments) == 0
    return handle

def check(what, results):
    for step, result in enumerate(results):
        assert (result.cpu() == step).all(), what

def check_order(what, call):
    call()  # Compiling would hide a race.
    results = []
    for step in range(4):
        torch.cuda._sleep(10**7)
        x.fill_(step)
        results.append(call().clone())
    check(what, results)

x = torch.zeros(1, 3, 64, 64, dtype=torch.uint8, device="cuda")
T.max_pool2d(x, 2)
torch.cuda.synchronize()

if kind == "green":
    green = torch.cuda.green_contexts.GreenContext.create(num_sms=32, device_id=0)
    green.set_context()
else:
    made_by(driver.cuCtxCreate_v2, 0, 0)
context = made_by(driver.cuCtxGetCurrent)
stream = torch.cuda.current_stream()
if which_stream == "own":
    stream = torch.cuda.ExternalStream(made_by(driver.cuStreamCreate, 1).value)

with torch.cuda.stream(stream):
    check_order("loaded before", lambda: T.max_pool2d(x, 2))
    check_order("loaded here", lambda: T.max_pool2d(x, 3))
    check_order("upload", lambda: transom.preprocess(x, 8, dtype="uint8"))
    check_order("tuned", lambda: transom.plan("interpolate", x, 9, tune=True)(x))
    if which_stream == "own":
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        captured = transom.preprocess(T.max_pool2d(x, 2), 8, dtype="uint8")
        graph.capture_end()
        check_order("captured", lambda: (graph.replay(), captured)[1])
assert made_by(driver.cuCtxGetCurrent).value == context.value
assert driver.cuCtxSynchronize() == 0

if kind == "green":
    green.pop_context()
else:
    made_by(driver.cuCtxPopCurrent_v2)
check_order("back in the primary context", lambda: T.max_pool2d(x, 3))

out = T.max_pool2d(x, 2)
x.zero_()
without_a_context = threading.Thread(target=lambda: T.max_pool2d(x, 2, out=out))
without_a_context.start()
without_a_context.join()
check("another thread", [out])
print("in order")
"""


@pytest.mark.parametrize("stream", ["default", "own"])
@pytest.mark.parametrize("kind", ["green", "created"])
def test_calls_follow_the_current_context(kind, stream, python, tmp_path):
    if kind == "green" and not torch.cuda.green_contexts.SUPPORTED:
        pytest.skip("this PyTorch has no green contexts")
    output = python("-c", IN_ANOTHER_CONTEXT, kind, stream, TRANSOM_CACHE_DIR=tmp_path)
    assert output == "in order\n"
