"""Runs many seeds in several workers, shrinks what fails, and keeps the figures."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from fuzzing.layers import OPERATORS
from fuzzing.shrinking import shrink
from fuzzing.workers import Worker


class Campaign:
    def __init__(self, settings, report):
        """`report(seed, outcome)` hears of each finding, once it is shrunk."""
        self._settings, self._report = settings, report
        self._lock, self._start = threading.Lock(), time.monotonic()
        self.figures, self.operators, self.findings = Counter(), set(), Counter()

    def run(self, seeds, jobs=1, seconds=float("inf")):
        self._seeds, self._end = iter(seeds), time.monotonic() + seconds
        with ThreadPoolExecutor(jobs) as threads:
            try:
                for job in [threads.submit(self._work) for _ in range(jobs)]:
                    job.result()
            finally:
                self._end = 0
        return self

    def _work(self):
        with Worker(self._settings) as worker:
            while time.monotonic() < self._end and (seed := next(self._seeds, None)) is not None:
                case, finding, figures = outcome = worker.run(seed)
                if finding and case and finding.kind != "hang":
                    outcome = shrink(outcome, worker.run)
                with self._lock:
                    self.figures.update(figures, graphs=1)
                    if finding:
                        self.findings[finding.kind.partition(" (")[0]] += 1
                        self._report(seed, outcome)
                    elif figures["runs"]:
                        self.operators.update(step.op for step in case.steps)
                        self.figures.update(differentiated=bool(case.requests))

    def __str__(self):
        figures, findings = self.figures, self.findings
        bounded = 1 - figures["open"] / max(figures["elements"], 1)
        others = findings.total() - findings["crash"] - findings["hang"]
        return (
            f"{(time.monotonic() - self._start) / 60:.1f} min on {self._settings.context}: "
            f"{figures['graphs']:,} graphs ({figures['differentiated']:,} with gradients), "
            f"{figures['runs']:,} bindings run and {figures['refusals']:,} rightly refused, "
            f"{len(self.operators)} of {len(OPERATORS)} operators, "
            f"{figures['elements']:,} elements ({bounded:.1%} bounded); "
            f"{findings['crash']} crashes, {findings['hang']} hangs, {others} other findings"
        )
