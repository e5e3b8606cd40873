"""The code in the guides runs as it is written."""

import re
import shlex
from pathlib import Path

import pytest

from glassnet import profiler
from glassnet.passes import _registry
from glassnet.profiler._session import session
from glassnet.tools import cli

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("passes.md", "deployed-0000.params"),
        ("profiling.md", "trace.json"),
        ("models-and-arrays.md", "weights.safetensors"),
        ("gluon.md", "classifier-0000.params"),
    ],
)
def test_a_guide_runs(page, written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_registry, "_passes", dict(_registry._passes))
    monkeypatch.setattr(session, "settings", session.settings)
    names = {}
    blocks = re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    try:
        for language, code in blocks:
            if language == "python":
                exec(code, names)
            for line in code.splitlines() if language == "sh" else ():
                assert cli.main(shlex.split(line)[1:]) == 0
    finally:
        profiler.set_state("stop")
    assert (tmp_path / written).exists()
