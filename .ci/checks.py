"""`glassnet check` on a folder of checkpoints, in one process: `checks.py SHARED [NAME...]`."""

from __future__ import annotations

import importlib
import itertools
import json
import sys
from pathlib import Path

import glassnet as mx


def main(shared: str, *names: str) -> int:
    # That script knows the weights and the range of inputs that suit each model.
    sys.path.insert(0, shared)
    forward_runs = importlib.import_module("check_checkpoints").forward_runs
    root = Path(shared, "checkpoints")
    cases = {case["name"]: case for case in json.loads((root / "manifest.json").read_text())}
    failed = 0
    for name in names or cases:
        with mx.debug.check() as verdict:
            list(itertools.islice(forward_runs(mx, cases[name], root / name), 1))
        print(f"{name} {verdict}", flush=True)
        failed += not verdict.passed
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
