"""Draws how glassnet stands to each peer on each workload."""

from __future__ import annotations

from pathlib import Path

from comparison import Result
from engines import TITLES

# Okabe and Ito's colours, which colour-blind readers can tell apart, and a shape for each.
STYLES = {
    "mxnet": ("#999999", "s"),
    "onnxruntime": ("#0072b2", "o"),
    "openvino": ("#e69f00", "D"),
    "torch": ("#d55e00", "^"),
}


def draw(results: list[Result], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import FormatStrFormatter, NullLocator

    figure = Figure(figsize=(8, 1.4 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    for peer, (color, marker) in STYLES.items():
        points = [(r.ratios[peer], row) for row, r in enumerate(results) if peer in r.ratios]
        if points:
            axes.scatter(*zip(*points), color=color, marker=marker, label=TITLES[peer], zorder=3)
    for row, result in enumerate(results):
        if result.ratios:
            least = min(result.ratios.values())
            place = {"xytext": (-8, 0), "textcoords": "offset points", "ha": "right"}
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.annotate(f"{least:.2f}", (least, row), va="center", size=9, bbox=backing, **place)

    ratios = [1, *(ratio for result in results for ratio in result.ratios.values())]
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(ratios) / 2, max(ratios) * 1.5)
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("A peer's time over glassnet's: right of the line, glassnet is faster")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(results)), [result.name for result in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.grid(color="#e8e8e8")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "glassnet"}):  # equal figures, equal files
        figure.savefig(path, metadata={"Date": None})
