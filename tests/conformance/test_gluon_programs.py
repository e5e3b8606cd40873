"""Whole Gluon programs on glassnet, and on the MXNet that MXNET_PYTHON names."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from both_libraries import results_of

SCRIPT = Path(__file__).with_name("gluon_programs.py")
PROGRAMS = re.findall(r"^def (\w+)\(hybridize\)", SCRIPT.read_text("utf-8"), re.MULTILINE)

pytestmark = pytest.mark.skipif(not os.environ.get("MXNET_PYTHON"), reason="needs MXNET_PYTHON")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    yield from results_of(SCRIPT, tmp_path_factory)


@pytest.mark.parametrize("mode", ["eager", "hybridized"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_mxnets_results(results, program, mode):
    ours, theirs = results(f"{program}-{mode}")
    assert ours.keys() == theirs.keys() and len(theirs) > 4
    for key, expected in theirs.items():
        assert np.isfinite(expected).all() and ours[key].shape == expected.shape
        np.testing.assert_allclose(ours[key], expected, 0, 1e-3 * abs(expected).max(), err_msg=key)
