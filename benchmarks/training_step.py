"""Times whole training steps of public models, with and without `transom.enable()`.

A step is forward, loss, backward and SGD, in channels-last under bfloat16 autocast. The result is a
Markdown table. The "graphed" modes replay the eager or the compiled step as a CUDA graph, so that a
slow host cannot hide the device's time.

Models warm up or compile side by side, in processes of their own, and are then timed one at a time
on a quiet machine. PyTorch and transom take turns in one process, so that the host's speed cancels:
the speed-up is the median over the rounds, followed by its quartiles.
"""

import argparse
import contextlib
import functools
import itertools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
import torchvision

import transom

MODELS = {
    "deeplabv3_mobilenet_v3_large": (32, 3, 480, 480),
    "googlenet": (128, 3, 224, 224),
    "s3d": (8, 3, 32, 224, 224),
    "lraspp_mobilenet_v3_large": (32, 3, 480, 480),
    "vgg16": (64, 3, 224, 224),
    "poolformer_s12": (128, 3, 224, 224),
    "resnet50": (128, 3, 224, 224),
}
WARM_UP_STEPS = 3
MODELS_AT_ONCE = 7
"""How many may run steps while they warm up. Each takes up to 8 GiB."""
CONTENDERS: dict[str, Callable[[], Any]] = {
    "PyTorch": contextlib.nullcontext,
    "transom": transom.enabled,
}

Step = Callable[[], None]


class Task(NamedTuple):
    model: str
    shape: list[int]
    device: str
    is_compiled: bool
    contenders: tuple[str, ...]


class Round(NamedTuple):
    milliseconds: float
    peak_bytes: int
    calls: int
    handed_off: int


def build(name: str) -> Any:
    if name == "poolformer_s12":
        import timm

        return timm.create_model(name)
    if name == "googlenet":
        return torchvision.models.googlenet(aux_logits=False, init_weights=False)
    options = {"weights_backbone": None} if "mobilenet" in name else {}
    return torchvision.models.get_model(name, **options)


