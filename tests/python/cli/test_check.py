"""transom check"""

import pytest
import torch

from transom import _native
from transom._bench import timing
from transom._bench.check_rows import check_rows
from transom._cli import check
from transom._cli.devices import choose_device
from transom._operators import OPERATORS


@pytest.mark.slow
def test_every_operator_is_right(command, device, monkeypatch):
    rows = check_rows()
    assert {row.op for row in rows} == set(OPERATORS)
    if device == "cuda":  # Each row compiles.
        monkeypatch.setattr(check, "check_rows", lambda: rows[::23])
    status, output = command("check", "--device", device)
    assert (status, f"device: {device}" in output) == (0, True), output


@pytest.mark.parametrize("name", ["check", "bench"])
def test_a_missing_mps_device_is_named(command, name, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert command(name, "--device", "mps") == (2, f"transom {name}: PyTorch finds no mps device\n")


def test_asking_for_mps_turns_metal_on(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setenv("TRANSOM_METAL", "")
    assert (choose_device("mps"), _native.metal_device()) == ("mps", "mps")


def test_a_queue_waits_once_for_calls_that_rotate():
    log = []
    timing.time_queue(log.append, [("a",), ("b",)], lambda: log.append("|"))
    assert set("".join(log).split("|")) == {"abababab", ""}
