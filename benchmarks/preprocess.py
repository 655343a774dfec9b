"""Times transom.preprocess beside torchvision v2 on a ragged batch of uint8 images.

Both resize the shorter side to 256, crop to 224 and normalise. The figure is wall time for the
whole batch, until the device has finished: the best of repeated calls. A second table has the cost
of picking channels and flipping, 256 random crops, and on the CPU a letterbox beside OpenCV.
"""

import argparse
import functools
import random
from collections.abc import Callable

import numpy as np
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


def compare_steps(device: str) -> None:
    images = [image.to(device) for image in make_images("interleaved")]
    for name, options in {
        "plain": {},
        "BGR": {"channels": (2, 1, 0)},
        "flipped": {"flips": [True] * IMAGES},
    }.items():
        call = functools.partial(transom.preprocess, size=SIZE, crop=CROP, **options)
        print(f"{name:23}{milliseconds(call, images):11.3f}")

    images = list(torch.randint(256, (256, 375, 500, 3), dtype=torch.uint8, device=device))
    example, limits = torch.empty(1, 375, 500), ([0.08, 1], [3 / 4, 4 / 3])
    boxes = [v2.RandomResizedCrop.get_params(example, *limits) for _ in images]
    options = {"channel_axis": -1, "boxes": boxes, "flips": [True, False] * 128, "mean": MEAN}
    crops = functools.partial(transom.preprocess, size=(CROP, CROP), std=STD, **options)
    print(f"{'256 random crops':23}{milliseconds(crops, images):11.3f}")


def compare_letterbox() -> None:
    import cv2

    frame = np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)
    options = {"channel_axis": -1, "channels": (2, 1, 0), "pad": 640, "pad_at": "center"}

    def ours() -> np.ndarray:
        return transom.preprocess([frame], (360, 640), antialias=False, fill=114, **options)[0]

    def theirs() -> np.ndarray:
        resized = cv2.resize(frame, (640, 360))
        boxed = cv2.copyMakeBorder(resized, 140, 140, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
        planes = np.stack(cv2.split(boxed)[::-1])
        return np.multiply(planes, np.float32(1 / 255), dtype=np.float32)

    cv2.setNumThreads(1)
    transom.set_num_threads(1)
    np.testing.assert_allclose(ours(), theirs(), atol=1.01 / 255)
    fast, slow = (time_best(each, budget_s=1) / 1000 for each in (ours, theirs))
    print(f"{'letterbox, one thread':23}{fast:11.3f}, and OpenCV with NumPy {slow:.3f}")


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
    print()
    compare_steps(device)
    if device == "cpu":
        compare_letterbox()


if __name__ == "__main__":
    main()
