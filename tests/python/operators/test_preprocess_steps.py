"""The steps of preprocess around its resize, against `interpolate` and slicing."""

import io
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import transom

from .arrays import Placed
from .test_preprocess import PLACEMENTS, tv


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def step_by_step(image, box, size, flip, options):
    top, left, height, width = box
    picked = image[[each % len(image) for each in options["channels"]]]
    antialias = options["mode"] in ("bilinear", "bicubic")
    resized = transom.functional.interpolate(
        picked[None, :, top : top + height, left : left + width],
        size,
        mode=options["mode"],
        antialias=antialias,
    )[0]
    if options["crop"]:
        resized = tv.center_crop(resized, options["crop"])
    sides, pad, fill = resized.shape[1:], options["pad"], options["fill"]
    top, left = (
        (p - s) // 2 * (options["pad_at"] == "center") for p, s in zip(pad, sides, strict=True)
    )
    result = torch.tensor(fill or [0]).view(-1, 1, 1).expand(len(picked), *pad).double().clone()
    inside = slice(None), slice(top, top + sides[0]), slice(left, left + sides[1])
    result[inside] = (resized.flip(-1) if flip else resized).double()
    if options["mean"]:
        normalised = (result / 255 - options["mean"]) / options["std"]
        result[inside if fill is None else ...] = normalised[inside if fill is None else ...]
    return result, [top, left, *sides]


