"""Runs random graphs, compiled and in the NumPy interpreter, and reports where they differ."""

import argparse
import itertools
import os
import sys
import tempfile
from pathlib import Path

from fuzzing.campaign import Campaign
from fuzzing.cases import Case
from fuzzing.layers import OPERATORS
from fuzzing.workers import Settings, Worker


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzzing", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, default=60)
    add("--jobs", type=int, default=2)
    add("--seed", type=int, default=0, help="the first one; each graph has the next")
    add("--graphs", type=int, help="stop after this many")
    add("--context", default="cpu", help="such as gpu(0); --prelude emulated_gpu provides one")
    add("--operators", nargs="+", default=(), choices=OPERATORS, metavar="NAME", help="no others")
    add("--prelude", default="", metavar="MODULE[:FUNCTION]", help="what each worker runs first")
    add("--cpu-seconds", type=float, default=Settings().cpu_seconds, help="more is a hang")
    add("--findings", type=Path, default=Path("build/findings"), help="where they are saved")
    add("--replay", type=Path, nargs="+", metavar="FILE", help="run saved findings instead")
    options = parser.parse_args()
    settings = Settings(*(getattr(options, name) for name in Settings._fields))

    def report(seed, outcome):
        print(f"seed {seed}: {outcome.finding}\n{outcome.case or ''}\n", flush=True)
        if outcome.case:
            options.findings.mkdir(parents=True, exist_ok=True)
            (options.findings / f"{seed}.json").write_text(outcome.case.to_json())

    if options.replay:
        return replay(options.replay, settings)
    seeds = itertools.islice(itertools.count(options.seed), options.graphs)
    campaign = Campaign(settings, report).run(seeds, options.jobs, 60 * options.minutes)
    print(campaign)
    return bool(campaign.findings)


def replay(paths, settings):
    failures = 0
    with Worker(settings) as worker:
        for path in paths:
            case, finding, _ = worker.run(Case.from_json(path.read_text()))
            print(f"{path}: {finding}\n{case}\n" if finding else f"{path}: passes", flush=True)
            failures += bool(finding)
    return bool(failures)


with tempfile.TemporaryDirectory(prefix="glassnet-fuzzing-") as cache:
    os.environ.setdefault("GLASSNET_CACHE_DIR", cache)  # so the user's kernels are not evicted
    sys.exit(main())
