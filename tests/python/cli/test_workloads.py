"""Workload files as people save them, and the bytes that their rows move."""

import hashlib
import json
import re

import pytest

from transom._bench.calls import make_inputs, transom_inputs
from transom._bench.random_rows import FAMILIES, random_rows
from transom._bench.rows import Row, WorkloadError, load_rows, shipped_names
from transom._bench.traffic import moved_bytes
from transom._bench.view_rows import view_rows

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
        (changed(op="linear", kwargs={"out_features": 1, "transposed_weight": 1}), "true or false"),
        (changed(order=[0, 1, 2, 2]), "each axis once"),
        (changed(steps=[1, 2]), "an integer for each axis"),
        (changed(steps=[1, 1, 1, 2.0]), "an integer for each axis"),
        (changed(steps=[1, 1, 1, -1], backward=True), "a negative step needs NumPy"),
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
    assert counts == {
        "bilinear_sweep": 64,
        "max_pool_sweep": 196,
        "models": 55,
        "segmentation": 11,
        "tileops_pool": 48,
    }


def test_on_the_cpu_models_run_at_batch_two_except_linear():
    for small, full in zip(load_rows("models", "cpu"), load_rows("models", "cuda"), strict=True):
        batch = full.shape[0] if full.op == "linear" else min(full.shape[0], 2)
        assert small.shape == (batch, *full.shape[1:])


@pytest.mark.parametrize("name", ["models.jsonl", "models", "random.jsonl", "random_views"])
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


@pytest.mark.parametrize(
    ("view", "strides"),
    [
        ({"order": [0, 1, 3, 2]}, (96, 48, 1, 6)),
        ({"steps": [1, 1, 1, 2]}, (192, 96, 16, 2)),
        ({"steps": [0, 1, 1, 1]}, (0, 48, 8, 1)),
        ({"steps": [1, 1, 0, 3], "layout": "channels_last"}, (48, 1, 0, 6)),
    ],
)
def test_inputs_are_the_rows_view(view, strides, tmp_path):
    (row,) = load(tmp_path, changed(shape=[3, 2, 6, 8], **view).encode())
    (x,) = make_inputs(row, "cpu")
    assert (x.shape, x.stride()) == (row.shape, strides)


def test_a_flipped_input_is_a_numpy_view(tmp_path):
    (row,) = load(tmp_path, changed(steps=[1, 1, -1, 1]).encode())
    (x,) = transom_inputs(row, make_inputs(row, "cpu"))
    assert x.strides[1:] == (128, -16, 2)
    with pytest.raises(WorkloadError, match="a negative step needs NumPy"):
        load_rows(tmp_path / "mine.jsonl", "cuda")


def test_a_weight_may_be_transposed():
    kwargs = {"out_features": 5, "bias": True, "transposed_weight": True}
    inputs = make_inputs(Row("", "linear", (2, 3), "float32", kwargs=kwargs), "cpu", gradient=True)
    assert [each.stride() for each in inputs] == [(3, 1), (1, 5), (1,), (5, 1)]


def test_an_expanded_axis_is_read_once():
    row = Row(
        "", "max_pool2d", (5, 1, 4, 4), "float32", kwargs={"kernel_size": 2}, steps=(0, 1, 1, 1)
    )
    assert moved_bytes(row) == 4 * (16 + 5 * 4)


@pytest.mark.parametrize(("target", "digest"), [("cpu", "ba9d13ba8e41"), ("cuda", "874a553d67b2")])
def test_the_default_seed_gives_the_rows_of_the_published_figures(target, digest):
    fields = ("id", "op", "shape", "dtype", "layout", "kwargs", "backward", "offset", "margin")
    rows = [[getattr(row, name) for name in fields] for row in random_rows(600, target)]
    assert hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:12] == digest


@pytest.mark.parametrize("draw", [random_rows, view_rows])
def test_a_seed_chooses_the_rows(draw):
    assert draw(20, "cpu", 1) == draw(30, "cpu", 1)[:20]
    assert all(a != b for a, b in zip(draw(20, "cpu", 1), draw(20, "cpu"), strict=True))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_view_rows_are_valid_and_reach_every_class(target, tmp_path):
    rows = view_rows(1000, target)
    fields = [{k: v for k, v in vars(row).items() if k != "workload"} for row in rows]
    (tmp_path / "views.jsonl").write_text("\n".join(map(json.dumps, fields)))
    assert len(load_rows(tmp_path / "views.jsonl", target)) == len(rows)
    assert all(0 < moved_bytes(row) < 1e9 for row in rows)

    for is_of_class in (lambda r: r.order, lambda r: 2 in r.steps, lambda r: 0 in r.steps):
        assert {row.operator.family for row in rows if is_of_class(row)} == set(FAMILIES)
        assert any(row.backward for row in rows if is_of_class(row))
    assert any(row.flipped_axes for row in rows) == (target == "cpu")
    lengths = [row.shape[-1] for row in rows if row.rank == 1]
    assert min(lengths) < 10 < 1_000_000 < max(lengths)
    assert any(row.mode and row.output_shape == row.shape for row in rows)
    assert any(row.kwargs.get("transposed_weight") for row in rows)
    assert any(row.op == "linear" and row.shape[-1] < 8 for row in rows)
