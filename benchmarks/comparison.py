"""Races glassnet against its peers on the workloads, and tabulates the results."""

from __future__ import annotations

import statistics
import sys
from typing import NamedTuple

import limits
from engines import TITLES, WITH_CACHE
from layers import Model
from markdown import MISSING, figure, table
from measuring import relative_error
from processes import Failure
from runs import Run
from trials import Trial, run_trial
from workloads import WORKLOADS


class Result(NamedTuple):
    """One workload's figures, for the engines whose answers were right."""

    name: str
    model: Model
    seconds: dict[str, float]
    peak_bytes: dict[str, int]
    fma_peak: float
    bandwidth: float

    @property
    def ratios(self) -> dict[str, float]:
        """Each peer's time over glassnet's."""
        ours = self.seconds.get("glassnet")
        peers = [engine for engine in self.seconds if engine != "glassnet"]
        return {peer: self.seconds[peer] / ours for peer in peers} if ours else {}


def race(run: Run, name: str) -> Result:
    workload = WORKLOADS[name]
    model = run.model(name, as_onnx="onnxruntime" in workload.peers)
    trials: dict[str, list[Trial]] = {engine: [] for engine in (*workload.peers, "glassnet")}

    def turn(engine: str) -> Trial:
        with run.process(engine, workload.cold) as process:
            trial = process.call(run_trial, engine, model)
        if engine != "mxnet":
            if not trials.get("mxnet"):
                raise Failure(f"{engine}: MXNet gave no answer to check against")
            error = max(map(relative_error, trial.answers, trials["mxnet"][0].answers))
            if error > workload.tolerance:
                raise Failure(f"{engine}: wrong answer, relative error {error:.1e}")
        return trial

    needs_warm_cache = workload.kind in ("start", "rebind") and not workload.cold
    for _ in range(run.rounds):
        for engine, earlier in list(trials.items()):
            try:
                if needs_warm_cache and engine in WITH_CACHE and not earlier:
                    turn(engine)
                earlier.append(turn(engine))
            except Failure as failure:
                run.problems.append(f"{name}: {failure}")
                del trials[engine]

    seconds = {engine: min(t.seconds for t in each) for engine, each in trials.items()}
    print(name, *(f"{e} {figure(s * 1e3)} ms" for e, s in seconds.items()), file=sys.stderr)
    return Result(
        name,
        model,
        seconds,
        {engine: max(t.peak_bytes for t in each) for engine, each in trials.items()},
        limits.fma_peak(run.target, run.threads),
        limits.bandwidth(run.target, run.threads, model.least_bytes),
    )


def describe(results: list[Result]) -> str:
    parts = [
        "### Time, ms",
        _by_engine(results, [result.seconds for result in results], 1e3),
        "### A peer's time over glassnet's",
        _ratios(results),
    ]
    if steady := [each for each in results if each.model.workload.kind in ("infer", "train")]:
        parts += ["### Share of the limit", _shares(steady)]
    parts += [
        "### Peak resident memory, MB",
        _by_engine(results, [result.peak_bytes for result in results], 1e-6),
    ]
    return "\n\n".join(parts)


def _by_engine(results: list[Result], values: list[dict[str, float]], scale: float) -> str:
    rows = (
        [result.name, *(figure(row[e] * scale) if e in row else MISSING for e in TITLES)]
        for result, row in zip(results, values)
    )
    return table(["Workload", *TITLES.values()], rows)


def _ratios(results: list[Result]) -> str:
    peers = [engine for engine in TITLES if engine != "glassnet"]
    header = ["Workload", *map(TITLES.__getitem__, peers), "Fastest peer"]
    rows, by_kind = [], {}
    for result in results:
        least = min(result.ratios.values(), default=None)
        ratios = [*map(result.ratios.get, peers), least]
        rows.append([result.name, *(f"{ratio:.2f}" if ratio else MISSING for ratio in ratios)])
        by_kind.setdefault(result.model.workload.kind, []).append(least)
    for kind in ("infer", "train"):
        if len(ratios := by_kind.get(kind, [])) > 1 and all(ratios):
            mean = f"{statistics.geometric_mean(ratios):.2f}"
            rows.append([f"geometric mean, {kind}", *[""] * len(peers), mean])
    return table(header, rows)


def _shares(results: list[Result]) -> str:
    peak, rows = max(result.fma_peak for result in results), []
    for result in results:
        flops, size = result.model.flops, result.model.least_bytes
        limit, cause = max(
            (flops / peak, f"FMA, {figure(peak / 1e9)} GFLOP/s"),
            (size / result.bandwidth, f"memory, {figure(result.bandwidth / 1e9)} GB/s"),
        )
        peers = [seconds for engine, seconds in result.seconds.items() if engine != "glassnet"]
        times = result.seconds.get("glassnet"), min(peers, default=None)
        shares = (f"{limit / seconds:.0%}" if seconds else MISSING for seconds in times)
        rows.append([result.name, f"{flops / 1e9:.3g}", figure(size / 1e6), cause, *shares])
    return table(["Workload", "GFLOP", "MB", "Limit", "glassnet", "Fastest peer"], rows)