def make_steps(task: Task, wrap: Callable[[Any], Any]) -> dict[str, Step]:
    """Compiled code keeps the operators that it was built with, so each contender wraps anew."""
    name, shape, device = task[:3]
    layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    torch.manual_seed(0)
    model = build(name).to(device, memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    images = torch.randn(shape, device=device).contiguous(memory_format=layout)
    is_dense = "mobilenet" in name
    labels = torch.randint(21, (shape[0], *(shape[2:] if is_dense else ())), device=device)

    def step(forward: Any) -> None:
        with torch.autocast(device, torch.bfloat16):
            output = forward(images)
            loss = torch.nn.functional.cross_entropy(output["out"] if is_dense else output, labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return {each: functools.partial(step, wrap(model)) for each in task.contenders}


def graphed(step: Step) -> Step:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        step()
    return graph.replay


def warmed_steps(task: Task, gate: Any) -> dict[str, Step]:
    """Passes `gate` before the first kernel runs. Compiling needs almost no device memory."""
    has_passed = False

    def pass_gate() -> None:
        nonlocal has_passed
        has_passed = has_passed or gate.acquire()

    def compiled(model: Any) -> Any:
        # A back end of its own keeps this code apart from the other contender's.
        def inductor(graph: Any, examples: Any) -> Any:
            with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
                code = torch._dynamo.lookup_backend("inductor")(graph, examples)
            pass_gate()
            return code

        return torch.compile(model, backend=inductor)

    try:
        steps = make_steps(task, compiled if task.is_compiled else lambda model: model)
        if not task.is_compiled:
            pass_gate()
        for contender, step in steps.items():
            with CONTENDERS[contender]():
                for _ in range(WARM_UP_STEPS):
                    step()
        torch.cuda.empty_cache()
    finally:
        if has_passed:
            gate.release()
    return steps


def time_round(step: Step, device: str, steps: int) -> Round:
    def counts() -> list[int]:
        report = transom.report()
        return [sum(each.values()) for each in (report.calls, report.handed_off)]

    on_gpu = device == "cuda"
    step()
    if on_gpu:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    before = counts()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    if on_gpu:
        torch.cuda.synchronize()
    milliseconds = (time.perf_counter() - start) * 1e3 / steps
    per_step = [(now - then) // steps for now, then in zip(counts(), before, strict=True)]
    return Round(milliseconds, torch.cuda.max_memory_allocated() if on_gpu else 0, *per_step)


def serve(task: Task, gate: Any, parent: Connection) -> None:
    """Says when it is warm, and then answers each (mode, contender, steps) with a `Round`."""
    if task.device == "cuda":
        torch.set_num_threads(1)
    steps = warmed_steps(task, gate)
    replays: dict[str, Step] = {}
    parent.send(None)
    while True:
        mode, contender, count = parent.recv()
        step = steps[contender]
        with CONTENDERS[contender]():
            if mode.endswith("graphed"):
                step = replays[contender] = replays.get(contender) or graphed(step)
            parent.send(time_round(step, task.device, count))


class Worker:
    """A process that runs one task. Its methods raise EOFError or OSError once it has ended."""

    processes = multiprocessing.get_context("spawn")

    def __init__(self, task: Task, gate: Any) -> None:
        self.task = task
        self._pipe, theirs = self.processes.Pipe()
        self._process = self.processes.Process(target=serve, args=(task, gate, theirs))
        self._process.start()
        theirs.close()

    def wait_until_warm(self, deadline: float) -> None:
        if self._pipe.poll(max(0, deadline - time.monotonic())):
            self._pipe.recv()
        else:
            self.stop()

    def time_round(self, mode: str, contender: str, steps: int) -> Round:
        self._pipe.send((mode, contender, steps))
        return Round(*self._pipe.recv())

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


@contextlib.contextmanager
def warm_workers(tasks: Sequence[Task], patience: float) -> Iterator[list[Worker]]:
    deadline = time.monotonic() + patience
    gate = Worker.processes.Semaphore(MODELS_AT_ONCE)
    # Inductor would give each process as many compilers as there are cores.
    compilers = 3 * (os.cpu_count() or 1) // len(tasks)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(max(1, min(compilers, os.cpu_count() or 1)))
    workers: list[Worker] = []
    try:
        workers.extend(Worker(task, gate) for task in tasks)
        for worker in workers:
            with contextlib.suppress(EOFError, OSError):
                worker.wait_until_warm(deadline)
        yield workers
    finally:
        for worker in workers:
            worker.stop()


def compare(worker: Worker, mode: str, rounds: int, steps: int) -> list[str]:
    turns = list(CONTENDERS)
    results: dict[str, list[Round]] = {contender: [] for contender in CONTENDERS}
    try:
        for _ in range(rounds):
            for contender in turns:
                results[contender].append(worker.time_round(mode, contender, steps))
            turns.reverse()
    except (EOFError, OSError):
        return ["failed, or was not ready in time"]
    stock, ours = results.values()
    ratios = [a.milliseconds / b.milliseconds for a, b in zip(stock, ours, strict=True)]
    low, median, high = statistics.quantiles(ratios, method="inclusive")
    times = [statistics.median(each.milliseconds for each in side) for side in (stock, ours)]
    cells = [f"{times[0]:.1f}", f"{times[1]:.1f}", f"{median:.2f} ({low:.2f} to {high:.2f})"]
    if mode.endswith("graphed"):  # A replay allocates nothing and calls nothing.
        return [*cells, "-", "-", "-"]
    peaks = [
        f"{peak / 2**30:.2f}" if (peak := side[-1].peak_bytes) else "-" for side in (stock, ours)
    ]
    return [*cells, *peaks, f"{ours[-1].calls}, {ours[-1].handed_off}"]


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_rows(options: argparse.Namespace, modes: Sequence[str]) -> None:
    is_compiled = modes[0].startswith("compiled")
    tasks = []
    for name in dict.fromkeys(options.models or MODELS):
        shape = list(MODELS[name])
        shape[0] = options.batch or shape[0]
        shape[-2:] = [options.side or side for side in shape[-2:]]
        tasks.append(Task(name, shape, options.device, is_compiled, tuple(CONTENDERS)))
    if is_compiled:
        halves = [task._replace(contenders=(each,)) for task in tasks for each in CONTENDERS]
        with warm_workers(halves, options.patience):
            pass  # They have filled Inductor's cache, side by side.
    with warm_workers(tasks, options.patience) as workers:
        for worker in workers:
            for mode in modes:
                cells = compare(worker, mode, options.rounds, options.steps)
                print_row(worker.task.model, "x".join(map(str, worker.task.shape)), mode, *cells)
            worker.stop()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    modes = ["eager", "graphed", "compiled", "compiled-graphed"]
    parser.add_argument("--modes", nargs="+", choices=modes)
    parser.add_argument("--rounds", type=int, default=6, help="for each contender")
    parser.add_argument("--steps", type=int, default=4, help="timed in each round")
    parser.add_argument("--batch", type=int, help="in place of the model's usual batch size")
    parser.add_argument("--side", type=int, help="in place of the usual height and width")
    parser.add_argument(
        "--patience",
        type=float,
        default=3600,
        help="seconds that a model has to warm up or compile",
    )
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    if options.rounds < 2 or options.steps < 1:
        parser.error("it takes at least two rounds of one step")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA device; try --device cpu with a small --batch")
    usable = [mode for mode in modes if not mode.endswith("graphed") or options.device == "cuda"]
    if not set(options.modes or ()) <= set(usable):
        parser.error("the graphed modes need --device cuda")
    options.modes = [mode for mode in usable if mode in (options.modes or usable)]
    return options


def main() -> None:
    options = parse_options()
    hardware = torch.cuda.get_device_name() if options.device == "cuda" else "CPU"
    print(f"{hardware}, PyTorch {torch.__version__}\n")
    figures = ["PyTorch, ms", "transom, ms", "speed-up", "PyTorch, GiB", "transom, GiB"]
    columns = ["model", "input", "mode", *figures, "transom's calls a step, and hand-offs"]
    print_row(*columns)
    print_row(*["---"] * len(columns))
    for _, modes in itertools.groupby(options.modes, lambda mode: mode.startswith("compiled")):
        print_rows(options, list(modes))


if __name__ == "__main__":
    main()
