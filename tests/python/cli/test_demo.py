"""transom demo, and images as people save them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from transom._cli.images import read_rgb, sample_photograph

GREYS = np.array([[0, 60, 120], [180, 240, 255]], np.uint8)
COLOURS = np.stack([GREYS, 255 - GREYS, GREYS // 2], axis=-1)


def saved_and_read(image, path, **options):
    image.save(path, **options)
    return read_rgb(path)


@pytest.mark.parametrize(
    ("pixels", "name"),
    [
        (GREYS, "a.png"),
        (GREYS.astype(np.uint16) * 257, "a.png"),
        (GREYS / np.float32(255), "a.tif"),
    ],
    ids=["8-bit", "16-bit", "float"],
)
def test_grey(pixels, name, tmp_path):
    assert (saved_and_read(Image.fromarray(pixels), tmp_path / name) == GREYS[..., None]).all()


@pytest.mark.parametrize(("mode", "name"), [("P", "a.png"), ("P", "a.gif"), ("CMYK", "a.tif")])
def test_palette_and_ink(mode, name, tmp_path):
    image = Image.fromarray(COLOURS).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert (saved_and_read(image, tmp_path / name) == COLOURS).all()


def test_transparency_shows_white(tmp_path):
    opaque = GREYS > 100
    image = Image.fromarray(np.dstack([COLOURS, opaque * np.uint8(255)]))
    wanted = np.where(opaque[..., None], COLOURS, 255)
    assert (saved_and_read(image, tmp_path / "a.png") == wanted).all()


def test_a_rotated_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright = saved_and_read(Image.fromarray(COLOURS), tmp_path / "a.png", exif=exif)
    assert np.array_equal(upright, np.rot90(COLOURS, -1))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"not a picture", "not an image"),
        (sample_photograph().read_bytes()[:9000], "truncated"),
    ],
    ids=["missing", "text", "truncated"],
)
def test_an_unreadable_image_is_refused_with_the_cause(contents, cause, command, tmp_path):
    if contents:
        (tmp_path / "a.jpg").write_bytes(contents)
    status, output = command("demo", "a.jpg")
    assert status == 2
    assert "a.jpg: " in output
    assert cause in output


@pytest.mark.parametrize("arguments", [[], ["tiny.png"]], ids=["sample", "tiny"])
def test_the_demo_checks_its_results_and_draws_them(arguments, command):
    Image.fromarray(COLOURS).save("tiny.png")
    status, output = command("demo", *arguments)
    assert status == 0, output
    assert "Every result agrees with PyTorch's." in output
    assert ("cuda" in output) != ("The CUDA parts were skipped" in output)
    with Image.open("transom-demo.png") as picture:
        assert len(picture.getcolors(1 << 24)) > 1000


@pytest.mark.parametrize(
    "arguments", [["--output", "transom-demo.png"], ["--output", "link.png"], []], ids=str
)
def test_the_picture_is_never_written_over_the_image(arguments, command, tmp_path):
    Image.fromarray(COLOURS).save("transom-demo.png")
    (tmp_path / "link.png").symlink_to("transom-demo.png")
    status, output = command("demo", "transom-demo.png", *arguments)
    assert status == 2
    assert output.endswith("would overwrite the input transom-demo.png\n")
    assert np.array_equal(read_rgb(tmp_path / "transom-demo.png"), COLOURS)


def test_a_picture_that_cannot_be_written_leaves_the_table(command, full_file):
    Image.fromarray(COLOURS).save("tiny.png")
    full_file("full.png")
    status, output = command("demo", "tiny.png", "--output", "full.png")
    assert status == 2
    assert "times as fast" in output
    assert output.endswith("transom demo: cannot write full.png: No space left on device\n")
