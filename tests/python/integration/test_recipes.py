"""The recipes of docs/images.md, against the libraries that they replace."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

v2 = pytest.importorskip("torchvision.transforms.v2")

SIDES = [(375, 500), (333, 251), (230, 640), (481, 227), (300, 303)]


@pytest.fixture(scope="module")
def recipes():
    page = (Path(__file__).parents[3] / "docs/images.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    return SimpleNamespace(**names)


@pytest.fixture
def images():
    noise = torch.manual_seed(0)
    return [
        torch.randint(256, (*each, 3), dtype=torch.uint8, generator=noise).permute(2, 0, 1)
        for each in SIDES
    ]


def on(device, images):
    return [each.to(device) for each in images]


def normalised(recipes, images):
    return v2.functional.normalize(torch.stack(images) / 255, **recipes.IMAGENET)


def test_imagenet_evaluation(recipes, images, device):
    steps = v2.Compose([v2.Resize(256), v2.CenterCrop(224)])
    expected = normalised(recipes, [steps(each) for each in images])
    assert_close(recipes.imagenet_evaluation(on(device, images)).cpu(), expected)


def test_pillow_images_of_every_mode(recipes, images):
    first = v2.functional.to_pil_image(images[0])
    pictures = [
        first.convert(mode) for mode in ("RGB", "L", "P", "RGBA", "CMYK", "1", "LA", "YCbCr")
    ]
    steps = v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.ToImage()])
    expected = normalised(recipes, [steps(each.convert("RGB")) for each in pictures])
    actual = torch.from_numpy(recipes.imagenet_evaluation(pictures))
    assert_close(actual, expected, rtol=0, atol=1.01 / 255 / 0.224)


def test_training_crops(recipes, images, device):
    masks = [each[0] % 21 for each in images]
    boxes = [v2.RandomResizedCrop.get_params(each, (0.08, 1), (3 / 4, 4 / 3)) for each in images]
    flips = torch.arange(len(images)) % 2 == 0

    def cropped(tensors, mode):
        crops = [
            v2.functional.resized_crop(each, *box, (224, 224), mode)
            for each, box in zip(tensors, boxes, strict=True)
        ]
        return [each.flip(-1) if flip else each for each, flip in zip(crops, flips, strict=True)]

    pixels, labels = recipes.training_crops(on(device, images), on(device, masks), boxes, flips)
    assert_close(pixels.cpu(), normalised(recipes, cropped(images, v2.InterpolationMode.BILINEAR)))
    expected = torch.cat(
        cropped([each[None] for each in masks], v2.InterpolationMode.NEAREST_EXACT)
    )
    assert_close(labels.cpu(), expected.long())


def test_a_palette_mask_gives_its_indices(recipes, images):
    indices = images[0][0, :224, :224].numpy() % 21
    mask = Image.fromarray(indices)
    mask.putpalette(range(255, 0, -1))
    _, labels = recipes.training_crops([mask], [mask], None, [np.True_])
    assert np.array_equal(labels[0], indices[:, ::-1])


@pytest.mark.parametrize(("recipe", "model"), [("clip", "CLIP"), ("siglip", "Siglip")])
def test_hugging_faces_processors(recipe, model, recipes, images, device):
    processor = getattr(pytest.importorskip("transformers"), f"{model}ImageProcessor")()
    expected = processor(images, return_tensors="pt").pixel_values
    assert_close(getattr(recipes, recipe)(on(device, images)).cpu(), expected)


def test_detr(recipes, images, device):
    expected = pytest.importorskip("transformers").DetrImageProcessor()(images, return_tensors="pt")
    pixels, mask = recipes.detr(on(device, images))
    assert_close(pixels.cpu(), expected.pixel_values)
    assert np.array_equal(mask, expected.pixel_mask)


def test_letterbox(recipes, images):
    cv2 = pytest.importorskip("cv2")
    frames = [each.permute(1, 2, 0).numpy() for each in images]
    frames.append(np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8))
    pixels, regions = recipes.letterbox(frames)
    for frame, actual, region in zip(frames, pixels, regions, strict=True):
        height, width = (round(each * 640 / max(frame.shape)) for each in frame.shape[:2])
        top, left = (640 - height) // 2, (640 - width) // 2
        borders = top, 640 - height - top, left, 640 - width - left
        resized = cv2.resize(frame, (width, height))
        boxed = cv2.copyMakeBorder(resized, *borders, cv2.BORDER_CONSTANT, value=(114,) * 3)
        assert np.abs(actual * 255 - boxed[..., ::-1].transpose(2, 0, 1)).max() < 1.01
        assert region.tolist() == [top, left, height, width]
