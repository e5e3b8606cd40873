"""Time glassnet beside its peers, on an otherwise idle Linux machine.

Without names, everything is measured and docs/performance.md gets the figures and a chart. With
names, the figures are only printed. Run benchmarks/install_peers.sh first.
"""

from __future__ import annotations

import argparse
import importlib.util
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import chart
import comparison
import cores
import engines
import matmul
import overheads
import page
import published
import work_split
import zoo
from processes import Failure
from runs import Run
from workloads import WORKLOADS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
SECTIONS: dict[str, Callable[[Run], str]] = {
    "matmul": matmul.describe,
    "cores": cores.describe,
    "split": work_split.describe,
    "published": published.describe,
    "zoo": zoo.describe,
    "narrow": published.describe_narrow,
    "shapes": published.describe_new_shapes,
    "eager": overheads.describe_eager,
}
KINDS = list(dict.fromkeys(workload.kind for workload in WORKLOADS.values()))


def conditions(run: Run, peers: Collection[str]) -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    versions = [f"{name} {engines.version(name)}" for name in ("glassnet", "llvmlite", "numpy")]
    for peer in filter(peers.__contains__, engines.TITLES):
        with run.process(peer) as process:
            versions.append(f"{engines.TITLES[peer]} {process.call(engines.version, peer)}")
    return (
        f"Hardware: {model[1] if model else platform.machine()}, {run.target.name}, "
        f"threads: {run.threads}. Rounds: {run.rounds}.\n"
        f"Software: Python {platform.python_version()}, {', '.join(versions)}."
    )


def measure(run: Run, names: Collection[str], picture: Path | None) -> Iterator[str]:
    """The parts of the report, each as soon as it is measured."""
    workloads = [name for name, each in WORKLOADS.items() if name in names or each.kind in names]
    peers = {peer for name in workloads for peer in WORKLOADS[name].peers}
    yield conditions(run, peers | ({"mxnet"} if "eager" in names else set()))
    if results := [comparison.race(run, name) for name in workloads]:
        if picture:
            chart.draw(results, picture)
            yield f"![Each peer's time over glassnet's, by workload]({picture.name})"
        yield comparison.describe(results)
    for name in filter(names.__contains__, SECTIONS):
        try:
            yield SECTIONS[name](run)
        except Failure as failure:
            run.problems.append(f"{name}: {failure}")


def parse_arguments() -> argparse.Namespace:
    groups = {"workloads": WORKLOADS, "kinds of workload": KINDS, "sections": SECTIONS}
    listing = "; ".join(f"{title}: {', '.join(names)}" for title, names in groups.items())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=listing)
    parser.add_argument("--rounds", type=int, default=1, help="the best one counts (default: 1)")
    parser.add_argument("--page", type=Path, help="the page to update, even if there are names")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names).difference(*groups.values()):
        parser.error(f"unknown: {', '.join(sorted(unknown))}. There are {listing}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not options.names:
        options.names, options.page = [*WORKLOADS, *SECTIONS], options.page or PAGE
    if options.page:
        if not importlib.util.find_spec("matplotlib"):
            parser.error("the chart needs matplotlib: install glassnet with the extra [bench]")
        try:
            page.split(options.page)
        except (OSError, ValueError) as error:
            parser.error(str(error))
    return options


def main() -> int:
    options, parts = parse_arguments(), []
    with tempfile.TemporaryDirectory() as folder:
        run = Run(Path(folder), options.rounds)
        for part in measure(run, options.names, options.page and options.page.with_suffix(".svg")):
            print(part, end="\n\n", flush=True)
            parts.append(part)
    if run.problems:
        parts += ["### Failures", "\n".join(f"    {problem}" for problem in run.problems)]
        print(*parts[-2:], sep="\n\n")
    if options.page:
        page.update(options.page, "\n\n".join(parts))
    return 1 if run.problems else 0


if __name__ == "__main__":
    sys.exit(main())