@pytest.mark.parametrize(
    "seed", [pytest.param(at, marks=[pytest.mark.sanitizer] * (at < 4)) for at in range(24)]
)
def test_random_steps(seed, device):
    random = Random(seed)
    torch.manual_seed(seed)
    count = random.choice([3, 3, 4])
    shapes = [
        (random.choice([1, count, count, count]), random.randint(1, 150), random.randint(1, 200))
        for _ in range(8)
    ]
    images = [noise(*each) for each in shapes]
    usual = random.choice(PLACEMENTS[:6])
    placed = [
        Placed.holding(each, 2, *random.choice([usual] * 16 + PLACEMENTS), device).tensor
        for each in images
    ]
    corners = [(random.randrange(h) // 3, random.randrange(w) // 3) for _, h, w in shapes]
    boxes = [
        (y, x, random.randint(1, h - y), random.randint(1, w - x))
        for (y, x), (_, h, w) in zip(corners, shapes, strict=True)
    ]
    sizes = [
        (random.randint(9, 70), random.choice([72, 96, random.randint(9, 100)])) for _ in images
    ]
    flips = [random.random() < 0.5 for _ in images]
    mode = random.choice(["bilinear", "bilinear", "bicubic", "nearest", "area"])
    dtype = random.choice(["uint8", "int64" if mode == "nearest" else "float32", "float16"])
    channels = random.choice([random.sample(range(count), count), (2, 1, 0), (1,), (2, 2)])
    options = {
        "mode": mode,
        "channels": channels,
        "crop": random.choice([None, None, (8, 7)]),
        "pad": (random.randint(70, 90), random.choice([104, 111])),
        "pad_at": random.choice(["end", "center"]),
        "fill": random.choice([None, [114], [random.randrange(256) for _ in channels]]),
        "mean": 0.4 if "float" in dtype else None,
        "std": 0.3 if "float" in dtype else None,
    }
    actual, regions = transom.preprocess(
        placed,
        sizes,
        boxes=boxes,
        flips=flips,
        dtype=dtype,
        channels_last=seed % 2 == 0,
        return_regions=True,
        **options,
    )
    for at, steps in enumerate(zip(images, boxes, sizes, flips, strict=True)):
        expected, region = step_by_step(*steps, options)
        assert_close(actual[at].cpu(), expected.to(actual.dtype))
        assert regions[at].tolist() == region


@pytest.mark.parametrize("mode", ["bicubic", "nearest-exact", "area"])
@pytest.mark.parametrize("flip", [False, True])
def test_reversed_views(mode, flip, device):
    library = np if device == "cpu" else pytest.importorskip("cupy")
    image = library.asarray(noise(90, 130, 4).numpy())
    options = {
        "size": (50, 77),
        "mode": mode,
        "channel_axis": -1,
        "flips": [flip],
        "dtype": "uint8",
    }
    for view in image[..., ::-1], image[:, ::-1, :3], image[::-1, ::-1, 2::-1], image[:, ::-2, 1]:
        assert (
            transom.preprocess([view], **options) == transom.preprocess([view.copy()], **options)
        ).all()


@pytest.mark.parametrize(("size", "max_size"), [(None, 50), (30, 45), (30, 31), (20, 500)])
def test_max_size_is_torchvisions(size, max_size):
    for image in noise(3, 47, 101), noise(1, 90, 37), noise(3, 33, 33):
        expected = tv.resize(image, size, max_size=max_size)
        assert_close(
            transom.preprocess([image], size, max_size=max_size, dtype="uint8")[0], expected
        )


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_frames_of_a_clip_share_its_arguments(channels_last, device):
    clips = noise(2, 3, 40, 50, 3).to(device)
    boxes, flips = torch.tensor([[1, 2, 30, 31], [5, 0, 20, 50]]), np.array([True, False])
    options = {"size": 16, "pad": 41, "channel_axis": -1, "channels_last": channels_last}
    expected = transom.preprocess(
        clips.flatten(0, 1), boxes=boxes.repeat_interleave(3, 0), flips=flips.repeat(3), **options
    )
    for given in clips, list(clips):
        out = torch.empty(2, 3, 3, 41, 41, device=device)
        for target in None, out:
            actual, regions = transom.preprocess(
                given, boxes=boxes, flips=flips, return_regions=True, out=target, **options
            )
            assert_close(actual, expected.unflatten(0, (2, 3)), rtol=0, atol=0)
            assert regions.tolist() == [[0, 0, 16, 16], [0, 0, 16, 40]]
        assert actual is out


IMAGE = np.zeros((3, 9, 12), np.uint8)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([IMAGE.T], {}, "pass channel_axis=-1"),
        ([IMAGE], {"channel_axis": -1}, "leave channel_axis out"),
        ([IMAGE], {"channel_axis": 0}, "None or -1"),
        ([IMAGE / 255], {}, "must be uint8, got float64; pass it as it was decoded"),
        ([Image.new("I;16", (9, 9))], {}, "must be uint8, got uint16"),
        (IMAGE, {}, r"pass one image as \[image\]"),
        (Image.new("RGB", (9, 9)), {}, r"pass one image as \[image\]"),
        ([IMAGE, IMAGE[0]], {}, r"pass channels=\(0, 1, 2\)"),
        ([IMAGE], {"channels": (3, 1, 0)}, "among the 3 of image 0"),
        ([IMAGE], {"boxes": [(1, 0, 9, 12)]}, "box 0 .* inside its image"),
        ([IMAGE], {"boxes": [(-1, 0, 2, 2)]}, "box 0 .* inside its image"),
        ([IMAGE], {"boxes": [(0, 0, 0, 2)]}, "box 0 .* inside its image"),
        ([IMAGE], {"boxes": [(0, 0, 2)]}, r"\(top, left, height, width\) for each"),
        ([IMAGE], {"boxes": []}, "each of 1 images, got 0"),
        ([IMAGE], {"flips": [True, False]}, "each of 1 images, got 2"),
        ([IMAGE], {"size": [(8, 8), (8, 8)]}, "each of 1 images, got 2"),
        ([IMAGE], {"size": None}, "unless max_size"),
        ([IMAGE], {"max_size": 20}, "shorter side, or None"),
        ([IMAGE], {"pad": 7}, "pad must hold image 0"),
        ([IMAGE], {"pad": 8, "pad_at": "middle"}, "'end' or 'center'"),
        ([IMAGE], {"fill": 256}, "from 0 to 255"),
        ([IMAGE], {"dtype": "int64"}, "needs mode 'nearest'"),
        ([IMAGE[None], IMAGE], {}, "as many frames"),
        ([IMAGE], {"dtype": "float16"}, "out must have dtype float16"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(images, options, message):
    out = np.full((1, 3, 8, 8), 7, np.float32)
    with pytest.raises(transom.ArgumentError, match=message):
        transom.preprocess(images, **{"size": (8, 8), **options}, out=out)
    assert (out == 7).all()


class Crops(torch.nn.Module):
    def forward(self, images, boxes, flips):
        return transom.preprocess(
            images, 12, crop=(12, 10), boxes=boxes, flips=flips, mean=[0.5], channels=(2, 0)
        )


def test_one_traced_graph_serves_new_images_and_boxes(device):
    torch.compiler.reset()
    compiled = torch.compile(Crops(), backend="aot_eager", fullgraph=True, dynamic=True)
    for stance, side in ("default", 20), ("fail_on_recompile", 31):
        images = [noise(3, side, side + 5).to(device), noise(3, side + 9, side + 2).to(device)]
        given = (
            images,
            torch.tensor([[1, 2, side - 4, 14], [0, 3, 15, 9]]),
            torch.tensor([side == 20, True]),
        )
        with torch.compiler.set_stance(stance):
            assert_close(compiled(*given), Crops()(*given), rtol=0, atol=0)
    file = io.BytesIO()
    torch.export.save(torch.export.export(Crops(), given), file)
    file.seek(0)
    assert_close(torch.export.load(file).module()(*given), Crops()(*given), rtol=0, atol=0)


@pytest.mark.parametrize(
    "options",
    [
        {"size": 8},
        {"size": (5, 6), "channels_last": True, "flips": [True, False]},
        {"size": [(4, 5), (6, 3)], "pad": 7, "fill": None},
        {"size": None, "max_size": 9, "return_regions": True},
    ],
    ids=str,
)
def test_compiled_results_have_the_eager_shapes_and_strides(options):
    def function(batch):
        return transom.preprocess(batch, channel_axis=-1, **options)

    torch.compiler.reset()
    compiled = torch.compile(
        function, backend="aot_eager", fullgraph="return_regions" not in options
    )
    for batch in (
        noise(2, 10, 14, 3),
        noise(2, 12, 25, 3),
        noise(2, 11, 30, 3),
        noise(2, 4, 9, 9, 1),
    ):
        assert_close(
            compiled(batch), function(batch), rtol=0, atol=0, check_stride=batch.dim() == 4
        )
