"""The quantized and fused operators on glassnet, and on the MXNet that MXNET_PYTHON names."""

import os
from pathlib import Path

import numpy as np
import pytest
from both_libraries import results_of

pytestmark = pytest.mark.skipif(not os.environ.get("MXNET_PYTHON"), reason="needs MXNET_PYTHON")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    yield from results_of(Path(__file__).with_name("quantized_operators.py"), tmp_path_factory)


@pytest.mark.parametrize("group", ["conversions", "layers", "fused_convolutions", "fused_products"])
def test_the_integers_are_mxnets_but_for_a_rare_tie(results, group):
    ours, theirs = results(group)
    assert ours.keys() == theirs.keys() and len(theirs) > 20
    for key, expected in theirs.items():
        assert (ours[key].dtype, ours[key].shape) == (expected.dtype, expected.shape), key
        errors = abs(ours[key].astype(float) - expected)
        if expected.dtype == np.float32:
            assert errors.max() <= 3e-5 * abs(expected).max(), key
        else:
            assert errors.max() <= 1 and errors.mean() <= (
                0.1 if expected.itemsize > 1 else 0.02
            ), key
