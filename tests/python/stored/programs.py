"""What the stored files hold. `python programs.py FOLDER` writes them with this transom."""

import json
import pickle
import sys
from pathlib import Path

import torch

from transom import functional as T
from transom import nn

ROWS = [
    {"op": "max_pool2d", "shape": [2, 3, 9, 9], "dtype": "float32", "kwargs": {"kernel_size": 2}},
    {
        "id": "every-field",
        "op": "interpolate",
        "shape": [1, 3, 9, 9],
        "dtype": "bfloat16",
        "layout": "channels_last",
        "kwargs": {"size": [5, 14], "mode": "bilinear"},
        "backward": True,
        "offset": 1,
        "margin": 2,
    },
    {"op": "linear", "shape": [2, 8], "dtype": "float32", "kwargs": {"out_features": 3}},
]


def inputs():
    """One for each rank."""
    shapes = [torch.Size((2, 3, *sides)) for sides in [(40,), (20, 40), (6, 7, 8)]]
    return tuple(torch.arange(float(shape.numel())).sin().view(shape) for shape in shapes)


def modules():
    """(module, rank of its input). Each name that `kernel` takes on the CPU is among them."""
    linear = nn.Linear(40, 2, kernel="linear")
    torch.nn.init.constant_(linear.weight, 0.5)
    torch.nn.init.constant_(linear.bias, 1)
    return [
        (nn.MaxPool1d(3, 2, 1, ceil_mode=True), 1),
        (nn.MaxPool2d(3, 2, "same", return_indices=True, tune=True), 2),
        (nn.MaxPool3d(2, dilation=2), 3),
        (nn.AvgPool1d(3, padding="same"), 1),
        (nn.AvgPool2d(3, padding=((0, 2), (1, 1)), divisor_override=2), 2),
        (nn.AvgPool3d(2, count_include_pad=False), 3),
        *((getattr(nn, f"AdaptiveMaxPool{rank}d")(3), rank) for rank in (1, 2, 3)),
        *((getattr(nn, f"AdaptiveAvgPool{rank}d")(4), rank) for rank in (1, 2, 3)),
        *((nn.MaxPool2d(3, 1, 1, kernel=k), 2) for k in ("stencil", "lookup", "rowwise")),
        *((nn.AvgPool2d(2, kernel=k), 2) for k in ("pixelwise", "separable", "general")),
        (nn.AdaptiveAvgPool2d(1, kernel="windowwise"), 2),
        (nn.Upsample(scale_factor=2, kernel="nearest"), 2),
        (nn.Upsample((9, 33), mode="bicubic", align_corners=True, kernel="resample"), 2),
        (linear, 1),
    ]


class Model(torch.nn.Module):
    def forward(self, line, image, volume):
        return (
            T.max_pool1d(line, 3, 2, 1),
            T.max_pool2d(image, (2, 3), padding="same", return_indices=True),
            T.avg_pool1d(line, 2),
            T.avg_pool3d(volume, 3, 1, ((0, 1), (1, 0), (2, 2)), divisor_override=5),
            T.adaptive_max_pool3d(volume, (2, None, 3)),
            T.adaptive_avg_pool2d(image, 3),
            T.interpolate(image, scale_factor=0.6, mode="bilinear", antialias=True),
            T.interpolate(volume, 4, mode="nearest-exact"),
            T.linear(line, line[0], line[1, :, 0]),
        )


def schemas():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("transom::")]
    return sorted(str(torch._C._get_schema(name, "")) for name in names)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "workload.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    (folder / "modules.pickle").write_bytes(pickle.dumps(modules()))
    program = torch.export.export(Model(), inputs())
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds paths.
    torch.export.save(program, folder / "program.pt2")
    (folder / "schemas.txt").write_text("\n".join(schemas()) + "\n")
