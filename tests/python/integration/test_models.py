"""Public models, unchanged, under enable()."""

import pytest
import torch

import transom

from .common import counted, upstream

torchvision = pytest.importorskip("torchvision")

SEGMENTATION = {"weights_backbone": None, "num_classes": 4}
MODELS = {  # The smallest inputs that reach every layer, and what to pass the constructor.
    "deeplabv3_mobilenet_v3_large": ((2, 3, 48, 40), SEGMENTATION),
    "lraspp_mobilenet_v3_large": ((2, 3, 48, 40), SEGMENTATION),
    "googlenet": ((2, 3, 64, 64), {"aux_logits": False, "init_weights": False}),
    "s3d": ((2, 3, 16, 32, 32), {}),
    "vgg16": ((2, 3, 32, 32), {"init_weights": False}),
    "poolformer_s12": ((2, 3, 64, 64), {}),
    "resnet50": ((2, 3, 64, 64), {}),
}


def build(name):
    if name == "poolformer_s12":
        model = pytest.importorskip("timm").create_model(name)
        for label, parameter in model.named_parameters():
            if "layer_scale" in label:  # They start so small that the pooling would not show.
                torch.nn.init.ones_(parameter)
        return model

    model = torchvision.models.get_model(name, **MODELS[name][1])
    if name == "s3d":
        model.avgpool.kernel_size = (2, 1, 1)  # It is sized for 224 x 224 frames.
    if name == "vgg16":
        model.classifier = torch.nn.Identity()  # 120 million weights, and no pooling.
    return model


def step(model, x):
    torch.manual_seed(0)  # For dropout.
    output = model(x)
    output = output["out"] if isinstance(output, dict) else output
    return output, *torch.autograd.grad(output, list(model.parameters()), upstream(output))


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients_are_within_rounding(name, device):
    torch.manual_seed(0)
    # In float64, rounding cannot flip a ReLU or a maximum, so the comparison can be tight.
    model = build(name).to(device, torch.float64)
    x = torch.randn(MODELS[name][0], device=device, dtype=torch.float64)
    with transom.enabled(), counted() as report:
        ours = step(model, x)
    torch.testing.assert_close(ours, step(model, x))
    assert set(report.handed_off) <= {"adaptive_avg_pool2d: PyTorch records its gradient"}
    forward = {op: count for op, count in report.calls.items() if not op.endswith("_backward")}
    assert forward
    forward.pop("adaptive_avg_pool2d", None)  # A global average's gradient may be a view.
    assert {op: report.calls[f"{op}_backward"] for op in forward} == forward
