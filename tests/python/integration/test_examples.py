"""The examples and the benchmarks run, and print what they say they do."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import transom

ROOT = Path(__file__).parents[3]


@pytest.fixture
def run(capsys, monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / script), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_training_step(run):
    output = run("examples/training_step.py")
    losses = [float(line.split()[-1]) for line in output.splitlines() if "loss" in line]
    assert losses[-1] < losses[0]
    assert "interpolate_backward" in output


def test_mask_dilation(run):
    assert run("examples/mask_dilation.py").count("#") == 3 * 5 + 3 * 8


def test_decode_step(run):
    assert "same bits alone and in a batch: True" in run("examples/decode_step.py")


def test_segmentation(run):
    assert int(run("examples/segmentation.py").split("%")[0]) > 90


def test_jpeg_batch(run, tmp_path):
    image = pytest.importorskip("PIL.Image")
    pixels = np.random.default_rng(0).integers(256, size=(300, 420, 3), dtype=np.uint8)
    image.fromarray(pixels).save(tmp_path / "colour.jpg")
    image.fromarray(pixels[..., 0].T).save(tmp_path / "grey.jpg")
    assert "(2, 3, 224, 224)" in run("examples/jpeg_batch.py", *tmp_path.iterdir())


def test_scaling_benchmark(run):
    only = "yolov8n|max_pool2d float32 contiguous"
    lines = run("benchmarks/scaling.py", "--device", "cpu", "--only", only).splitlines()
    names = [line.split()[0] for line in lines if line]
    assert names == ["row", "yolov8n-sppf-b1", "windows", "max_pool2d"]


@pytest.mark.slow
def test_comparing_two_builds():
    build = Path(transom.__file__).parents[1]
    options = "--only yolov8n-sppf-b1 --rounds 1 --bits"
    command = [sys.executable, ROOT / "benchmarks/compare.py", build, build, *options.split()]
    output = subprocess.check_output(command, text=True)
    assert "models, max pooling" in output
    assert "other bits" not in output


@pytest.mark.slow
def test_training_benchmark():
    pytest.importorskip("torchvision")
    options = "--device cpu --batch 2 --side 16 --rounds 2 --steps 1 --modes eager"
    command = [sys.executable, ROOT / "benchmarks/training_step.py", "lraspp_mobilenet_v3_large"]
    row = subprocess.check_output([*command, *options.split()], text=True).splitlines()[-1]
    assert row.startswith("| lraspp_mobilenet_v3_large | 2x3x16x16 | eager |")
    assert row.endswith("| 4, 9 |")  # At this size, PyTorch records the global averages.
