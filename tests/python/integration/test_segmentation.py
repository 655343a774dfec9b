"""The fused operators with the rest of PyTorch, and their discovery by `torch.compile`."""

import io
import pickle
from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import transom
from transom._torch.graphs import is_under_autocast
from transom.functional import interpolate_argmax, interpolate_cross_entropy
from transom.nn import InterpolateCrossEntropyLoss

from .common import assert_equal, capturing, deterministic

LOSS, ARGMAX = "interpolate_cross_entropy", "interpolate_argmax"


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch.compiler.reset()


def drawn(device, side=5, dtype=torch.float32):
    torch.manual_seed(0)
    x = torch.randn(2, 3, side, side + 1, device=device, dtype=dtype, requires_grad=True)
    return x, torch.randint(3, (2, 2 * side, 2 * side + 2), device=device)


def resized(x, target, **options):
    return F.interpolate(x, target.shape[1:], **{"mode": "bilinear", **options})


def two_steps(x, target):
    return F.cross_entropy(resized(x, target), target)


def step(function, x, target):
    result = function(x, target)
    first = result[0] if isinstance(result, tuple) else result
    return result, first.requires_grad and torch.autograd.grad(first.sum(), x)[0]


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.loss = InterpolateCrossEntropyLoss(torch.tensor([1.0, 2, 3]), label_smoothing=0.1)

    def forward(self, x, target):
        return self.loss(x, target), interpolate_argmax(x, target.shape[1:], dtype=torch.uint8)


def test_the_module(device):
    x, target = drawn(device)
    options = {"ignore_index": 1, "reduction": "sum", "label_smoothing": 0.2}
    twin = torch.nn.CrossEntropyLoss(torch.rand(3), **options).to(device)
    module = InterpolateCrossEntropyLoss(
        torch.ones(3), mode="bicubic", align_corners=True, **options
    )
    module.load_state_dict(twin.state_dict())
    module = pickle.loads(pickle.dumps(module)).to(device)
    assert_close(
        module(x, target), twin(resized(x, target, mode="bicubic", align_corners=True), target)
    )
    assert module.half()(x.half(), target).dtype == torch.float32
    with pytest.raises(transom.ArgumentError, match="reduction"):
        InterpolateCrossEntropyLoss(reduction="average")


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_derivatives(reduction, device):
    x, target = drawn(device, 2, torch.float64)

    def loss(x):
        return interpolate_cross_entropy(x, target, reduction=reduction, label_smoothing=0.1)

    assert torch.autograd.gradcheck(loss, x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(loss, x, fast_mode=True)


def test_transforms(device):
    x, target = drawn(device)
    per_item = [
        torch.vmap(torch.func.grad(each))(x[:, None], target[:, None])
        for each in (interpolate_cross_entropy, two_steps)
    ]
    assert_close(*per_item)
    assert_equal(torch.vmap(interpolate_argmax, (0, None))(x[None], 7)[0], interpolate_argmax(x, 7))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x.cos())
        losses = interpolate_cross_entropy(dual, target), two_steps(dual, target)
        assert_close(*(forward_ad.unpack_dual(each).tangent for each in losses))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_in_deterministic_mode(reentrant, device):
    x, target = drawn(device)
    with deterministic():
        checkpoint(interpolate_cross_entropy, x, target, use_reentrant=reentrant).backward()
    assert_equal(x.grad, step(interpolate_cross_entropy, x, target)[1])


