"""torch.compile and torch.export."""

import importlib.metadata
import io

import pytest
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor import config as inductor_config
from torch.nn import functional as F

import transom
from transom import functional as T
from transom import nn
from transom._torch.build_id import build_id

from .common import (
    BEYOND_PYTORCH,
    CALLS,
    ONE_PER_FAMILY,
    assert_equal,
    counted,
    deterministic,
    each,
    upstream,
    with_gradient,
)


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch.compiler.reset()


@each([*ONE_PER_FAMILY, *BEYOND_PYTORCH[:2], CALLS[3], CALLS[9], CALLS[16]])
def test_one_graph_serves_all_sizes(call, device):
    function, kwargs = getattr(T, call.name), call.kwargs
    compiled = torch.compile(
        lambda x: function(x, **kwargs), backend="aot_eager", fullgraph=True, dynamic=True
    )
    for stance, sides in ("default", (19, 20, 21)), ("fail_on_recompile", (24, 29, 22)):
        x = torch.randn(2, 3, *sides[: call.rank], device=device)
        with torch.compiler.set_stance(stance):
            assert_equal(with_gradient(compiled, x), with_gradient(call, x))


def test_a_size_that_depends_on_the_data(device):
    def function(x, keep):
        return T.adaptive_avg_pool2d(T.max_pool2d(x[keep], 3, 2), 2)

    x = torch.randn(4, 3, 9, 9, device=device)
    keep = torch.tensor([True, False, True, True], device=device)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
        assert_equal(compiled(x, keep), function(x, keep))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.narrow, self.wide = nn.MaxPool2d(2, tune=True), nn.MaxPool2d(5, 2, "same")
        self.pool, self.head = nn.AdaptiveAvgPool2d(2), nn.Linear(12, 4)

    def forward(self, x):
        resized = T.interpolate(self.narrow(x.sin()), x.shape[-2:], mode="bilinear")
        return self.head(self.pool(self.wide(resized * x)).flatten(1))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.slow
def test_inductor_with_differently_configured_modules(dynamic, device):
    model = Model().to(device)
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic)
    for shape in [(2, 3, 12, 14), (4, 3, 17, 11)][: 1 + dynamic]:
        x = torch.randn(shape, device=device).contiguous(memory_format=torch.channels_last)
        with counted() as report:
            ours = with_gradient(compiled, x)
        torch.testing.assert_close(ours, with_gradient(model, x))
        assert report.calls["max_pool2d"] == report.calls["max_pool2d_backward"] == 2


def test_out_plans_and_autocast_are_traced(device):
    def function(x, out):
        T.avg_pool2d(x, 2, out=out)
        with torch.autocast(device, torch.bfloat16):
            return T.linear(plan(x), weight), T.linear(x, x[0])

    x, weight = torch.randn(3, 8, 8, device=device), torch.randn(5, 2, device=device)
    plan = transom.plan("max_pool2d", x, 4)
    outs = x.new_zeros(2, 3, 4, 4)
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    assert_equal(compiled(x, outs[0]), function(x, outs[1]))
    assert_equal(outs[0], outs[1])


def test_the_first_call_of_a_process_may_be_compiled(python):
    script = """
from transom.functional import max_pool1d
import torch
pool = torch.compile(lambda x: max_pool1d(x, 2), backend="eager", fullgraph=True)
print(pool(torch.arange(4.0)[None]).tolist())
"""
    assert python("-c", script).strip() == "[[1.0, 3.0]]"


@pytest.mark.parametrize("strict", [False, True])
def test_export_saves_loads_and_stays_differentiable(strict, device):
    model = Model().to(device)
    sides = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    example = torch.randn(2, 3, 12, 14, device=device)
    program = torch.export.export(model, (example,), dynamic_shapes=(sides,), strict=strict)
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    x = torch.randn(2, 3, 21, 16, device=device)
    assert_equal(with_gradient(torch.export.load(file).module(), x), with_gradient(model, x))


def test_compiled_autograd_traces_an_eager_graph():
    model, x = Model(), torch.randn(2, 3, 12, 14)
    expected = with_gradient(model, x)[1]
    output = model(x.requires_grad_())
    with compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True)):
        output.backward(upstream(output))
    assert_equal(x.grad, expected)


