"""How calls reach the Metal back end, and what happens when a shader is bad."""

import re
import warnings

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional as F
from torch.testing import assert_close

import transom
import transom.nn
from integration.common import CALLS, ONE_PER_FAMILY, counted, each, with_gradient
from integration.common import Recorder as Operators
from transom import _native
from transom import functional as T
from transom._bench.check_rows import check_rows
from transom._cli import check
from transom._torch import hand_off, metal

from .stand_in import compile_shader, standing_in

X = CALLS[1].input("cpu")


@pytest.fixture(autouse=True)
def _disabled_afterwards():
    yield
    transom.disable()


class Recorder:
    """A `compile_shader` that counts, and can edit the source first."""

    def __init__(self, edit=lambda source: source):
        self.edit, self.sources, self.launches = edit, [], 0

    def __call__(self, source, **options):
        self.sources.append(source)
        library = compile_shader(self.edit(source), **options)
        run = library.run

        def counted_run(*arguments, **keywords):
            self.launches += 1
            run(*arguments, **keywords)

        library.run = counted_run
        return library


def replacing(old, new, only_with=""):
    def edit(source):
        if only_with not in source:
            return source
        assert old in source
        return source.replace(old, new)

    return edit


@each(CALLS)
def test_functions_and_enable_run_both_passes(call):
    x = call.input("cpu", large=call.is_global_average)
    expected = with_gradient(call.stock, x)
    with standing_in("cpu", recorder := Recorder()):
        assert_close(with_gradient(call, x), expected)
        launches = recorder.launches
        with transom.enabled(), counted() as report:
            assert_close(with_gradient(call.stock, x), expected)
    assert 0 < launches < recorder.launches
    assert not report.handed_off


@each(ONE_PER_FAMILY)
def test_second_derivatives_and_transforms(call):
    def derivatives(library):
        def function(x):
            return call.values(x, library)

        x = call.input("cpu").requires_grad_()
        (gradient,) = torch.autograd.grad(function(x).square().sum(), x, create_graph=True)
        batched = torch.func.vmap(function)(torch.stack([x, -x]).detach())
        return torch.autograd.grad(gradient.square().sum(), x), batched

    expected = derivatives(F)
    with standing_in("cpu"):
        assert_close(derivatives(T), expected)


def test_plans_and_modules_name_metals_kernels():
    with standing_in("cpu"):
        plan = transom.plan("max_pool2d", X, 3, tune=True)
        assert (plan.kernel, plan.candidates) == ("strip", ("strip", "passes"))
        assert "on mps:0: strip" in plan.explain()
        pool = transom.nn.MaxPool2d(3, kernel="passes")
        assert_close(pool(X), F.max_pool2d(X, 3))
        assert pool.last_plan.kernel == "passes"


def test_a_shader_is_compiled_and_tried_once_for_all_sizes():
    with standing_in("cpu", recorder := Recorder()):
        for size in range(20, 30):
            T.max_pool2d(torch.zeros(1, 2, size, size), 3)
    assert (len(recorder.sources), recorder.launches) == (1, 11)


def test_linear_is_one_launch_and_a_rows_bits_do_not_depend_on_its_batch():
    x, weight, bias = torch.randn(16, 300), torch.randn(40, 300), torch.randn(40)
    with standing_in("cpu", recorder := Recorder()):
        rows = T.linear(x, weight, bias)
        launches = recorder.launches
        assert torch.equal(T.linear(x, weight, bias), rows)
        assert recorder.launches == launches + 1
        assert torch.equal(T.linear(x[:3], weight, bias), rows[:3])
        unmerged = x.view(4, 4, 300).transpose(0, 1)
        assert torch.equal(T.linear(unmerged, weight, bias), rows.view(4, 4, 40).transpose(0, 1))


def test_out_may_share_a_storage_but_not_overlap():
    whole = torch.randn(2, 3, 8, 8)
    expected = F.max_pool2d(whole[0], 1)
    with standing_in("cpu"):
        assert_close(T.max_pool2d(whole[0], 1, out=whole[1]), expected)
        with pytest.raises(transom.ArgumentError, match="overlap"):
            T.max_pool2d(whole[0], 1, out=whole.view(6, 8, 8)[2:5])