def test_autocast(device):
    x, target = drawn(device, dtype=torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        result = step(interpolate_cross_entropy, x, target)
    assert_close(result, step(lambda x, target: two_steps(x.float(), target), x, target))


def test_a_changed_target_is_noticed(device):
    x, target = drawn(device)
    loss = interpolate_cross_entropy(x, target)
    target.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_registered_operators(device):
    x, target = drawn(device)
    x = x.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    for reduction in ("none", "mean"):
        values = (x, target, None, "bilinear", None, -100, reduction, 0.1)
        torch.library.opcheck(transom._torch.schema.registered_op(LOSS), values)
    values = (x.detach(), None, [1.5, 2.0], "bicubic", True, "int32")
    torch.library.opcheck(transom._torch.schema.registered_op(ARGMAX), values)


def test_one_compiled_graph_serves_all_sizes(device):
    head = Head().to(device)
    compiled = torch.compile(head, backend="aot_eager", fullgraph=True, dynamic=True)
    for stance, side in ("default", 5), ("fail_on_recompile", 9):
        with torch.compiler.set_stance(stance):
            assert_equal(step(compiled, *drawn(device, side)), step(head, *drawn(device, side)))


def test_export_and_symbolic_tracing(device):
    head, (x, target) = Head().to(device), drawn(device)
    file = io.BytesIO()
    torch.export.save(torch.export.export(head, (x.detach(), target)), file)
    file.seek(0)
    for module in torch.export.load(file).module(), torch.fx.symbolic_trace(head):
        assert_equal(step(module, x, target), step(head, x, target))
    assert_equal(torch.fx.symbolic_trace(head)(x.double(), target), head(x.double(), target))


@pytest.mark.cuda
def test_a_cuda_graph():
    head, (x, target) = Head().cuda(), drawn("cuda")
    graph = torch.cuda.CUDAGraph()
    with capturing(graph):
        captured = step(head, x, target)
    x.detach().normal_()
    graph.replay()
    assert_equal(captured, step(head, x.detach().requires_grad_(), target))


def changes_the_source(x, target):
    source = x * 2
    logits = resized(source, target)
    source.zero_()
    return F.cross_entropy(logits, target)


def shares_the_logits(x, target):
    logits = resized(x, target)
    return F.cross_entropy(logits, target), logits.argmax(1)


def like_segformer(x, target):
    logits = F.interpolate(x, size=target.shape[-2:], mode="bilinear", align_corners=False)
    return torch.nn.CrossEntropyLoss(ignore_index=2)(logits, target), x


def by_a_factor(factor, **options):
    def loss(x, target):
        logits = F.interpolate(x, scale_factor=factor, mode="bicubic").float()
        return F.cross_entropy(logits, target, x.new_tensor([1, 2, 3]), **options)

    return loss


PATTERNS = {
    "SegFormer": (LOSS, like_segformer),
    "options": (LOSS, by_a_factor(2, reduction="none", label_smoothing=0.1)),
    "changed source": (LOSS, changes_the_source),
    "argmax": (ARGMAX, lambda x, t: resized(x, t).argmax(1)),
    "keepdim": (
        ARGMAX,
        lambda x, t: torch.argmax(F.interpolate(x, None, 1.7), dim=-3, keepdim=True),
    ),
}
NEAR_MISSES = {
    "two readers": shares_the_logits,
    "another step": lambda x, t: F.cross_entropy(resized(x, t) * 2, t),
    "antialias": lambda x, t: F.cross_entropy(resized(x, t, antialias=True), t),
    "area": lambda x, t: F.cross_entropy(resized(x, t, mode="area"), t),
    "16 bits": lambda x, t: F.cross_entropy(resized(x.bfloat16(), t).float(), t),
    "a factor that sets the step": by_a_factor(2.1),
    "probabilities": lambda x, t: F.cross_entropy(resized(x, t), F.one_hot(t, 3).movedim(3, 1) / 1),
    "logits as the target": lambda x, t: F.cross_entropy(x.cos(), F.interpolate(x, x.shape[2:])),
    "legacy reduction": lambda x, t: F.cross_entropy(resized(x, t), t, reduce=False),
    "another axis": lambda x, t: resized(x, t).argmax(2),
    "no axis": lambda x, t: resized(x, t).argmax(),
}


def rewritten(function):
    """Compiles with the rewrite that `enable()` gives Inductor, but none of Inductor's own work."""

    def backend(module, inputs):
        torch._inductor.config.pre_grad_custom_pass(module.graph)
        module.graph.lint()
        module.recompile()
        return torch._dynamo.lookup_backend("aot_eager")(module, inputs)

    return torch.compile(function, backend=backend, fullgraph=True)


def fused_calls(compiled, x, target, expected):
    with transom.enabled():
        step(compiled, x, target)
        before = transom.report().calls
        assert_close(step(compiled, x, target), expected)
    after = transom.report().calls
    return {name for name in (LOSS, ARGMAX) if after.get(name) != before.get(name)}


@pytest.mark.parametrize(("name", "function"), PATTERNS.values(), ids=PATTERNS)
def test_the_pattern_is_found(name, function, device):
    compiled = rewritten(function)
    for x, target in drawn(device), drawn(device, 8):  # The second makes the sizes symbolic.
        assert fused_calls(compiled, x, target, step(function, x, target)) == {name}


@pytest.mark.filterwarnings("ignore:size_average and reduce")
@pytest.mark.parametrize("function", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_is_left_alone(function):
    x, target = drawn("cpu")
    with transom.enabled():
        expected = step(function, x, target)
    assert fused_calls(rewritten(function), x, target, expected) == set()


def test_a_teachers_argmax_as_the_target(device):
    def function(x, target):
        return F.cross_entropy(resized(x, target), resized(x.detach().cos(), target).argmax(1))

    x, target = drawn(device)
    assert fused_calls(rewritten(function), x, target, step(function, x, target)) == {LOSS, ARGMAX}


@pytest.mark.parametrize("fitting_calls", [0, 2])
def test_a_target_of_another_size_is_still_an_error(fitting_calls):
    compiled = rewritten(by_a_factor(2))
    with transom.enabled():
        for side in range(fitting_calls):
            compiled(*drawn("cpu", 5 + side))
        with pytest.raises(RuntimeError):
            compiled(drawn("cpu", 9)[0], drawn("cpu", 8)[1])


@pytest.mark.parametrize(
    "function",
    [two_steps, interpolate_cross_entropy, lambda x, _: transom.functional.max_pool2d(x, 3)],
)
def test_forward_mode_inside_a_compiled_graph(function):
    def tangent(x, target):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x * 2), target)).tangent

    x, target = drawn("cpu")
    with transom.enabled():
        assert_close(rewritten(tangent)(x.detach(), target), tangent(x.detach(), target))


