"""Some shared checkpoints give MXNet's outputs on an emulated GPU: on_gpu.py SHARED NAME..."""

from __future__ import annotations

import functools
import importlib
import json
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))


def main(shared: str, *names: str) -> int:
    sys.path.append(shared)
    mx, checker = map(importlib.import_module, ("emulated_gpu", "check_checkpoints"))
    mx.mod.Module = functools.partial(mx.mod.Module, context="gpu(1)")
    root, failed = Path(shared, "checkpoints"), 0
    cases = {case["name"]: case for case in json.loads((root / "manifest.json").read_text("utf-8"))}
    for name in names:
        before = mx.machine.counts["launches"]
        mismatch = checker.first_mismatch(mx, cases[name], root / name)
        launches = mx.machine.counts["launches"] - before
        print(f"{name}: {mismatch or 'matches'}, after {launches} launches", flush=True)
        failed += bool(mismatch) or not launches
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
