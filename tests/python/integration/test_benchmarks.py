"""The scripts in benchmarks/ that compare enable() with PyTorch. No test depends on a time."""

import json
import re
import runpy
from pathlib import Path

import pytest
import torch.nn.functional as F

from transom import _native
from transom._bench.rows import Row

FOLDER = Path(__file__).parents[3] / "benchmarks"


@pytest.mark.slow
def test_never_slower_times_hard_and_seeded_rows(python, device, tmp_path):
    path = tmp_path / "out.json"
    options = f"--device {device} --rows 2 --threads 1 --only signal-gradient|-000"
    output = python(FOLDER / "never_slower.py", *options.split(), "--json", path)
    rows = json.loads(path.read_text())["rows"]
    assert [each["row"]["workload"] for each in rows] == ["hard", "random", "random_views"]
    assert all(each["kernel"] and each["torch"] and each["warm"] and each["cold"] for each in rows)
    assert re.findall(r"(\w+): \d of 2 seeded rows", output) == ["warm", "cold"]


def test_never_slower_fails_a_row_whose_values_are_wrong(monkeypatch):
    prepare = runpy.run_path(str(FOLDER / "never_slower.py"))["prepare"]
    row = Row("", "avg_pool2d", (1, 2, 8, 8), "float32", kwargs={"kernel_size": 2}, backward=True)
    assert prepare(row, "cpu").is_timed
    right = F.avg_pool2d
    monkeypatch.setattr(F, "avg_pool2d", lambda x, **k: right(x, **k) + _native.is_enabled())
    assert "WrongResultError" in prepare(row, "cpu").error


@pytest.mark.slow
def test_changing_sizes_starts_from_an_empty_cache(python, device):
    output = python(FOLDER / "changing_sizes.py", "--device", device, "--steps", 2)
    cold, warm = (line.split() for line in output.splitlines()[-2:])
    assert (cold[0], warm[0]) == ("cold", "warm")
    assert (int(cold[3]) > 0) == (device == "cuda")


@pytest.mark.slow
def test_host_time_has_functions_and_modules(python, device):
    output = python(FOLDER / "host_time.py", "--device", device, "--turns", 1)
    assert "avg_pool2d, with gradient" in output
    assert "AvgPool2d, with gradient" in output
    assert len(re.findall(r"mean [\d.]+, worst [\d.]+", output)) == 2
