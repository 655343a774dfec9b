"""`transom bench`: times workload rows beside the peers and a plain copy."""

import argparse
import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import Progress

from transom._bench import report
from transom._bench.host import HostTime, host_times
from transom._bench.machine import describe_machine
from transom._bench.plot import save_plot
from transom._bench.random_rows import random_rows
from transom._bench.results import Result
from transom._bench.rows import Row, WorkloadError, find_workload, load_rows, shipped_paths
from transom._bench.session import PEERS, Session, default_peers, is_installed
from transom._bench.timing import keep_freed_memory
from transom._bench.trial import one_line
from transom._bench.view_rows import view_rows
from transom._cli.console import make_console
from transom._cli.devices import choose_device
from transom._cli.errors import CommandError
from transom._cli.outputs import WriteFailures, check_distinct


def run(options: argparse.Namespace) -> int:
    device = choose_device(options.device)
    peers = _choose_peers(options.peers, device)
    workloads = _choose_workloads(options)
    check_distinct({"--json": options.json, "--plot": options.plot}, workloads)
    rows = _choose_rows(workloads, options, device)

    keep_freed_memory()
    console = make_console()
    machine = describe_machine(device)
    title = machine.get("gpu") or f"{machine['processor']}, {machine['torch threads']} threads"
    title += f", PyTorch {torch.__version__}"
    console.print(title)

    results: list[Result] = []
    host: list[HostTime] = []
    complete = False
    try:
        host = host_times(device)
    except RuntimeError as error:
        console.print(f"The tiny calls failed: {one_line(error)}")
    # An interrupted run still reports the rows that it reached.
    with contextlib.suppress(KeyboardInterrupt):
        _measure(Session(rows, device, peers), results)
        complete = True

    failures = WriteFailures()
    if options.json:
        record = {"device": device, "machine": machine, "peers": peers, "complete": complete}
        text = json.dumps(record | report.as_json(results, host), indent=1)
        with failures.noted(options.json):
            options.json.write_text(text + "\n")
    report.print_rows(console, results, peers)
    report.print_summary(console, results, host)
    if options.plot:
        with failures.noted(options.plot):
            save_plot(results, title, options.plot)
    failures.raise_any()
    return 0 if complete and host and not any(result.error for result in results) else 1


def _measure(session: Session, results: list[Result]) -> None:
    # Redrawn between rows only, so that no thread competes with a timed call.
    progress = Progress(console=Console(stderr=True), auto_refresh=False, transient=True)
    with contextlib.closing(session), progress:
        task = progress.add_task("compiling", total=1)
        for share in session.build():
            progress.update(task, completed=share, refresh=True)
        progress.reset(task, total=len(session.cases), description="timing")
        for row, gradient in session.cases:
            results.append(session.measure(row, gradient))
            progress.update(task, advance=1, refresh=True)


def _choose_peers(listed: str | None, device: str) -> Sequence[str]:
    if listed is None:
        return default_peers(device)
    peers = [] if listed == "none" else list(dict.fromkeys(listed.split(",")))
    for peer in peers:
        if peer not in PEERS[device]:
            raise CommandError(f"the peers on {device} are {','.join(PEERS[device])}; got {peer!r}")
        if not is_installed(peer):
            raise CommandError(f"the {peer} peer needs the extra: pip install '.[peers]'")
    return peers


def _choose_workloads(options: argparse.Namespace) -> list[Path]:
    if not (options.files or options.random or options.views):
        return shipped_paths()
    try:
        return [find_workload(source) for source in options.files]
    except (WorkloadError, OSError) as error:
        raise CommandError(error) from error


def _choose_rows(workloads: Sequence[Path], options: argparse.Namespace, device: str) -> list[Row]:
    try:
        rows = [row for path in workloads for row in load_rows(path, device)]
        pattern = re.compile(options.only or "")
    except (WorkloadError, OSError) as error:
        raise CommandError(error) from error
    except re.error as error:
        raise CommandError(f"--only is not a regular expression: {error}") from error
    if device == "mps":  # Where the fused operators are PyTorch's two steps.
        rows = [row for row in rows if not row.is_fused]
    rows += random_rows(options.random, device, options.seed)
    rows += view_rows(options.views, device, options.seed)
    rows = [row for row in rows if pattern.search(row.id) or pattern.search(row.op)]
    if not rows:
        raise CommandError(f"no row's id or operator matches {options.only!r}")
    return rows
