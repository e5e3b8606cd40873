"""keras-mxnet, unmodified, on glassnet."""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).with_name("keras_models.py")

# Importing it takes the alias, which must not reach the other tests.
pytestmark = pytest.mark.skipif(
    not any(importlib.metadata.distributions(name="keras-mxnet")), reason="needs keras-mxnet"
)


def results_of(folder, model, *route):
    command = [sys.executable, "-m", "glassnet.tools.cli", "script", SCRIPT, model, folder, *route]
    environment = {**os.environ, "KERAS_HOME": str(folder)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout.splitlines()[-1])
    assert results["library"] == "glassnet"
    return results


@pytest.mark.parametrize("model", ["mlp", "cnn", "lstm"])
def test_a_model_learns_and_survives_saving(model, tmp_path):
    results = results_of(tmp_path, model)
    assert results["losses"][-1] < results["losses"][0] / 2 and results["accuracy"] > 0.9
    np.testing.assert_allclose(results["reloaded"], results["predicted"], atol=1e-6)


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize("route", ["Sequential", "compile", "set_mxnet_context"])
def test_a_model_trains_on_the_gpu_that_is_named(route, tmp_path):
    results = results_of(tmp_path, "mlp", route)
    assert results["contexts"] == ["gpu(1)"]
    assert results["losses"][-1] < 0.8 * results["losses"][0]
    np.testing.assert_allclose(results["reloaded"], results["predicted"], atol=1e-6)
