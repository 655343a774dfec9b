"""Workload files as people save them, and the bytes that their rows move."""

import json
import re

import pytest

from transom._bench.calls import make_inputs
from transom._bench.random_rows import random_rows
from transom._bench.rows import Row, WorkloadError, load_rows, shipped_names
from transom._bench.traffic import moved_bytes

FIELDS = {
    "op": "max_pool2d",
    "shape": [1, 2, 8, 8],
    "dtype": "float16",
    "kwargs": {"kernel_size": 2},
}
LINE = json.dumps({"id": "größe", **FIELDS}, ensure_ascii=False)


def load(tmp_path, contents):
    path = tmp_path / "mine.jsonl"
    path.write_bytes(contents)
    return load_rows(str(path), "cpu")


def changed(**fields):
    return json.dumps(FIELDS | fields)


@pytest.mark.parametrize(
    "contents",
    [
        f"{LINE}\n{LINE}".encode(),
        f"{LINE}\r\n{LINE}\r\n".encode("utf-8-sig"),
        f"{LINE}\r\n{LINE}\r\n".encode("utf-16"),
        f"\ufeff{LINE}\n{LINE}".encode("utf-16-be"),
        f"{LINE}\n{LINE}\n".encode("utf-16-le"),
        f"{LINE}\n{LINE}\n".encode("utf-32"),
        f"\n  {LINE} \n\t\n\n{LINE}\n\n".encode(),
        f"{LINE}\r{LINE}\r".encode(),
        "\n".join(LINE.replace("float16", name) for name in ("Float16", "torch.float16")).encode(),
    ],
    ids=[
        "plain",
        "mark-and-crlf",
        "utf-16",
        "big-endian",
        "no-mark",
        "utf-32",
        "blank-lines",
        "cr",
        "dtype-spelling",
    ],
)
def test_ways_of_saving_a_file(contents, tmp_path):
    row = Row(
        "größe", "max_pool2d", (1, 2, 8, 8), "float16", kwargs=FIELDS["kwargs"], workload="mine"
    )
    assert load(tmp_path, contents) == [row, row]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINE[:-1], "not one JSON object"),
        ("[1, 2]", "not one JSON object"),
        ('{"op": "linear"}', "'shape' is missing"),
        (changed(backwards=True), "got 'backwards'"),
        (changed(backward="false"), "backward must be of type bool"),
        (changed(dtype="fp16"), "dtype must be one of"),
        (changed(op="conv2d"), "op must be one of"),
        (changed(shape=[1, 2, 8.0, 8]), "positive integers"),
        (changed(kwargs={"kernel_size": 2, "stride": 0}), "stride must be greater than zero"),
        (changed(kwargs={"kernel": 2}), "kernel"),
        (changed(kwargs={"kernel_size": 2, "padding": "same"}), "PyTorch checks each row"),
        (changed(dtype="uint8", backward=True), "floating"),
        (changed(op="avg_pool2d", dtype="uint8"), "floating dtype, got uint8"),
        (changed(op="linear", kwargs={}), "out_features"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(line, cause, tmp_path):
    with pytest.raises(WorkloadError, match=f"mine.jsonl, line 3: .*{re.escape(cause)}"):
        load(tmp_path, f"{LINE}\n\n{line}\n".encode())


def test_another_encoding_is_refused_with_its_line(tmp_path):
    with pytest.raises(WorkloadError, match=r"line 1: .*utf-8"):
        load(tmp_path, LINE.encode("cp1252"))


def test_the_shipped_rows():
    counts = {name: len(load_rows(name, "cuda")) for name in shipped_names()}
    assert counts == {"bilinear_sweep": 64, "max_pool_sweep": 196, "models": 55, "tileops_pool": 48}


def test_on_the_cpu_models_run_at_batch_two_except_linear():
    for small, full in zip(load_rows("models", "cpu"), load_rows("models", "cuda"), strict=True):
        batch = full.shape[0] if full.op == "linear" else min(full.shape[0], 2)
        assert small.shape == (batch, *full.shape[1:])


@pytest.mark.parametrize("name", ["models.jsonl", "models", "random.jsonl"])
def test_a_users_file_with_a_shipped_name_runs_as_written_and_apart(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(changed(shape=[8, 2, 8, 8]))
    (row,) = load_rows(f"./{name}", "cpu")
    assert (row.shape, row.workload) == ((8, 2, 8, 8), f"./{name}")


@pytest.mark.parametrize(
    ("op", "kwargs", "elements"),
    [
        ("max_pool2d", {"kernel_size": 2}, 144 + 36),
        ("max_pool2d", {"kernel_size": 2, "return_indices": True}, 144 + 3 * 36),
        ("avg_pool2d", {"kernel_size": 2, "stride": 4}, 6 * 12 + 9),
        ("max_pool2d", {"kernel_size": 2, "stride": 2, "dilation": 2}, 6 * 12 + 25),
        ("adaptive_avg_pool2d", {"output_size": 1}, 144 + 1),
        ("interpolate", {"size": 2}, 2 * 12 + 4),
        ("interpolate", {"size": 2, "mode": "bilinear"}, 4 * 12 + 4),
        ("interpolate", {"size": 2, "mode": "bilinear", "antialias": True}, 144 + 4),
        ("linear", {"out_features": 5, "bias": True}, 144 + 60 + 5 + 60),
    ],
)
def test_moved_bytes_leave_out_whole_rows_that_no_window_reads(op, kwargs, elements):
    assert moved_bytes(Row("", op, (1, 1, 12, 12), "float32", kwargs=kwargs)) == 4 * elements


def test_the_gradient_adds_both_gradients_in_full():
    row = Row("", "interpolate", (1, 1, 12, 12), "float16", kwargs={"size": 2})
    assert moved_bytes(row, gradient=True) == moved_bytes(row) + 2 * (144 + 4)


def test_inputs_have_the_rows_layout():
    row = Row(
        "", "max_pool2d", (2, 3, 4, 5), "uint8", "channels_last", {"kernel_size": 2}, False, 1, 2
    )
    (x,) = make_inputs(row, "cpu")
    assert (x.shape, x.stride(), x.storage_offset()) == (row.shape, (216, 1, 27, 3), 1 + 54 + 6)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_random_rows_are_valid_repeatable_and_reach_the_cliffs(target):
    rows = random_rows(200, target)
    assert rows[:20] == random_rows(20, target)
    assert all(0 < moved_bytes(row) < 1e9 for row in rows)
    assert {3, 19} <= {row.shape[1] for row in rows if row.layout == "channels_last"}
    assert any(row.shape[2:] == (7, 7) for row in rows)
    assert any(row.offset for row in rows)
    windows = [row.kwargs for row in rows if "kernel_size" in row.kwargs]
    assert any(window["stride"] > window["kernel_size"] for window in windows)
    assert any(window["kernel_size"] > 50 for window in windows)
