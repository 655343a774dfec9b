"""Models that call transom export to ONNX as standard operators, and match in ONNX Runtime."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import transom
from transom import functional as T
from transom import nn

from .common import BEYOND_PYTORCH, CALLS, Call, each

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

OTHERS = [
    *BEYOND_PYTORCH[:2],
    Call("max_pool1d", 1, {"kernel_size": 2, "stride": 3, "dilation": 3, "padding": [(3, 1)]}),
    Call(
        "avg_pool3d",
        3,
        {"kernel_size": 3, "stride": 2, "padding": "same", "count_include_pad": False},
    ),
    Call("avg_pool2d", 2, {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    Call("adaptive_max_pool2d", 2, {"output_size": (3, None)}),
    Call("interpolate", 2, {"scale_factor": (0.5, 2), "mode": "bicubic", "antialias": True}),
    Call("interpolate", 2, {"scale_factor": 1.7, "mode": "bicubic", "align_corners": True}),
    Call("adaptive_max_pool2d", 2, {"output_size": 1}),
]


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def assert_matches(model, *inputs, **options):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    proto = torch.onnx.export(model.eval(), inputs, verbose=False, **options).model_proto
    assert {node.domain for node in proto.graph.node} == {""}
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    feed = {each.name: x.numpy() for each, x in zip(session.get_inputs(), inputs, strict=True)}
    expected = model(*inputs)
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    torch.testing.assert_close(
        [torch.from_numpy(each) for each in session.run(None, feed)], expected
    )


@each([each for at, each in enumerate(CALLS) if at not in (9, 21)] + OTHERS)
def test_each_operator(call):
    assert_matches(Model(call), call.input("cpu"))


def test_modules_and_fused_operators():
    layers = (
        nn.MaxPool2d(3, 2, "same"),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Linear(10, 4),
    )
    model = Model(torch.nn.Sequential(*layers))
    model.forward = lambda x, target: (
        T.interpolate_cross_entropy(model.function(x), target),
        T.interpolate_argmax(x, 12, dtype="int32"),
        T.avg_pool2d(x, 2, channel_axis=-1),
    )
    assert_matches(model, torch.randn(1, 2, 8, 9), torch.randint(2, (1, 11, 12)))


@pytest.mark.parametrize(
    ("call", "dtype", "form"),
    [
        (BEYOND_PYTORCH[2], torch.float32, "mode 'lanczos'"),
        (CALLS[9], torch.float32, "indices of adaptive"),
        (CALLS[21], torch.float32, "no whole size"),
        (CALLS[18], torch.uint8, "rounding of torch.uint8"),
        (
            Call("max_pool1d", 1, {"kernel_size": 2, "padding": "same", "return_indices": True}),
            torch.float32,
            "indices",
        ),
    ],
)
def test_a_form_that_onnx_lacks_is_named(call, dtype, form):
    pytest.importorskip("onnxscript")
    with pytest.raises(Exception, match=f"ONNX has no operator for .*{form}"):
        torch.onnx.export(Model(call).eval(), (call.input("cpu", dtype),), verbose=False)


@pytest.mark.parametrize("rows", [3, 40])
def test_flops_are_counted_as_for_pytorchs_linear(rows):
    def flops(module):
        with FlopCounterMode(display=False) as counter:
            module(torch.ones(rows, 8, requires_grad=True)).sum().backward()
        return counter.get_total_flops()

    assert flops(transom.nn.Linear(8, 5)) == flops(torch.nn.Linear(8, 5)) == 3 * 2 * rows * 8 * 5
