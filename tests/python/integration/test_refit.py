"""benchmarks/refit.py, and the tables of cost constants that it reads and rewrites."""

import math
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import transom
from transom import _native

SCRIPT = Path(__file__).parents[3] / "benchmarks/refit.py"


@pytest.fixture(scope="module")
def refit():
    return runpy.run_path(str(SCRIPT))


def test_a_small_run_prints_the_table_and_the_regrets():
    options = "--device cpu --rows 3 --scatters 2 --rounds 1"
    output = subprocess.check_output([sys.executable, SCRIPT, *options.split()], text=True)
    table, _ = output.split("fitted: ")
    assert [line.split()[0] for line in table.splitlines()] == list(_native.cost_constants("cpu"))
    assert re.search(r"held out: .*\n  old .* regret [\d.]+%.*\n  new .* regret [\d.]+%", output)


def test_a_round_moves_only_the_constants_that_matter(refit):
    def loss(constants):
        return abs(math.log(constants["high"])) + abs(math.log(constants["low"]))

    fitted = refit["descend"](loss, {"high": 2.0, "idle": 7.0, "low": 0.8})
    assert fitted == {"high": 1.0, "idle": 7.0, "low": 1.0}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_every_constant_can_be_rewritten_in_its_table(refit, device):
    source = (refit["SOURCES"] / device / "costs.hpp").read_text()
    constants = _native.cost_constants(device)
    assert constants
    assert refit["rewritten"](source, constants) == source
    doubled = refit["rewritten"](source, {name: 2 * value for name, value in constants.items()})
    for name, value in constants.items():
        assert f'"{name}", {2 * value:g})' in doubled


def test_setting_a_constant_drops_the_plans_made_before():
    name, value = next(iter(_native.cost_constants("cuda").items()))
    transom.plan("max_pool1d", np.zeros((1, 8)), 2)
    try:
        _native.set_cost_constant("cuda", name, 2 * value)
        assert _native.cost_constants("cuda")[name] == 2 * value
        assert transom.cache_info().plans == 0
    finally:
        _native.set_cost_constant("cuda", name, value)


@pytest.mark.parametrize(
    ("device", "name", "value", "cause"),
    [
        ("tpu", "block_rate", 1.0, "device must be"),
        ("cuda", "unknown", 1.0, "none named 'unknown'"),
        ("cuda", "block_rate", math.nan, "must be finite"),
    ],
)
def test_a_bad_constant_is_refused(device, name, value, cause):
    with pytest.raises(transom.ArgumentError, match=cause):
        _native.set_cost_constant(device, name, value)
