"""`transom check`: compares every operator and gradient with the float64 result."""

import argparse
import collections
import platform
from collections.abc import Sequence
from typing import Any

import transom
from transom._bench.calls import as_tensors, make_inputs, with_gradient
from transom._bench.check_rows import check_rows
from transom._bench.checking import check_transom, expected_result
from transom._bench.machine import describe_machine
from transom._bench.rows import Row
from transom._bench.trial import one_line
from transom._cli.devices import choose_device

_MOST_LISTED = 20


def run(options: argparse.Namespace) -> int:
    device = choose_device(options.device)
    facts = {"device": device, "system": platform.platform(), **describe_machine(device)}
    for label, value in facts.items():
        print(f"{label}: {value}")
    print(flush=True)
    return report(check_rows(), device)


def report(rows: Sequence[Row], device: str) -> int:
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    faults = []
    for row in rows:
        try:
            outcome = "right" if _check(row, device) else "without a reference"
        except Exception as error:  # One row's failure must not end the report.
            outcome = "WRONG"
            faults.append(f"{row.op} {row.dtype} {row.layout} {row.kwargs}: {one_line(error)}")
        counts[row.op][outcome] += 1
    for op, outcomes in sorted(counts.items()):
        print(f"{op:<20}", ", ".join(f"{count} {name}" for name, count in outcomes.items()))
    print(*faults[:_MOST_LISTED], sep="\n")
    print(f"{len(faults)} of {len(rows)} checks failed.")
    return int(bool(faults))


def _check(row: Row, device: str) -> bool:
    """False if the installed PyTorch lacks the operator's mode."""
    inputs = make_inputs(row, device, row.backward)
    wide = tuple(each.cpu().double() if row.is_floating else each.cpu() for each in inputs)
    try:
        expected = expected_result(row, wide, row.backward)
    except (NotImplementedError, ValueError):
        return False

    def planned(*tensors: Any) -> Any:
        """A plan hands nothing to PyTorch."""
        return transom.plan(row.op, *tensors, **row.arguments)(*tensors)

    results = (with_gradient(planned) if row.backward else planned)(*inputs)
    check_transom(row, tuple(each.cpu() for each in as_tensors(results)), expected)
    return True
