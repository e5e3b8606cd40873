"""ONNX's own node tests, and what the manual says of them."""

import re
from pathlib import Path

import onnx
import onnx_cases
import pytest

MANUAL = (
    (Path(__file__).parents[3] / "docs" / "onnx.md").read_text("utf-8").partition("## Import")[2]
)
DISPUTED = (
    r"logsoftmax_small_log_probability_.*_expanded",
    r"attention_4d_causal_fp16",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    r"dft_inverse",
    r"roialign_mode_max|scan_sum|loop11",
)
"""The manual gives the reasons."""


def test_the_manual_lists_the_operators():
    standard, others, *_ = MANUAL.partition("### Operators\n\n")[2].split("\n\n")
    fused = {f"com.microsoft.{name}" for name in re.findall(r"\w+", others.partition(":")[2])}
    assert {*re.findall(r"\w+", standard), *fused} == onnx_cases.OPERATORS


def test_node_tests(tmp_path):
    cases = onnx_cases.load()
    claimed = [case for case in cases if not onnx_cases.exclusion(case)]
    failures, with_constants = {}, 0
    for case in claimed:
        try:
            # An expanded case only repeats operators that are compiled in cases of their own.
            compiled = "_expanded" not in case.name
            with_constants += bool(onnx_cases.check(case, tmp_path / "case.onnx", compiled))
        except Exception as error:
            failures[case.name] = error
    if unexpected := {n: e for n, e in failures.items() if not re.search("|".join(DISPUTED), n)}:
        pytest.fail("\n".join(f"{name}: {error!r}" for name, error in unexpected.items()))
    assert len(claimed) > 1000
    stated = " ".join(MANUAL.partition("### Conformance")[2].split())
    if f"onnx {onnx.__version__}" in stated:
        counts = len(cases), len(claimed), len(claimed) - len(failures), with_constants
        assert [count for count in counts if f" {count:,} " not in stated] == [], counts
