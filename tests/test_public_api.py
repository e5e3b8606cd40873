"""What was public stays so. After adding to it, run `python tests/public_api.py`."""

import re

import public_api
import pytest

import glassnet as mx


def test_nothing_is_removed_or_changed():
    assert list(public_api.breaks(public_api.SNAPSHOT.read_text("utf-8"))) == []


def test_breaks_are_noticed(monkeypatch):
    snapshot = public_api.describe() + "$ glassnet run\n  --old\n"
    monkeypatch.delattr(mx.nd.NDArray, "asscalar")
    monkeypatch.setattr(mx.model, "load_params", lambda epoch, prefix: None)
    monkeypatch.setattr(mx.model, "added", lambda: None, raising=False)
    found = set(public_api.breaks(snapshot))
    assert any(each.endswith(".NDArray.asscalar is gone") for each in found)
    assert {
        "$ glassnet run has lost --old",
        "glassnet.model.load_params has moved prefix",
    } <= found
    assert all(re.search("asscalar|load_params|--old", each) for each in found)


@pytest.mark.parametrize(
    ("new", "complaint"),
    [
        ("(a, b=1, d=0, *, c=2, e=0, **options)", None),
        ("(a=0, b=1, c=2, **kwargs)", None),
        ("(a, *, c=2, **kwargs)", "has lost b"),
        ("(a, /, b=1, *, c=2, **kwargs)", "has lost a"),
        ("(a, b=1, *, c=2)", "has lost **kwargs"),
        ("(a, *, b=1, c=2, **kwargs)", "has moved b"),
        ("(a, b=3, *, c=2, **kwargs)", "has changed the default of b"),
        ("(a, b=1, *, c=2, d, **kwargs)", "now needs d"),
        ("", "can no longer be called"),
    ],
)
def test_which_changes_break_a_call(new, complaint):
    assert public_api.incompatibility("(a, b=1, *, c=2, **kwargs)", new) == complaint
