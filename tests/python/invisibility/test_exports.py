"""The graphs that exporters and tracers record."""

import io

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F

import transom
from integration.common import CALLS

from .outcomes import outcome


class Model(torch.nn.Module):
    def __init__(self, calls, device):
        super().__init__()
        self.calls = [(getattr(F, call.name), call.rank - 1, call.kwargs) for call in calls]
        self.weight = torch.nn.Parameter(torch.ones(4, 3, device=device))

    def forward(self, *inputs):
        pooled = F.adaptive_avg_pool2d(inputs[1], 1).flatten(1)
        results = [function(inputs[at], **kwargs) for function, at, kwargs in self.calls]
        return F.linear(pooled, self.weight), results


def inputs_on(device):
    return tuple(torch.ones(2, 3, *sides, device=device) for sides in [(9,), (8, 9), (7, 8, 9)])


def code_of(module):
    return [line for line in module.code.splitlines() if line.strip()]


def exported(device):
    graphs = {}
    for strict in False, True:
        torch.compiler.reset()
        program = torch.export.export(Model(CALLS, device), inputs_on(device), strict=strict)
        graphs[strict] = code_of(program.graph_module)
    graphs["kept"] = code_of(program.run_decompositions({}).graph_module)
    graphs["core"] = code_of(program.run_decompositions().graph_module)
    return graphs


def traced(device):
    model, graphs = Model(CALLS, device), {}
    for context in torch.enable_grad, torch.inference_mode:
        for pre_dispatch in False, True:
            with context():
                graph = make_fx(model, pre_dispatch=pre_dispatch)(*inputs_on(device))
            graphs[context.__name__, pre_dispatch] = code_of(graph)
    return graphs


def scripted(device):
    graph = torch.jit.trace(Model(CALLS[:2], device), inputs_on(device)).graph
    module = torch.jit.script(torch.nn.MaxPool2d(2))
    return {"trace": [node.kind() for node in graph.nodes()], "script": module.code}


def as_onnx(device):
    calls = [CALLS[at] for at in (0, 1, 3, 5, 16, 18)]
    program = torch.onnx.export(
        Model(calls, device).eval(), inputs_on(device), dynamo=True, verbose=False
    )
    return {"nodes": [(n.op_type, str(n.attribute)) for n in program.model_proto.graph.node]}


def as_onnx_by_tracing(device):
    file = io.BytesIO()
    torch.onnx.export(Model(CALLS[:2], device).eval(), inputs_on(device), file, dynamo=False)
    return {"file": file.getvalue()}


@pytest.mark.parametrize("program", [exported, traced, scripted, as_onnx, as_onnx_by_tracing])
def test_a_graph_is_pytorchs(program, device, stock):
    if program in (scripted, as_onnx_by_tracing) and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no TorchScript")
    if program in (as_onnx, as_onnx_by_tracing):
        pytest.importorskip("onnxscript")
    expected = stock(outcome, program, device)
    assert "error" not in expected
    with transom.enabled(linear=True):
        assert outcome(program, device) == expected
