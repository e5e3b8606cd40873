"""Weight files and exports of Gluon, exchanged with the MXNet that MXNET_PYTHON names."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).with_name("gluon_scenarios.py")
CASES = list(runpy.run_path(str(SCRIPT))["CASES"])
PYTHONS = {"glassnet": sys.executable, "mxnet": os.environ.get("MXNET_PYTHON")}

pytestmark = pytest.mark.skipif(not PYTHONS["mxnet"], reason="MXNET_PYTHON is not set")


@pytest.fixture(
    scope="module", params=[("glassnet", "mxnet"), ("mxnet", "glassnet")], ids="-to-".join
)
def exchanged(request, tmp_path_factory):
    """A folder that one library has written and the other has read."""
    folder = tmp_path_factory.mktemp("gluon")
    for library, action in zip(request.param, ("write", "read")):
        command = [PYTHONS[library], SCRIPT, library, action, folder]
        process = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert process.returncode == 0, process.stderr
    yield folder
    shutil.rmtree(folder)  # the weights take half a gigabyte


@pytest.mark.parametrize("number", range(len(CASES)), ids=CASES)
def test_files_load_and_give_the_same_outputs(exchanged, number):
    written, read = (exchanged / f"{number}.{action}.json" for action in ("write", "read"))
    assert json.loads(written.read_text()) == json.loads(read.read_text())
    expected = np.load(exchanged / f"{number}.write.npz")["written"]
    assert np.isfinite(expected).all() and expected.std() > 1e-3
    for route, found in np.load(exchanged / f"{number}.read.npz").items():
        np.testing.assert_allclose(found, expected, 0, 1e-4 * abs(expected).max(), err_msg=route)


def test_every_model_of_the_zoo_has_mxnets_parameters(exchanged):
    written, read = (json.loads(path.read_text()) for path in exchanged.glob("zoo.*.json"))
    assert len(written) == 34 and written == read
