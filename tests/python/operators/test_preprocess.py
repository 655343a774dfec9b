"""preprocess against torchvision and against the reference, on ragged batches of any strides."""

from random import Random

import pytest
import torch
import torch.nn.functional as F

import transom

from . import reference
from .arrays import Placed, random_values
from .verify import difference, require

tv = pytest.importorskip("torchvision.transforms.v2.functional")

MEAN, STD = (0.485, 0.456, 0.406, 0.5), (0.229, 0.224, 0.225, 2.0)
PLACEMENTS = [
    (layout, view)
    for layout in ("channels_last", "contiguous")
    for view in ("dense", "cropped", "misaligned", "stepped")
] + [("transposed", "dense")]


def ragged_batch(channels, device, sides=(20, 260)):
    random, generator = Random(channels), torch.manual_seed(0)
    shapes = [(channels, random.randint(*sides), random.randint(*sides)) for _ in PLACEMENTS]
    images = [random_values(shape, torch.uint8, "noise", generator) for shape in shapes]
    placed = zip(images, PLACEMENTS, strict=True)
    return images, [Placed.holding(image, 2, *how, device).tensor for image, how in placed]


def resized_sides(image, size):
    return tuple(tv.resize(image, size, tv.InterpolationMode.NEAREST).shape[1:])


def by_torchvision(images, size, crop, mode="bilinear", antialias=True):
    resized = [
        F.interpolate(image[None], resized_sides(image, size), mode=mode, antialias=antialias)[0]
        for image in images
    ]
    return torch.stack([tv.center_crop(image, crop) if crop else image for image in resized])


@pytest.mark.parametrize(("size", "crop"), [(64, 57), (45, (30, 43)), ((37, 80), None)])
@pytest.mark.parametrize(
    ("mode", "antialias"), [("bilinear", None), ("bicubic", None), ("bicubic", False)]
)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_uint8_is_bit_equal_to_torchvision(channels, mode, antialias, size, crop, device):
    images, placed = ragged_batch(channels, device)
    got = transom.preprocess(placed, size, mode=mode, antialias=antialias, crop=crop, dtype="uint8")
    assert got.device.type == device
    require(difference(got, by_torchvision(images, size, crop, mode, antialias is None)), mode)


@pytest.mark.sanitizer
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "area", "bilinear", "lanczos"])
def test_every_mode_is_interpolate_and_a_crop(mode, device):
    images, placed = ragged_batch(3, device)
    got = transom.preprocess(placed, 40, mode=mode, crop=33, dtype="uint8")
    antialias = mode in ("bilinear", "lanczos")
    for at, image in enumerate(images):
        kwargs = {"size": resized_sides(image, 40), "mode": mode, "antialias": antialias}
        (expected,) = reference.forward("interpolate", [image[None]], kwargs)
        resized = transom.functional.interpolate(placed[at][None].contiguous(), **kwargs).cpu()
        require(expected.fault(resized), f"{mode}, interpolate of image {at}")
        require(difference(got[at], tv.center_crop(resized[0], 33)), f"{mode}, image {at}")


@pytest.mark.parametrize("interleaved", [False, True])
def test_the_area_of_many_pixels_is_that_of_interpolate(interleaved):
    """Each channel's mean is one pixel's worth below a half, on it, or above it."""
    pixels = 600 * 700
    brighter = torch.arange(pixels) < pixels // 2 + torch.tensor([[-1], [0], [1]])
    image = (253 + brighter).to(torch.uint8).view(3, 600, 700)
    if interleaved:
        image = image.permute(1, 2, 0).contiguous().permute(2, 0, 1)
    got = transom.preprocess([image], (1, 1), mode="area", dtype="uint8")
    resized = transom.functional.interpolate(image[None], 1, mode="area")
    assert got.flatten().tolist() == resized.flatten().tolist() == [253, 254, 254]


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_normalises_within_rounding(dtype, channels_last, device):
    images, placed = ragged_batch(3, device)
    got = transom.preprocess(
        placed, 64, crop=56, mean=MEAN[:3], std=STD[:3], dtype=dtype, channels_last=channels_last
    )
    want = tv.normalize(by_torchvision(images, 64, 56).double() / 255, MEAN[:3], STD[:3])
    assert got.dtype == getattr(torch, dtype)
    assert got.is_contiguous(
        memory_format=torch.channels_last if channels_last else torch.contiguous_format
    )
    bound = 4 * torch.finfo(torch.promote_types(got.dtype, torch.float32)).eps
    bound = (bound + torch.finfo(got.dtype).eps / 2) * want.abs().max().item()
    require(reference.Expected(want.numpy(), bound).fault(got), dtype)


@pytest.mark.parametrize(("sides", "size"), [((2200, 2600), 8), ((1, 4), 48)])
def test_extreme_ratios(sides, size, device):
    images, placed = (batch[:2] for batch in ragged_batch(3, device, sides))
    got = transom.preprocess(placed, (size, size), mode="bicubic", dtype="uint8")
    require(difference(got, by_torchvision(images, (size, size), None, "bicubic")), size)


def test_a_long_list_and_a_batch_agree(device):
    batch = random_values((300, 3, 20, 31), torch.uint8, "noise", torch.manual_seed(0))
    want = by_torchvision(batch, 16, 15)
    for images in (batch.to(device), list(batch.to(device))):
        require(difference(transom.preprocess(images, 16, crop=15, dtype="uint8"), want), "300")


def test_numpy_images_give_a_numpy_batch():
    images, placed = ragged_batch(3, "cpu")
    flipped = [image.numpy()[:, ::-1] for image in placed]
    got = transom.preprocess(flipped, 32, crop=32, dtype="uint8")
    want = by_torchvision([image.flip(1) for image in images], 32, 32)
    require(difference(torch.from_numpy(got), want), "NumPy")


@pytest.mark.parametrize(
    ("shapes", "kwargs", "message"),
    [
        ([], {}, "at least one image"),
        ([(3, 9, 9), (1, 9, 9)], {}, "image 1 .*channels"),
        ([(3, 9, 18), (3, 9, 9)], {"crop": (8, 12)}, "crop .*image 1"),
        ([(3, 9, 9), (3, 9, 18)], {}, "image 1 resizes"),
        ([(3, 9, 9)], {"std": (1, 0, 1)}, "std"),
    ],
)
def test_bad_batches_are_refused(shapes, kwargs, message, device):
    images = [torch.zeros(shape, dtype=torch.uint8, device=device) for shape in shapes]
    with pytest.raises(transom.ArgumentError, match=f"preprocess: .*{message}"):
        transom.preprocess(images, 8, **kwargs)


@pytest.mark.cuda
def test_mixed_devices_are_refused():
    image = torch.zeros(3, 9, 9, dtype=torch.uint8)
    with pytest.raises(transom.ArgumentError, match="image 1 must be on"):
        transom.preprocess([image.cuda(), image], 8)
