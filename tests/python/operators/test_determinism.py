"""Sums have the same bits on every run, at any thread count, and whatever a row's batch."""

import functools
import itertools

import pytest
import torch

import transom
from transom import functional as T

from .test_families import TYPICAL
from .verify import Verifier, difference, require


@pytest.fixture
def restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    transom.set_num_threads(threads)


def step(problem, tensors):
    """The output and, where transom computes one, the gradient."""
    has_gradient = problem.dtype.is_floating_point and problem.op != "linear"
    x = tensors[0].detach().requires_grad_(has_gradient)
    output = getattr(T, problem.op)(x, *tensors[1:], **problem.kwargs)
    output = output[0] if isinstance(output, tuple) else output
    if not has_gradient:
        return [output]
    return [output, *torch.autograd.grad(output, x, problem.gradient(output.shape).to(x.device))]


def enlarged(problem, device):
    """Inputs with enough work for several threads."""
    tensors = Verifier(problem, device).tensors
    if problem.op == "linear":
        return [tensors[0], *(torch.cat([tensor] * 16) for tensor in tensors[1:])]
    return tensors if tensors[0].numel() > 100_000 else [torch.cat(tensors * 7)]


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("name", TYPICAL)
def test_the_same_bits_on_every_run_and_thread_count(name, device):
    problem = TYPICAL[name]
    tensors = enlarged(problem, device)
    torch.set_num_threads(1)
    first = step(problem, tensors)
    for threads in (1, 2, 3, 7):
        torch.set_num_threads(threads)
        for got, want in zip(step(problem, tensors), first, strict=True):
            require(difference(got, want), f"{problem}: on {threads} threads")


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("name", [name for name, p in TYPICAL.items() if p.dtype == torch.float32])
def test_the_same_bits_from_our_own_threads(name):
    problem = TYPICAL[name]
    tensors = enlarged(problem, "cpu")
    want = step(problem, tensors)[0]
    for threads in (1, 2, 5):
        transom.set_num_threads(threads)
        got = getattr(T, problem.op)(*(tensor.numpy() for tensor in tensors), **problem.kwargs)
        got = got[0] if isinstance(got, tuple) else got
        require(difference(torch.from_numpy(got), want), f"{problem}: on {threads} threads")


# A new process, since threads that start in that mode keep it.
FLUSHING = """
import torch, transom
from transom import functional as T

torch.set_num_threads(1)
x = torch.rand(4, 16, 128, 128) * 1e-39
calls = [
    lambda x: T.max_pool2d(x, 3),
    lambda x: T.avg_pool2d(x, 3, 1),
    lambda x: T.interpolate(x, 100, mode="bilinear"),
]
want = [call(x).numpy().tobytes() for call in calls]
assert torch.set_flush_denormal(True)
for threads in (1, 3):
    torch.set_num_threads(threads)
    transom.set_num_threads(threads)
    assert [call(x).numpy().tobytes() for call in calls] == want
    assert [call(x.numpy()).tobytes() for call in calls] == want
assert not (x * 0.5).numpy().view("int32").any(), "PyTorch's threads must still flush"
"""


def test_flushing_subnormal_numbers_changes_no_bits(python):
    python("-c", FLUSHING)


def with_hazards(tensor):
    """Sums of these give NaN and zero of either sign, by the order of their operands."""
    draws = torch.rand(tensor.shape, generator=torch.manual_seed(0))
    for share, value in ((0.5, -0.0), (0.012, torch.nan), (0.008, torch.inf), (0.004, -torch.inf)):
        tensor = tensor.masked_fill(draws < share, value)
    return tensor


def require_the_same_bytes(plan_for, *tensors):
    for kernel in set(plan_for(None).candidates) - {"general"}:
        results = set()
        for threads, plan in itertools.product((1, 2, 3, 7), plan_for(kernel)._variants()):
            torch.set_num_threads(threads)
            results.add(plan(*tensors).numpy().tobytes())
        assert len(results) == 1, kernel


@pytest.mark.usefixtures("restore_threads")
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("max_pool2d", (3, 1, 1)),
        ("max_pool2d", (3, 1, 1, 1, False, True)),
        ("avg_pool2d", (2, 2)),
        ("avg_pool2d", (3, 1, 1)),
        ("avg_pool2d", ((7, 24), 1)),
        ("adaptive_avg_pool2d", ((5, 3),)),
        ("adaptive_avg_pool2d", ((29, 1),)),
        ("interpolate", ((70, 131), None, "bilinear")),
        ("interpolate", ((13, 40), None, "bicubic", None, None, True)),
    ],
    ids=str,
)
def test_nan_and_zero_keep_their_signs_on_the_cpu(op, arguments, layout, dtype):
    x = with_hazards(torch.randn(1, 41, 31, 102, dtype=dtype)).contiguous(memory_format=layout)
    forward = transom.plan(op, x, *arguments)
    if "max" in op:
        forward = forward._with_offsets()
        output, *saved = forward(x)
    else:
        require_the_same_bytes(lambda kernel: transom.plan(op, x, *arguments, kernel=kernel), x)
        output, saved = forward(x), []
    gradient = torch.empty_like(output).copy_(with_hazards(torch.randn(output.shape)))
    require_the_same_bytes(functools.partial(forward._backward, gradient), gradient, *saved)


@pytest.mark.parametrize("op", ["max_pool2d", "avg_pool2d"])
def test_short_tiles_of_a_large_image_agree_with_a_crop(op):
    x = torch.randint(-9, 10, (1, 640, 640, 16)).float().permute(0, 3, 1, 2)
    whole = getattr(T, op)(x, 101, 1)
    part = getattr(T, op)(x[:, 3:4, 130:330, 130:330].contiguous(), 101, 1)
    torch.testing.assert_close(whole[:, 3:4, 130:230, 130:230], part, rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", ["max-large", "avg-large", "avg-one-plane", "linear-half"])
def test_tuning_keeps_the_bits(name, device):
    problem = TYPICAL[name]
    verifier = Verifier(problem, device)
    tuned = transom.plan(problem.op, *verifier.tensors, **problem.kwargs, tune=True)
    fault = difference(tuned(*verifier.tensors), verifier.plan()(*verifier.tensors))
    require(fault, f"{problem}: {tuned.kernel} [{tuned._describe()}]")


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str
)
@pytest.mark.parametrize(("outputs", "features"), [(512, 3584), (77, 1001), (3, 20)])
def test_a_row_of_linear_does_not_depend_on_its_batch(outputs, features, dtype, device):
    generator = torch.manual_seed(0)
    shapes = (16, features), (outputs, features), (outputs,)
    x, weight, bias = (torch.randn(s, generator=generator).to(device, dtype) for s in shapes)
    among_16 = T.linear(x, weight, bias)
    # With an odd number of features, the later rows are misaligned too.
    for rows in (slice(0, 1), slice(11, 12), slice(3, 5), slice(5, 10), slice(7, 16)):
        where = f"linear {dtype} {outputs}x{features}, rows {rows.start}:{rows.stop}"
        require(difference(T.linear(x[rows], weight, bias), among_16[rows]), where)
