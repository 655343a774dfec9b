"""A run's results as tables and as JSON."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from transom._bench.host import HostTime
from transom._bench.results import Result, summarise

_MOST_NOTES = 12


def as_json(results: Sequence[Result], host: Sequence[HostTime]) -> dict[str, Any]:
    return {
        "unit": "microseconds",
        "summary": [dataclasses.asdict(summary) for summary in summarise(results)],
        "host": [dataclasses.asdict(time) for time in host],
        "rows": [_row_json(result) for result in results],
    }


def _row_json(result: Result) -> dict[str, Any]:
    fields = dataclasses.asdict(result)
    del fields["device"]
    return {**fields.pop("row"), **fields, "score": result.score, "speedup": result.speedup}


def print_table(console: Console, heads: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    """Prints nothing if there are no lines."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for position, head in enumerate(heads):
        is_text = position == 0 or head in ("kernel", "peer")
        table.add_column(head, justify="left" if is_text else "right", overflow="fold")
    for line in lines:
        table.add_row(*map(_cell, line))
    if table.row_count:
        console.print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{3 if value < 0.1 else 2 if value < 100 else 0}f}"
    return "-" if value is None else str(value)


def print_rows(console: Console, results: Sequence[Result], peers: Sequence[str]) -> None:
    def line(r: Result) -> tuple[object, ...]:
        times = r.floor, "FAILED" if r.error else r.transom, *map(r.peers.get, peers)
        return r.label, r.bytes / 1e6, *times, r.score, r.speedup, r.kernel

    heads = "MB", "floor", "transom", *peers, "score", "x best peer", "kernel"
    print_table(console, ("row (times in µs)", *heads), map(line, results))


def print_summary(console: Console, results: Sequence[Result], host: Sequence[HostTime]) -> None:
    notes = [f"{r.label}: {peer}: {note}" for r in results for peer, note in r.notes.items()]
    _print_notes(console, "Peers that failed or were wrong", notes)
    print_table(
        console,
        ("slower than a peer", "transom µs", "peer µs", "peer"),
        ((r.label, r.transom, r.peers[r.loses_to], r.loses_to) for r in results if r.loses_to),
    )
    heads = ["geometric means", "rows", "failed", "score", "best peer's score", "x best peer"]
    if any(result.score_back_to_back for result in results):
        heads.append("score back to back")
    summaries = (dataclasses.astuple(summary)[: len(heads)] for summary in summarise(results))
    print_table(console, heads, summaries)
    print_table(
        console,
        ("host time per tiny call", "transom µs", "PyTorch µs", "share"),
        ((time.op, time.transom, time.torch, time.transom / time.torch) for time in host),
    )
    _print_notes(console, "Failed", [f"{r.label}: {r.error}" for r in results if r.error])


def _print_notes(console: Console, title: str, notes: Sequence[str]) -> None:
    if notes:
        more = ["... and more, which --json lists"] if len(notes) > _MOST_NOTES else []
        lines = [f"{title} ({len(notes)}):", *notes[:_MOST_NOTES], *more]
        console.print("\n  ".join(lines), soft_wrap=True)
