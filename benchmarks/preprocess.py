"""Times transom.preprocess beside torchvision v2 on a ragged batch of uint8 images.

Both resize the shorter side to 256, crop to 224 and normalise. The figure is wall time for the
whole batch, until the device has finished: the best of repeated calls.
"""

import argparse
import functools
import random
from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode, v2

import transom
from transom._bench.machine import describe_machine
from transom._bench.timing import time_best

IMAGES = 64
SIDES = (300, 1200)
SIZE, CROP = 256, 224
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def make_images(layout: str) -> list[Tensor]:
    sides, noise = random.Random(0), torch.Generator().manual_seed(0)
    shapes = [(sides.randint(*SIDES), sides.randint(*SIDES), 3) for _ in range(IMAGES)]
    images = [torch.randint(256, s, dtype=torch.uint8, generator=noise) for s in shapes]
    interleaved = [image.permute(2, 0, 1) for image in images]
    return [image.contiguous() for image in interleaved] if layout == "planar" else interleaved


def torchvision_pipeline(mode: str) -> Callable[[list[Tensor]], Tensor]:
    """Only the resize and the crop go image by image, which is torchvision's faster way."""
    each = v2.Compose([v2.Resize(SIZE, InterpolationMode(mode)), v2.CenterCrop(CROP)])
    whole = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, True)])
    return lambda images: whole(torch.stack([each(image) for image in images]))


def milliseconds(pipeline: Callable[[list[Tensor]], Tensor], images: list[Tensor]) -> float:
    def call() -> None:
        if pipeline(images).is_cuda:
            torch.cuda.synchronize()

    return time_best(call, budget_s=1) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=("cpu", "cuda"), default=default)
    device = parser.parse_args().device

    machine = describe_machine(device)
    print(*(f"{fact}: {value}" for fact, value in machine.items()), sep="\n", end="\n\n")
    print(f"{'mode':10}{'layout':13}{'transom ms':>11}{'torchvision ms':>16}{'times as fast':>15}")
    for mode in ("bilinear", "bicubic"):
        ours = functools.partial(
            transom.preprocess, size=SIZE, mode=mode, crop=CROP, mean=MEAN, std=STD
        )
        theirs = torchvision_pipeline(mode)
        for layout in ("planar", "interleaved"):
            on_cpu = make_images(layout)
            images = [image.to(device) for image in on_cpu]
            # On CUDA torchvision goes through float32 and gives other pixels, so check on the CPU.
            torch.testing.assert_close(ours(images).cpu(), theirs(on_cpu))
            fast, slow = milliseconds(ours, images), milliseconds(theirs, images)
            print(f"{mode:10}{layout:13}{fast:11.3f}{slow:16.2f}{slow / fast:15.1f}")


if __name__ == "__main__":
    main()
