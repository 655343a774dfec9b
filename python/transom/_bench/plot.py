"""A picture of each row's score beside the peers'."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from transom._bench.results import Result, summarise

_PEER_STYLES = {
    "torch": ("PyTorch", "#d55e00", "x"),
    "compile": ("torch.compile", "#e69f00", "+"),
    "cudnn": ("cuDNN", "#009e73", "2"),
    "onnxruntime": ("ONNX Runtime", "#cc79a7", "1"),
    "openvino": ("OpenVINO", "#56b4e9", "3"),
    "opencv": ("OpenCV", "#009e73", "2"),
}


def save_plot(results: Sequence[Result], title: str, path: Path) -> None:
    panels: dict[tuple[str, bool], list[Result]] = {}
    for result in results:
        if result.score is not None:
            panels.setdefault((result.row.workload, result.gradient), []).append(result)

    columns = max(math.ceil(len(panels) / math.ceil(len(panels) / 3 or 1)), 1)
    lines = max(math.ceil(len(panels) / columns), 1)
    figure = Figure(figsize=(max(4.2 * columns, 6), 3 * lines + 0.9), layout="constrained")
    grid = figure.subplots(lines, columns, sharey=True, squeeze=False)
    for axes, members in zip(grid.flat, panels.values(), strict=False):
        _draw(axes, members)
    for axes in grid.flat[len(panels) :]:
        axes.set_visible(False)
    for axes in grid[:, 0]:
        axes.set_ylabel("score (1 = a plain copy)")

    legend = {
        label: handle
        for axes in grid.flat
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(title)
    save_figure(figure, path, dpi=120)


def save_figure(figure: Figure, path: Path, dpi: int) -> None:
    """Draws in memory first, since matplotlib's PDF writer hides a failed write's OSError."""
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=dpi)
    path.write_bytes(picture.getvalue())


def _draw(axes: Axes, results: list[Result]) -> None:
    results = sorted(results, key=lambda result: -(result.score or 0))
    positions = range(1, len(results) + 1)
    scores = [result.score or math.nan for result in results]
    axes.plot(positions, scores, "o", color="#0072b2", markersize=3.5, label="transom", zorder=3)
    for peer, (label, colour, marker) in _PEER_STYLES.items():
        if any(peer in result.peers for result in results):
            scores = [(r.floor or math.nan) / r.peers.get(peer, math.nan) for r in results]
            axes.plot(positions, scores, marker, color=colour, markersize=4.5, label=label)

    summary = summarise(results)[0]
    means = f"transom {summary.score:.2f}"
    if summary.peer_score:
        means += f", best peer {summary.peer_score:.2g}"
    axes.set_title(f"{summary.name}\n{means}", fontsize=10)
    axes.axhline(1, color="grey", linewidth=0.8)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.set_xticks([])
    axes.set_xlabel(f"{len(results)} rows, by transom's score")
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
