"""Threads, forks, exits and memory."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import transom
from transom import functional as T

from .common import ONE_PER_FAMILY, assert_equal, with_gradient


def test_many_threads_share_the_library(device):
    def work(worker):
        for round in range(3):
            for call, x, expected in cases:
                assert_equal(with_gradient(call, x), expected)
            assert (T.avg_pool2d(np.full((4, 200, 200), float(worker)), 2) == worker).all()
            if round == worker:
                transom.cache_clear()

    inputs = [call.input(device) for call in ONE_PER_FAMILY]
    cases = [
        (call, x, with_gradient(call, x)) for call, x in zip(ONE_PER_FAMILY, inputs, strict=True)
    ]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))


RELEASES_THE_GIL = """
import sys, threading, numpy, transom

def watch():
    gate.acquire()
    seen.append(inside)

sys.setswitchinterval(1000)  # The other thread now runs only when this one lets go of the GIL.
x = numpy.zeros((16, 512, 512), numpy.float32)
out = transom.functional.avg_pool2d(x, 3, 1, 1)
gate, seen, inside = threading.Semaphore(0), [], True
threading.Thread(target=watch).start()
gate.release()
for _ in range(200):
    if not seen:
        transom.functional.avg_pool2d(x, 3, 1, 1, out=out)
inside = False
print(seen)
"""


def test_a_large_call_releases_the_gil(python):
    assert python("-c", RELEASES_THE_GIL).strip() == "[True]"


FORK_AND_EXIT = """
import os, signal, threading, numpy, torch, transom
from transom import functional as T

def pooled():
    return T.max_pool2d(x, 3).tobytes(), T.max_pool2d(torch.from_numpy(x), 3).numpy().tobytes()

def forever():
    while True:
        T.avg_pool2d(x, 3)

torch.set_num_threads(2)
transom.set_num_threads(2)
x = numpy.random.default_rng(0).random((8, 300, 300))
expected = pooled()
plan = transom.plan("max_pool2d", x, 2)
transom.enable()
threading.Thread(target=forever, daemon=True).start()
for _ in range(5):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(pooled() != expected)
    print(os.waitpid(child, 0)[1])
"""


def test_forks_and_a_clean_exit_while_a_thread_is_inside_a_call(python):
    assert python("-W", "ignore", "-c", FORK_AND_EXIT).split() == ["0"] * 5


FORK_BEFORE_THE_FIRST_CALL = """
import os, signal, torch, transom

torch.set_num_threads(2)
x = torch.rand(8, 300, 300)
expected = torch.nn.functional.max_pool2d(x, 3).numpy().tobytes()
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(transom.functional.max_pool2d(x, 3).numpy().tobytes() != expected)
print(os.waitpid(child, 0)[1])
"""


def test_a_fork_after_pytorch_has_started_its_threads(python):
    assert python("-W", "ignore", "-c", FORK_BEFORE_THE_FIRST_CALL).split() == ["0"]


class Photographs(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, at):
        generator = torch.Generator().manual_seed(at)
        image = torch.randint(256, (3, 300 + at, 400), dtype=torch.uint8, generator=generator)
        batch = transom.preprocess([image], 64, crop=56)
        return torch.nn.functional.max_pool2d(batch, 3), transom.preprocess([image.numpy()], (8, 8))


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
def test_forked_data_loader_workers():
    def load(**options):
        return list(torch.utils.data.DataLoader(Photographs(), batch_size=2, **options))

    with transom.enabled():
        expected = load()
        assert_equal(load(num_workers=2, multiprocessing_context="fork", timeout=120), expected)


DATA_PARALLEL = """
import os, signal, sys, torch, transom
from torch import distributed, nn

def gradients(model, x):
    model.zero_grad()
    model(x).square().mean().backward()
    return [parameter.grad.clone() for parameter in model.parameters()]

child = os.fork()
signal.alarm(240)
transom.enable(linear=True)
rank, device = int(child == 0), sys.argv[2]
torch.set_num_threads(1)
torch.manual_seed(0)
distributed.init_process_group("gloo", init_method=sys.argv[1], rank=rank, world_size=2)
model = nn.Sequential(
    nn.Conv2d(3, 4, 3), nn.MaxPool2d(3, 2), transom.nn.Upsample(9, mode="bilinear"),
    nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 2),
).to(device, torch.float64)
x = torch.randn(4, 3, 16, 16).to(device, torch.float64)
expected = gradients(model, x)
parallel = nn.parallel.DistributedDataParallel(model)
for _ in range(2):
    torch.testing.assert_close(gradients(parallel, x.chunk(2)[rank]), expected)
distributed.barrier()
if child == 0:
    os._exit(0)
print(os.waitpid(child, 0)[1], transom.report().calls["max_pool2d_backward"], flush=True)
distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_distributed_data_parallel(device, python, tmp_path):
    loopback = "lo" if sys.platform == "linux" else None
    store = (tmp_path / "store").as_uri()
    output = python("-c", DATA_PARALLEL, store, device, GLOO_SOCKET_IFNAME=loopback)
    assert output.split()[-2:] == ["0", "3"]


CHANGING_SHAPES = """
import os, sys, torch, transom
from transom import functional as T

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

def calls(first, last):
    for step in range(first, last, 2):
        x = data[: step % 3 + 1, :, : step // 3 % 400 + 3]
        T.max_pool1d(x, 3, 2)
        T.interpolate(x, step // 1200 + 1, mode="linear")

torch.set_num_threads(1)
data = torch.zeros(3, 2, 403, device=sys.argv[1])
calls(100_000, 120_000)
before = resident()
calls(0, 100_000)
print(resident() - before, transom.cache_info().misses)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_memory_is_flat_over_100_000_calls_of_changing_shape(device, python):
    growth, plans_made = map(int, python("-c", CHANGING_SHAPES, device).split())
    assert plans_made > 50_000
    # Compiling one more kernel can take the CUDA compiler tens of megabytes.
    assert growth < (8 if device == "cpu" else 64) << 20


def test_running_out_of_memory_is_an_error_and_nothing_more(device):
    x = torch.ones(1, 1, 2, 2, device=device)
    with pytest.raises(RuntimeError, match=r"(?i)memory|allocate"):
        T.interpolate(x, 2**24 if device == "cpu" else 2**19)
    with pytest.raises(MemoryError):
        T.interpolate(x.cpu().numpy(), 2**24)
    assert_equal(T.interpolate(x, 4), x.new_ones(1, 1, 4, 4))


NO_DRIVER = """
import transom
from transom import _arrays

class OnGpu(_arrays.NumPy):
    def _view(self, *arguments):
        return super()._view(*arguments)._replace(gpu=0)

    def allocate(self, dtype, gpu, *layout):
        return super().allocate(dtype, None, *layout)._replace(gpu=gpu)

x = _arrays.numpy.ones((1, 4), "float32")
print(transom.functional.max_pool1d(x, 2).tolist())
_arrays._ADAPTORS = (OnGpu(),)
try:
    transom.functional.max_pool1d(x, 2)
except RuntimeError as error:
    print(error)
"""


def test_without_a_gpu_the_cpu_works_and_a_cuda_call_says_why_it_cannot(python):
    works, message = python("-c", NO_DRIVER, CUDA_VISIBLE_DEVICES="").split("\n", 1)
    assert works == "[[1.0, 1.0]]"
    assert "driver" in message or "device" in message.lower()
