"""transom.profile and `transom profile`, and transom's names in PyTorch's profiler."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import transom
from transom._bench import timing
from transom._bench.rows import load_rows


@pytest.fixture(autouse=True)
def _short_timings(monkeypatch):
    monkeypatch.setattr(timing.time_best, "__defaults__", (0.001,))


def test_each_distinct_call_is_timed_once(device, tmp_path):
    x = torch.randn(2, 4, 12, 12, device=device).to(memory_format=torch.channels_last)
    weight, runs = torch.randn(5, 12, device=device), []

    def step():
        runs.append(1)
        for _ in range(3):
            torch.nn.MaxPool2d(3, 2)(x)
        F.adaptive_avg_pool2d(x.clone().requires_grad_().mT, 2).sum().backward()
        logits = F.interpolate(x, torch.Size([24, 24]), mode="bilinear")
        F.cross_entropy(logits.float(), torch.zeros(2, 24, 24, dtype=torch.int64, device=device))
        F.interpolate(x, scale_factor=2).argmax(dim=1)
        F.interpolate(x, scale_factor=3).argmax(2)
        F.linear(x[0, 0], weight), F.linear(x, weight), F.avg_pool2d(x.to("meta"), 2)

    profile = transom.profile(step)
    assert runs == [1]
    assert sorted(
        (c.row["op"], c.count, c.row["backward"], c.fuses_with or "") for c in profile.calls
    ) == [
        ("adaptive_avg_pool2d", 1, True, ""),
        ("interpolate", 1, False, ""),
        ("interpolate", 1, False, "interpolate_argmax"),
        ("interpolate", 1, False, "interpolate_cross_entropy"),
        ("linear", 1, False, ""),
        ("max_pool2d", 3, False, ""),
    ]
    savings = [call.count * (call.pytorch_us - call.transom_us) for call in profile.calls]
    assert savings == sorted(savings, reverse=True)
    assert profile.saved_us == pytest.approx(sum(savings))
    for words in ("channels-last kernel_size=3 stride=2", "could be fused", "Not timed, 1 calls"):
        assert words in str(profile)
    profile.save(tmp_path / "calls.jsonl")
    assert len(load_rows(tmp_path / "calls.jsonl", device)) == 6


def test_a_profile_leaves_the_program_as_it_was():
    def step():
        return F.max_pool2d(torch.ones(1, 1, 4, 4), 2, return_indices=True)

    state = torch.get_rng_state()
    with transom.enabled(), torch.no_grad():
        assert len(transom.profile(step).calls) == 1
        assert transom._native.is_enabled()
    assert torch.equal(torch.get_rng_state(), state)
    assert "would save 0.000 ms" in str(transom.profile(lambda: None))


def test_the_command_reports_a_script_that_exits(command):
    Path("script.py").write_text(
        "import sys, torch\n"
        "torch.nn.AvgPool2d(2)(torch.ones(1, 1, 8, 8))\n"
        "sys.exit(int(sys.argv[1]))"
    )
    arguments = [
        sys.executable,
        "-m",
        "transom",
        "profile",
        "--save",
        "calls.jsonl",
        "script.py",
        "3",
    ]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert (done.returncode, "avg_pool2d float32 (1, 1, 8, 8)" in done.stderr) == (3, True)
    assert command("bench", "calls.jsonl", "--peers", "none", "--json", "out.json")[0] == 0
    assert json.loads(Path("out.json").read_text())["rows"][0]["op"] == "avg_pool2d"
    assert command("profile", "--save", "script.py", "script.py")[0] == 2


def test_pytorchs_profiler_names_transoms_calls(device):
    x = torch.randn(1, 2, 8, 8, device=device, requires_grad=True)
    with transom.enabled(), torch.profiler.profile() as profile:
        pooled = transom.functional.avg_pool1d(F.max_pool2d(x, 2)[0], 2)
        F.interpolate(pooled[None], 5).sum().backward()
    names = {
        each.name.removeprefix("transom::") for each in profile.events() if "transom::" in each.name
    }
    forward = {"max_pool2d", "avg_pool1d", "interpolate"}
    assert names == forward | {f"{each}_backward" for each in forward}


def test_the_report_can_be_reset():
    transom.functional.linear(torch.ones(20, 2), torch.ones(2, 2))
    transom.functional.max_pool1d(torch.ones(1, 2), 2)
    report = transom.report(reset=True)
    assert report.calls["max_pool1d"] > 0
    assert report.handed_off
    assert "one process" in str(report)
    assert transom.report() == transom.Report({}, {})