def test_batched_gradients(device):
    x, target = drawn(device)
    scales = torch.arange(3.0, device=device)
    losses = interpolate_cross_entropy(x, target), two_steps(x, target)
    assert_close(*(torch.autograd.grad(each, x, scales, is_grads_batched=True) for each in losses))


def test_inductor_fuses_an_unchanged_function(device):
    def function(x, target):
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            return like_segformer(x, target)[0], resized(x, target).argmax(1)

    x, target = drawn(device, dtype=torch.bfloat16 if device == "cuda" else torch.float32)
    expected = step(function, x, target)
    assert fused_calls(torch.compile(function, fullgraph=True), x, target, expected) == {
        LOSS,
        ARGMAX,
    }


@pytest.mark.cuda
@pytest.mark.parametrize("around", [False, True])
@pytest.mark.parametrize("inside", [False, True, None])
def test_autocast_decides_whether_short_logits_fuse(around, inside):
    def function(x, target):
        with nullcontext() if inside is None else torch.autocast("cuda", torch.bfloat16, inside):
            return F.cross_entropy(resized(x, target).float(), target)

    x, target = drawn("cuda", dtype=torch.bfloat16)
    with torch.autocast("cuda", torch.bfloat16, around), transom.enabled():
        found = fused_calls(rewritten(function), x, target, step(function, x, target))
    assert found == ({LOSS} if (around if inside is None else inside) else set())


@pytest.mark.parametrize("around", [False, True])
def test_autocast_is_followed_through_a_graph(around):
    def function(x):
        with torch.autocast("cpu"):
            with torch.autocast("cpu", enabled=False):
                x = x.sin()
            x = x.sin()
        return x.sin()

    def backend(module, _):
        sines = module.graph.find_nodes(op="call_method", target="sin")
        assert [is_under_autocast(each, "cpu") for each in sines] == [False, True, around]
        return module

    with torch.autocast("cpu", enabled=around):
        torch.compile(function, backend=backend, fullgraph=True)(torch.ones(1))


def test_hugging_faces_segformer(device):
    transformers = pytest.importorskip("transformers")
    config = transformers.SegformerConfig(
        num_labels=3, num_encoder_blocks=1, depths=[1], hidden_sizes=[8], decoder_hidden_size=8,
        sr_ratios=[1], patch_sizes=[7], strides=[4], num_attention_heads=[1], mlp_ratios=[1],
    )  # fmt: skip
    model = transformers.SegformerForSemanticSegmentation(config).to(device).eval()

    def function(x, target):
        return model(x, target).loss

    x, target = drawn(device, 16)
    assert fused_calls(rewritten(function), x, target, step(function, x, target)) == {LOSS}