REWRITTEN_CHANNELS = {"cpu": 8, "cuda": 128}  # Smaller calls are left to Inductor.


def unchanged(x):
    overlapping = F.max_pool2d(x, 3, stride=1, padding=1)
    return F.interpolate(F.avg_pool2d(overlapping, 3, 2), x.shape[-2:], mode="bilinear")


def test_enable_reaches_inductor_where_it_wins_and_chains_other_passes(device):
    def earlier(graph):
        seen.append(graph)

    seen = []
    x = torch.randn(2, REWRITTEN_CHANNELS[device], 128, 128, device=device)
    with inductor_config.patch(pre_grad_custom_pass=earlier):
        with transom.enabled(), deterministic(), counted() as report:
            ours = with_gradient(torch.compile(unchanged, fullgraph=True), x)
        assert inductor_config.pre_grad_custom_pass is earlier
    assert seen
    assert {"max_pool2d", "interpolate", "interpolate_backward"} <= set(report.calls)
    assert "avg_pool2d" not in report.calls
    torch.testing.assert_close(ours, with_gradient(unchanged, x))


def test_the_rewrite_follows_autocast_and_symbolic_sizes(device):
    def rewriting(module, _):
        inductor_config.pre_grad_custom_pass(module.graph)
        module.recompile()
        assert module.code.count("torch.ops.transom") == 2
        return module

    x = torch.randn(2, REWRITTEN_CHANNELS[device], 128, 120, device=device, dtype=torch.bfloat16)
    compiled = torch.compile(unchanged, backend=rewriting, fullgraph=True, dynamic=True)
    # PyTorch's compiler, unlike its eager mode, does not widen a plain resize under CUDA autocast.
    with torch.autocast(device, torch.bfloat16):
        dtype = torch.compile(unchanged, backend="aot_eager")(x).dtype
    with transom.enabled():
        with torch.autocast(device, torch.bfloat16):
            ours = with_gradient(compiled, x)
        assert ours[0].dtype == dtype
        assert_equal(ours, with_gradient(unchanged, x))


def test_a_graph_break_under_enable_does_not_compile_our_kernels():
    @torch.compiler.disable(recursive=False)
    def opaque(x):
        return torch.max_pool2d(x, 2)

    counter = CompileCounterWithBackend("eager")
    with transom.enabled(), counted() as report:
        torch.compile(lambda x: opaque(x), backend=counter)(torch.zeros(1, 4, 4))
    assert (report.calls, counter.frame_count) == ({"max_pool2d": 1}, 0)


@pytest.mark.parametrize("pool", [lambda x: F.max_pool2d(x, 3, 2), torch.nn.AdaptiveAvgPool2d(1)])
def test_compiled_autograd_traces_the_nodes_of_enable(pool):
    x = CALLS[1].input("cpu", channels_last=True, large=True)
    expected = with_gradient(pool, x)[1]
    with transom.enabled():
        output = pool(x.requires_grad_())
    assert isinstance(output.grad_fn, torch.autograd.function.BackwardCFunction)
    with compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True)):
        output.backward(upstream(output))
    torch.testing.assert_close(x.grad, expected)


def test_a_compiled_call_of_backward_does_not_compile_our_nodes():
    x = CALLS[1].input("cpu", large=True).requires_grad_()
    with transom.enabled(linear=True):
        pooled = F.adaptive_avg_pool2d(F.max_pool2d(x, 3, 1, 1), 1).flatten(1)
        loss = F.linear(pooled, pooled).sin().sum()
    counter = CompileCounterWithBackend("eager")
    torch.compile(lambda: torch.autograd.grad(loss, x, create_graph=True), backend=counter)()
    assert counter.frame_count == 0


def key_under_enable():
    with transom.enabled():
        return inductor_config.pre_grad_custom_pass.uuid()


def key_of_a_traced_function():
    torch.compiler.reset()
    torch.compile(lambda x: T.max_pool1d(x, 2), backend="eager")(torch.ones(1, 4))
    return repr(inductor_config.save_config_portable())


@pytest.mark.parametrize("key", [key_under_enable, key_of_a_traced_function])
def test_inductors_cache_key_holds_the_version(key, monkeypatch, request):
    request.addfinalizer(build_id.cache_clear)
    before = key()
    assert key() == before
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "99")
    build_id.cache_clear()
    assert key() != before
