"""transom bench: what it runs and reports. No test depends on how long anything takes."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image

import transom
from transom._bench.calls import make_inputs, operator_call, with_gradient
from transom._bench.checking import expected_result
from transom._bench.results import Result, summarise
from transom._bench.rows import Row
from transom._bench.view_rows import view_rows

IMAGE = {"shape": [2, 3, 16, 24], "dtype": "float32"}
WINDOW = {"kernel_size": 3, "stride": 1, "padding": 1}
ROWS = [
    {"id": "dilate", "op": "max_pool2d", **IMAGE, "kwargs": WINDOW, "backward": True},
    {"id": "blur", "op": "avg_pool2d", **IMAGE, "kwargs": WINDOW, "layout": "channels_last"},
    {
        "id": "pixels",
        "op": "interpolate",
        **IMAGE | {"dtype": "uint8"},
        "kwargs": {"size": [9, 11], "mode": "bilinear"},
    },
    {
        "id": "decode",
        "op": "linear",
        "shape": [1, 8],
        "dtype": "float16",
        "kwargs": {"out_features": 4},
    },
]


@pytest.fixture
def bench(command):
    def run(*arguments, rows=ROWS):
        Path("mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
        status, output = command("bench", "mine.jsonl", "--json", "out.json", *arguments)
        return status, output, json.loads(Path("out.json").read_text())

    return run


def test_every_row_is_timed_beside_its_peers(bench, device):
    library = {"cpu": "opencv", "cuda": "cudnn"}[device]
    status, output, record = bench(
        "--device", device, "--peers", f"torch,{library}", "--plot", "out.png"
    )
    assert status == 0, output
    assert [(row["id"], row["gradient"], library in row["peers"]) for row in record["rows"]] == [
        ("dilate", False, True),
        ("dilate", True, device == "cuda"),
        ("blur", False, True),
        ("pixels", False, device == "cpu"),
        ("decode", False, False),
    ], output
    for row in record["rows"]:
        assert row["score"] == row["floor"] / row["transom"]
        assert row["speedup"] == min(row["peers"].values()) / row["transom"]
        assert (row["transom_back_to_back"] is not None) == (device == "cuda")
        assert not row["notes"]
        assert row["id"] in output
    assert [summary["name"] for summary in record["summary"]] == ["mine", "mine, with gradient"]
    assert [time["op"] for time in record["host"]] == ["max_pool2d", "interpolate", "linear"]
    assert {"processor", "transom", "torch", "SIMD target"} <= set(record["machine"])
    with Image.open("out.png") as plot:
        assert len(plot.getcolors(1 << 24)) > 2


@pytest.mark.parametrize("peer", ["onnxruntime", "openvino", "opencv"])
def test_the_cpus_peers_compute_the_same(peer, bench):
    halving = {"op": "avg_pool2d", **IMAGE, "kwargs": {"kernel_size": 2}, "layout": "channels_last"}
    rows = [
        *ROWS[:2],
        halving,
        {"op": "adaptive_avg_pool2d", **IMAGE, "kwargs": {"output_size": [4, 3]}},
        {"op": "interpolate", **IMAGE, "kwargs": {"size": [20, 41], "mode": "bicubic"}},
        {**ROWS[0], "shape": [3, 16, 24]},
    ]
    status, output, record = bench("--device", "cpu", "--peers", peer, rows=rows)
    assert status == 0, output
    assert all(peer in row["peers"] for row in record["rows"] if not row["gradient"]), output


def test_fused_rows_are_timed_beside_the_two_steps(bench, device):
    loss = {"op": "interpolate_cross_entropy", **IMAGE, "backward": True}
    rows = [
        loss | {"kwargs": {"size": [40, 50], "label_smoothing": 0.1}},
        loss
        | {"kwargs": {"size": 48, "mode": "nearest", "reduction": "none"}, "dtype": "bfloat16"},
        {"op": "interpolate_argmax", **IMAGE, "kwargs": {"scale_factor": 2, "dtype": "uint8"}},
    ]
    status, output, record = bench("--device", device, "--peers", "torch", rows=rows)
    assert status == 0, output
    assert len(record["rows"]) == 5
    assert all(row["transom"] and row["peers"] and not row["notes"] for row in record["rows"])


def test_views_are_checked_and_timed(bench, device):
    rows = [ROWS[0] | {"order": [0, 1, 3, 2]}, ROWS[0] | {"steps": [0, 1, 1, 2]}]
    if device == "cpu":
        rows += [ROWS[1] | {"steps": [1, -1, 1, -2]}, ROWS[3] | {"steps": [1, -1]}]
    status, output, record = bench("--device", device, "--peers", "torch", rows=rows)
    assert status == 0, output
    assert len(record["rows"]) == len(rows) + 2
    assert all(row["transom"] and row["peers"] and not row["notes"] for row in record["rows"])


@pytest.mark.parametrize(
    ("length", "kwargs"),
    [
        (588_086, {"size": 825_040}),
        (70_001, {"size": 30_000, "align_corners": True}),
        (70_001, {"scale_factor": 1.7}),
        (2_500_000, {"size": 4_300_000}),
    ],
)
def test_long_signals_pass_the_check(length, kwargs, device):
    row = Row("", "interpolate", (1, 1, length), "float32", kwargs={"mode": "linear", **kwargs})
    inputs = make_inputs(row, device, gradient=True)
    result = with_gradient(operator_call(transom.functional, row))(*inputs)
    torch.testing.assert_close(result, expected_result(row, inputs, gradient=True))


def test_seeded_rows_come_from_the_chosen_set_and_seed(command):
    status, output = command("bench", *QUICK, "--views", 1, "--seed", 5, "--json", "out.json")
    assert status == 0, output
    (expected,) = view_rows(1, "cpu", 5)
    rows = json.loads(Path("out.json").read_text())["rows"]
    assert {(row["workload"], *row["shape"]) for row in rows} == {("random_views", *expected.shape)}


@pytest.mark.cuda
@pytest.mark.slow
def test_torch_compile_is_a_peer_on_cuda(bench):
    status, output, record = bench("--device", "cuda", "--peers", "compile", "--only", "dilate")
    assert status == 0, output
    assert [list(row["peers"]) for row in record["rows"]] == [["compile"]] * 2, output


def test_a_wrong_result_is_not_timed_and_fails_the_run(bench, monkeypatch):
    right = transom.functional.avg_pool2d

    def wrong(x, **kwargs):
        result = right(x, **kwargs)
        result[1, 2, 15, 23] += 0.1
        return result

    monkeypatch.setattr(transom.functional, "avg_pool2d", wrong)
    status, output, record = bench("--device", "cpu", "--peers", "none", "--only", "blur|linear")
    assert status == 1
    assert "blur: WrongResultError: result 0 at (1, 2, 15, 23)" in output
    assert [row["transom"] is None for row in record["rows"]] == [True, False]


@pytest.mark.parametrize(
    ("op", "rank", "dtype", "kwargs"),
    [
        ("max_pool1d", 1, "int16", {"kernel_size": 3}),
        ("adaptive_max_pool2d", 2, "int32", {"output_size": 5, "return_indices": True}),
        ("interpolate", 2, "int64", {"size": 5}),
        ("interpolate", 2, "uint8", {"size": 5, "mode": "area"}),
        ("interpolate", 3, "uint8", {"size": 17, "mode": "trilinear"}),
    ],
)
def test_integers_that_pytorch_refuses_are_checked(op, rank, dtype, kwargs, bench, monkeypatch):
    rows = [{"op": op, "shape": [2, 3] + [12] * rank, "dtype": dtype, "kwargs": kwargs}]
    status, output, record = bench("--device", "cpu", "--peers", "torch", rows=rows)
    assert status == 0, output
    assert list(record["rows"][0]["peers"]) == ["torch"]

    right = getattr(transom.functional, op)

    def wrong(*args, **keywords):
        result = right(*args, **keywords)
        (result[0] if isinstance(result, tuple) else result).view(-1)[-1] += 4
        return result

    monkeypatch.setattr(transom.functional, op, wrong)
    status, output, _ = bench("--device", "cpu", "--peers", "none", rows=rows)
    assert status == 1
    assert "WrongResultError" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["modles"], "not a shipped workload (bilinear_sweep, max_pool_sweep, models"),
        (["--peers", "cudnn"], "the peers on cpu are"),
        (["--only", "no-such-row"], "no row's id or operator matches"),
        (["--only", "("], "not a regular expression"),
        (["--random", "-1"], "positive integer"),
        (["--json", "nowhere/out.json"], "existing folder"),
        (["--json", "x" * 300 + "/out.json"], "existing folder"),
        (["--plot", "out.txt"], "must end in"),
    ],
)
def test_mistakes_are_refused_before_anything_is_timed(arguments, message, command):
    status, output = command("bench", "--device", "cpu", *arguments)
    assert status == 2
    assert message in output


QUICK = ("--device", "cpu", "--peers", "none")


@pytest.mark.parametrize(
    ("outputs", "victim"),
    [
        (["--json", "mine.jsonl"], "the input mine.jsonl"),
        (["--json", "symbolic.png"], "the input mine.jsonl"),
        (["--plot", "hard.png"], "the input mine.jsonl"),
        (["--json", "new.png", "--plot", "here/new.png"], "the output of --json"),
        (["--json", "new.png", "--plot", "dangling.png"], "the output of --json"),
    ],
)
def test_an_output_over_another_file_of_the_run_is_refused(outputs, victim, command):
    workload = Path("mine.jsonl")
    workload.write_text(json.dumps(ROWS[1]))
    Path("hard.png").hardlink_to(workload)
    for link, target in {"symbolic.png": workload, "here": ".", "dangling.png": "new.png"}.items():
        Path(link).symlink_to(target)
    message = f"transom bench: {' '.join(outputs[-2:])} would overwrite {victim}\n"
    assert command("bench", workload, *QUICK, *outputs) == (2, message)
    assert json.loads(workload.read_text()) == ROWS[1]


@pytest.mark.parametrize(
    ("record", "picture"),
    [("full.json", "out.png"), *(("out.json", f"full.{kind}") for kind in ("png", "pdf", "svg"))],
)
def test_an_output_that_cannot_be_written_loses_no_other(record, picture, command, full_file):
    Path("mine.jsonl").write_text(json.dumps(ROWS[1]))
    full, other = sorted([record, picture])
    full_file(full)
    status, output = command("bench", "mine.jsonl", *QUICK, "--json", record, "--plot", picture)
    assert status == 2
    assert "geometric means" in output
    assert output.endswith(f"transom bench: cannot write {full}: No space left on device\n")
    assert Path(other).stat().st_size > 0


def test_the_default_workloads_are_the_shipped_ones_whatever_is_in_the_folder(command):
    Path("models").write_text("not a workload")
    status, output = command("bench", *QUICK, "--only", "no-such-row")
    assert status == 2
    assert "no row's id or operator matches" in output


def result(op, ours, device="cuda", **peers):
    row = Row(op, op, (), "float32", workload="models")
    return Result(row, device, False, floor=1, transom=ours, peers=peers)


def test_a_sets_figures_are_geometric_means():
    results = [result("max_pool2d", 1, torch=8, cudnn=2), result("avg_pool2d", 4, torch=32)]
    summaries = {summary.name: summary for summary in summarise(results)}
    both = summaries["models, all pooling"]
    assert (both.score, both.peer_score, both.speedup) == pytest.approx((1 / 2, 1 / 8, 4))
    assert summaries["models, average and adaptive"].score == pytest.approx(1 / 4)


def test_a_row_loses_by_five_per_cent_and_a_third_of_a_microsecond():
    assert result("linear", 106, torch=100).loses_to == "torch"
    assert result("linear", 104, torch=100).loses_to is None
    assert result("linear", 1.2, torch=1).loses_to is None


def test_on_the_cpu_compile_can_beat_a_row_but_is_not_its_best_peer():
    row = result("max_pool2d", 10, "cpu", torch=20, compile=5)
    assert (row.best_peer, row.loses_to) == (20, "compile")
