"""gluoncv, unmodified, on glassnet and on the MXNet that MXNET_PYTHON names."""

import importlib.metadata
import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from both_libraries import results_of

SCRIPT = Path(__file__).with_name("gluoncv_models.py")
MODELS, MODES = map(runpy.run_path(str(SCRIPT)).get, ("MODELS", "MODES"))
HAS_GLUONCV = any(importlib.metadata.distributions(name="gluoncv"))

pytestmark = pytest.mark.skipif(
    not (HAS_GLUONCV and os.environ.get("MXNET_PYTHON")),
    reason="needs gluoncv and MXNET_PYTHON",
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    yield from results_of(SCRIPT, tmp_path_factory)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("model", MODELS)
def test_outputs_are_mxnets(results, model, mode):
    ours, theirs = results(f"{model}-{mode}")
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        assert np.isfinite(expected).all() and expected.std() > 1e-3
        np.testing.assert_allclose(ours[key], expected, 1e-4, 1e-4 * np.median(abs(expected)))


@pytest.mark.parametrize("mode", MODES)
def test_training_follows_mxnets(results, mode):
    ours, theirs = results(f"training-{mode}")
    assert ours.keys() == theirs.keys()
    losses = theirs.pop("losses")
    assert losses[-1].mean() < 0.9 * losses[0].mean()
    np.testing.assert_allclose(ours["losses"], losses, 1e-3)
    for path, move in theirs.items():  # rounding can switch a ReLU, so whole arrays are compared
        assert np.linalg.norm(ours[path] - move) < 0.05 * np.linalg.norm(move), path
