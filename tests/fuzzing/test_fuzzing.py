"""A short run of the fuzzer finds nothing, and each kind of planted bug is found."""

import json

import pytest

from fuzzing.campaign import Campaign
from fuzzing.cases import Case
from fuzzing.growing import grow
from fuzzing.shrinking import shrink
from fuzzing.workers import Settings, Worker


def test_a_short_run_finds_nothing():
    found = []
    campaign = Campaign(Settings(), lambda *each: found.append(each)).run(range(25))
    assert not found, "\n".join(f"seed {n}: {each.finding}\n{each.case}" for n, each in found)
    figures = campaign.figures
    assert figures["runs"] > 25 and figures["open"] < figures["elements"] / 4


def test_a_seed_decides_its_case_and_a_file_keeps_it():
    case = grow(7)
    assert case.to_json() == grow(7).to_json() == Case.from_json(case.to_json()).to_json()


@pytest.fixture
def planted(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path))
    return lambda bug, *operators, **settings: Worker(
        Settings(operators=operators, prelude=f"fuzzing.planted:{bug}", **settings)
    )


def case_with(**fields):
    return Case.from_json(json.dumps(json.loads(grow(7).to_json()) | {"heads": ["n0:0"]} | fields))


def first_failure(worker):
    return next(outcome for outcome in map(worker.run, range(100)) if outcome.finding)


@pytest.mark.parametrize(
    ("bug", "operator", "kinds"),
    [
        ("maximum_drops_nan", "_maximum", ["wrong value"]),
        ("cells_lack_a_byte", "dot", ["crash (SIGSEGV)", "crash (SIGBUS)"]),
        ("guards_are_ignored", "elemwise_add", ["no refusal", "crash (SIGSEGV)", "crash (SIGBUS)"]),
        ("prepared_weights_go_stale", "FullyConnected", ["wrong value"]),
    ],
)
def test_a_planted_bug_is_found(planted, bug, operator, kinds):
    with planted(bug, operator) as worker:
        assert first_failure(worker).finding.kind in kinds


def test_a_small_error_is_found_and_shrunk_to_its_node(planted):
    with planted("exp_loses_five_bits", "exp", "transpose", "elemwise_add") as worker:
        case, finding, _ = shrink(first_failure(worker), worker.run)
    assert finding.kind == "wrong value" and [step.op for step in case.steps] == ["exp"]
    assert len(case.rounds) == 1 and not case.requests


def test_a_fast_algorithm_is_held_to_the_bound_of_the_plain_one(planted):
    attrs = {"kernel": "(3, 3)", "pad": "(1, 1)", "num_filter": "32", "no_bias": "True"}
    case = case_with(
        variables={"x": ["float32", "mixed", [0] * 9999 + [1e9]], "w": ["float32", "real"]},
        steps=[["n0", "Convolution", attrs, ["x", "w"]]],
        rounds=[{"x": [1, 32, 32, 32], "w": [32, 32, 3, 3]}],
        requests={},
        winograd=True,
    )
    with planted("winograd_never_gives_up") as worker:
        assert worker.run(case).finding.kind == "wrong value"


def test_a_hang_is_a_finding(planted):
    with planted("tracing_never_ends", "relu", cpu_seconds=1) as worker:
        assert worker.run(0).finding.kind == "hang"


def test_three_gradients_may_add_up_in_any_order():
    widths = {"mode": "reflect", "pad_width": "(0, 0, 0, 0, 2, 1, 0, 0, 0, 0)"}
    fields = {
        "seed": 110752,
        "variables": {"v0": ["float32", "real", [], 0, False]},
        "steps": [["n0", "Pad", widths, ["v0"]]],
        "rounds": [{"v0": [4, 1, 4, 1, 1]}],
        "requests": {"v0": "add"},
    }
    case = case_with(**fields)
    with Worker(Settings()) as worker:
        assert worker.run(case).finding is None
