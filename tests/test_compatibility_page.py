import importlib.util
import sys
from pathlib import Path

import pytest


@pytest.fixture
def page(monkeypatch):
    path = Path(__file__).parent.parent / "tests" / "conformance" / "compare_with_mxnet.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, path.stem, module)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    spec.loader.exec_module(module)
    return module


def test_gaps_are_found(page):
    theirs = {
        "same": ["a", "b"],
        "absent": [],
        "retry": ["n", "pause"],
        "get_rtol": ["dtype", "rtol"],
        "DummyIter.next": [],
    }
    found = page.compare("test_utils", theirs)
    assert found.missing == ["absent"]
    assert found.differences == {
        "retry": "has no `pause`",
        "get_rtol": "has `dtype` in another position",
    }
    assert (found.share(False), found.share(True)) == ("3 of 4 (75%)", "1 of 1 (100%)")


def test_host_calls_are_traced(page):
    always, sometimes, _ = page.host_call_users()
    assert "_linalg_syevd" in always and "topk" not in always + sometimes
    assert not {"Convolution", "FullyConnected", "BatchNorm", "take"} & {*always, *sometimes}


def test_only_the_generated_part_is_replaced(page):
    def around(text):
        return f"before\n{page.BEGIN}\n\n{text}\n\n{page.END}\nafter"

    assert page.spliced(around("old"), "new") == around("new")
    with pytest.raises(SystemExit, match="needs the lines"):
        page.spliced("no markers", "new")
