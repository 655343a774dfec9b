"""Times recorded calls through `torch.nn.functional`, with `enable()` off and on."""

import contextlib
import json
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import torch
import torch.nn.functional as F

from transom._bench import calls, timing, traffic
from transom._bench.rows import Row, parse_row
from transom._bench.trial import one_line
from transom._enable import disable, enabled

from .recording import Noted, Recording

_MOST_TIMED = 200

_Item = TypeVar("_Item")
Timed = tuple[dict[str, Any], int, float, float, str | None]
"""The fields of a `Call`."""


def time_calls(recording: Recording) -> tuple[list[Timed], dict[str, int]]:
    left_out = recording.left_out.copy()
    cases = sorted(_cases(recording), key=lambda case: -case[2] * math.prod(case[0].row["shape"]))
    for _, _, count in cases[_MOST_TIMED:]:
        left_out[f"they are not among the {_MOST_TIMED} largest"] += count
    timed: list[Timed] = []
    for noted, gradient, count in _with_progress(cases[:_MOST_TIMED]):
        fields = {"id": f"{noted.row['op']}-{len(timed) + 1}", **noted.row, "backward": gradient}
        try:
            row = parse_row(json.dumps(fields).encode(), 0, "profile", noted.device)
            theirs, ours = (_microseconds(row, noted.device, is_on) for is_on in (False, True))
        except (RuntimeError, ValueError, TypeError) as error:
            left_out[one_line(error)] += count
        else:
            timed.append((fields, count, theirs, ours, noted.fuses_with))
    return timed, dict(left_out)


def _cases(recording: Recording) -> Iterator[tuple[Noted, bool, int]]:
    for noted in recording.calls.values():
        gradients = min(noted.gradients, noted.count)
        for gradient, count in (True, gradients), (False, noted.count - gradients):
            if count:
                yield noted, gradient, count


def _with_progress(cases: list[_Item]) -> Iterable[_Item]:
    if not sys.stderr.isatty():
        return cases
    with contextlib.suppress(ModuleNotFoundError):
        from rich.console import Console
        from rich.progress import track

        # Redrawn between calls only, so that no thread competes with a timed one.
        console = Console(stderr=True)
        return track(cases, "timing", auto_refresh=False, console=console, transient=True)
    return cases


def _microseconds(row: Row, device: str, is_on: bool) -> float:
    copies = timing.rotation(traffic.moved_bytes(row, row.backward), device)
    forward = calls.operator_call(F, row)
    with (
        enabled(linear=True),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device, enabled=False),
    ):
        if not is_on:
            disable()  # Until the block ends.
        sets = [calls.make_inputs(row, device, row.backward) for _ in range(copies)]
        time = timing.time_call(calls.with_gradient(forward) if row.backward else forward, sets)
    timing.release_memory(device)
    return time