def test_tables_are_bounded(monkeypatch):
    monkeypatch.setattr(metal, "_MOST_TABLE_BYTES", 100_000)
    with standing_in("cpu"):
        for size in (*range(1000, 1020), 20_000):
            T.interpolate(X[0], size)
            assert sum(each.table_bytes for each in metal._jobs.values()) <= 100_000


def test_what_metal_cannot_hold_is_refused_with_its_cause():
    with standing_in("cpu"):
        with pytest.raises(transom.ArgumentError, match=re.escape("2^30")):
            T.avg_pool2d(X[:1, :1, :1, :1].expand(1, 1, 1 << 15, 1 << 15), 2)
        with pytest.raises(transom.ArgumentError, match="got mps"):
            transom.preprocess(X.byte(), 4)


STORE = "result[offset_of(numbers.result, site)] ="
BAD_SHADERS = {
    "does not compile": (replacing("inline Site site_of", "inline Sight site_of"), "Sight"),
    "is wrong": (replacing("max(earlier.key, later.key)", "earlier.key", "kHop ="), "wrong result"),
    "writes outside": (replacing(STORE, f"result[-1] = {STORE}"), "wrote outside"),
    "writes nothing": (replacing("number >= numbers.sites", "true"), "wrong result"),
    "has a bad gradient": (replacing("total.sum);", "-total.sum);", "kGathers"), "'route'"),
}


@pytest.mark.parametrize("way", ["function", "enabled"])
@pytest.mark.parametrize("name", BAD_SHADERS)
def test_pytorch_takes_over_from_a_bad_shader_with_one_warning(name, way, monkeypatch):
    monkeypatch.delenv("TRANSOM_STRICT")
    edit, cause = BAD_SHADERS[name]
    expected = with_gradient(CALLS[1].stock, X)
    if way == "enabled":
        transom.enable()
    call = CALLS[1].stock if way == "enabled" else CALLS[1]
    with standing_in("cpu", Recorder(edit)), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            with counted() as report:
                assert_close(with_gradient(call, X), expected)
                assert_close(call(X), expected[0])
    assert [cause in str(each.message) for each in caught] == [True]
    assert (report.calls, list(report.handed_off)) == ({}, ["max_pool2d: Metal is unavailable"])


def test_a_bad_shader_is_an_error_in_strict_mode_and_for_a_plan():
    with standing_in("cpu", Recorder(BAD_SHADERS["is wrong"][0])):
        with pytest.raises(RuntimeError, match="'strip' cannot be used"):
            transom.plan("max_pool2d", X, 2)(X)
        with (
            pytest.warns(RuntimeWarning, match="leaves mps:0 to PyTorch"),
            pytest.raises(transom.ArgumentError, match="TRANSOM_STRICT"),
        ):
            T.max_pool2d(X, 2)


@pytest.mark.parametrize("setting", ["", "0", "1"])
def test_mps_tensors_are_ours_only_when_asked(setting, monkeypatch):
    monkeypatch.setenv("TRANSOM_METAL", setting)
    monkeypatch.delenv("TRANSOM_STRICT")
    with FakeTensorMode():
        x = torch.empty(2, 3, 8, 8, device="mps")
        with Operators() as seen, counted() as report:
            y = T.avg_pool2d(x, 2)
    assert (y.device.type, y.shape) == ("mps", (2, 3, 4, 4))
    is_ours = setting == "1"
    assert (hand_off.missing_kernel("avg_pool2d", (x,)) is None) == is_ours
    assert list(seen.calls) == [torch.ops.transom.avg_pool2d.default] * is_ours
    assert list(report.handed_off) == ["avg_pool2d: no kernel for device mps"] * (not is_ours)
    assert _native.metal_device() == "mps" * is_ours


def test_the_registered_operators_have_a_kernel_for_mps():
    torch.func.vmap(lambda x: T.avg_pool2d(x, 2))(X)  # Registers them.
    assert torch.ops.transom.max_pool2d_backward.default.has_kernel_for_dispatch_key("MPS")


def test_check_passes_and_names_a_bad_shader(capsys):
    rows = check_rows()[::17]
    with standing_in("cpu"):
        assert check.report(rows, "cpu") == 0
    with standing_in("cpu", Recorder(replacing("fma(value, number, sum)", "sum", "kTaps ="))):
        assert check.report([row for row in rows if row.op == "interpolate"], "cpu") == 1
    assert "'stencil' cannot be used" in capsys.readouterr().out
