"""Every checkpoint in a folder dumps in every stage and format: dumps.py FOLDER [NAME...]"""

from __future__ import annotations

import contextlib
import io
import json
import sys
from pathlib import Path

import glassnet as mx
from glassnet._inspection.dumps import dot, stages, text, viewer
from glassnet._inspection.dumps.description import STAGES
from glassnet._inspection.dumps.subject import Subject
from glassnet.tools import cli


def check(path: Path, shapes: dict[str, tuple[int, ...]]) -> None:
    for command in (["dump", str(path)], ["diff", str(path), str(path)]):
        with contextlib.redirect_stdout(io.StringIO()):
            assert cli.main(command) == 0, command
    subject = Subject(mx.sym.load(path)._network(), shapes, {})
    for stage in STAGES:
        description = stages.describe(subject, stage, passes=stage == "primitives", code=True)
        assert description.totals["flops"] and description.code, stage
        assert json.loads(description.to_json())["nodes"], stage
        assert all(each.render(description) for each in (text, dot, viewer)), stage


def main(folder: str, *names: str) -> None:
    for case in json.loads(Path(folder, "manifest.json").read_text("utf-8")):
        if not names or case["name"] in names:
            print(case["name"], flush=True)
            shapes = {
                name: tuple(each["shape"]) for name, each in case["runs"][0]["inputs"].items()
            }
            check(Path(folder, case["name"], "model-symbol.json"), shapes)


if __name__ == "__main__":
    main(*sys.argv[1:])
