"""Training and checkpoints beside real MXNet, whose interpreter MXNET_PYTHON names."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).with_name("scenarios.py")
PYTHONS = {"glassnet": sys.executable, "mxnet": os.environ.get("MXNET_PYTHON")}

pytestmark = [
    pytest.mark.skipif(not PYTHONS["mxnet"], reason="MXNET_PYTHON is not set"),
    pytest.mark.parametrize("case", ["-".join(c) for c in runpy.run_path(str(SCRIPT))["CASES"]]),
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Gives what a library finds, for one case, with the checkpoints that `author` has trained."""
    folders, done = {library: tmp_path_factory.mktemp(library) for library in PYTHONS}, set()

    def run(library, action, author):
        if (library, action, author) not in done:
            command = [PYTHONS[library], SCRIPT, library, action, folders[author]]
            process = subprocess.run(command, capture_output=True, text=True, timeout=600)
            assert process.returncode == 0, process.stderr
            done.add((library, action, author))

    def find(case, library, action="train", author=None):
        author = author or library
        run(author, "train", author)
        run(library, action, author)
        with np.load(folders[author] / f"{case}.{library}.{action}.npz") as arrays:
            return dict(arrays)

    return find


def assert_alike(ours, theirs, tolerance):
    for key in ours.keys() & theirs.keys():
        np.testing.assert_allclose(ours[key], theirs[key], tolerance, tolerance, err_msg=key)


def test_training_follows_mxnet(results, case):
    ours, theirs = results(case, "glassnet"), results(case, "mxnet")
    assert len(ours["losses"]) == 50
    assert theirs["losses"][-10:].mean() < 0.8 * theirs["losses"][:10].mean()
    assert_alike(ours, theirs, 1e-4)


def test_mxnet_loads_our_checkpoints(results, case):
    assert_alike(results(case, "glassnet"), results(case, "mxnet", "predict", "glassnet"), 1e-5)


def test_training_resumes_from_mxnet_states(results, case):
    ours, theirs = (results(case, library, "resume", "mxnet") for library in PYTHONS)
    assert_alike(ours, theirs, 1e-4)
