"""Files that a release wrote still open, whole. Each folder is one version of their formats."""

import pickle
from pathlib import Path

import pytest
import torch

from integration.common import assert_equal, with_gradient
from transom._bench.rows import load_rows

from . import programs

pytestmark = pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("version*")))


def test_a_workload(folder):
    rows = load_rows(folder / "workload.jsonl", "cpu")
    for row, written in zip(rows, programs.ROWS, strict=True):
        for field, value in written.items():
            assert getattr(row, field) == (tuple(value) if field == "shape" else value)


def test_pickled_modules(folder):
    stored = pickle.loads((folder / "modules.pickle").read_bytes())
    for (module, rank), (fresh, _) in zip(stored, programs.modules(), strict=True):
        assert (repr(module), module.kernel, module.tune) == (repr(fresh), fresh.kernel, fresh.tune)
        x = programs.inputs()[rank - 1]
        assert_equal(with_gradient(module, x), with_gradient(fresh, x))


def test_an_exported_program(folder):
    program = torch.export.load(folder / "program.pt2").module()
    assert_equal(program(*programs.inputs()), programs.Model()(*programs.inputs()))


def test_the_schemas_of_the_operators(folder):
    assert set((folder / "schemas.txt").read_text().splitlines()) <= set(programs.schemas())
