"""Times the fused operators beside transom's two steps, and gives the peak memory of each.

The rows are those of the `segmentation` workload, and a loss is timed with its gradient.
`--segformer` instead trains Hugging Face's default SegFormer on a GPU, with and without transom.
"""

import argparse
import contextlib
import copy
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

import transom
from transom._bench import calls, fused, timing
from transom._bench.rows import Row, load_rows

STEPS = 20


def peak_megabytes(call: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.max_memory_allocated() / 1e6


def measure(row: Row, forward: calls.Call, inputs: calls.Inputs) -> tuple[float, float]:
    """Milliseconds, and the peak memory of a GPU with the inputs."""
    call = calls.with_gradient(forward) if row.backward else forward
    call(*inputs)
    memory = peak_megabytes(lambda: call(*inputs)) if inputs[0].is_cuda else float("nan")
    milliseconds = timing.time_call(call, [inputs]) / 1e3
    timing.release_memory(inputs[0].device.type)
    return milliseconds, memory


def compare_rows(device: str) -> None:
    print(
        f"{'':<24}{'fused, ms':>10}{'two steps':>11}{'times':>7}{'fused, MB':>11}{'two steps':>11}"
    )
    for row in load_rows("segmentation", device):
        inputs = calls.make_inputs(row, device, row.backward)
        ours = measure(row, calls.operator_call(transom.functional, row), inputs)
        steps = measure(row, fused.two_steps(transom.functional.interpolate, row), inputs)
        print(
            f"{row.id:<24}{ours[0]:10.3f}{steps[0]:11.3f}{steps[0] / ours[0]:7.1f}"
            f"{ours[1]:11.0f}{steps[1]:11.0f}",
            flush=True,
        )


def train(model: Any, images: torch.Tensor, labels: torch.Tensor, fuses: bool) -> list[float]:
    """Prints the cost of a step, and returns the losses."""
    model = copy.deepcopy(model).to("cuda", memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, fused=True)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            if fuses:
                loss = transom.functional.interpolate_cross_entropy(model(images).logits, labels)
            else:
                loss = model(images, labels).loss
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        return loss.detach()

    torch.manual_seed(0)
    with transom.enabled() if fuses else contextlib.nullcontext():
        losses = [float(step()) for _ in range(STEPS)]
        transom._native.finish_background_work()
        step()
        milliseconds, memory = timing.time_kernels(step) / 1e3, peak_megabytes(step)
    name = "transom" if fuses else "PyTorch"
    print(f"{name}: {milliseconds:.1f} ms of kernels, and {memory:.0f} MB at the peak", flush=True)
    return losses


def compare_segformer() -> None:
    import transformers

    torch.manual_seed(0)
    model = transformers.SegformerForSemanticSegmentation(
        transformers.SegformerConfig(num_labels=150)
    )
    # Squares of one class, each with its colour, so that there is something to learn.
    labels = F.interpolate(torch.rand(16, 1, 8, 8, device="cuda") * 150, (512, 512))[:, 0].long()
    images = torch.randn(150, 3, device="cuda")[labels].permute(0, 3, 1, 2)
    theirs, ours = (train(model, images, labels, fuses) for fuses in (False, True))
    gap = max(abs(a - b) for a, b in zip(theirs, ours, strict=True))
    print(
        f"The loss goes from {theirs[0]:.4f} to {theirs[-1]:.4f}, and differs by at most {gap:.4f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--segformer", action="store_true")
    arguments = parser.parse_args()
    compare_segformer() if arguments.segformer else compare_rows(arguments.device)


if __name__ == "__main__":
    main()
