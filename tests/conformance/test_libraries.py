"""Libraries, unmodified, on glassnet and on the MXNet that MXNET_PYTHON names.

The programs in `libraries/` follow each one's documented path.
"""

import contextlib
import functools
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest
from both_libraries import results_of
from numpy.testing import assert_allclose

PROGRAMS = Path(__file__).with_name("libraries")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with contextlib.ExitStack() as stack:

        @functools.cache
        def run(library):
            if not (os.environ.get("MXNET_PYTHON") and importlib.util.find_spec("sockeye")):
                pytest.skip("needs the libraries that .ci/libraries installs")
            program = PROGRAMS / f"with_{library}.py"
            return stack.enter_context(
                contextlib.contextmanager(results_of)(program, tmp_path_factory)
            )

        yield lambda library, name: run(library)(name)


@pytest.mark.parametrize(
    ("library", "model"),
    [
        ("dgl", "gcn"),
        *(("gluoncv", model) for model in ("ssd", "faster_rcnn", "mask_rcnn")),
        *(("gluonnlp", f"{model}-eager") for model in ("bert", "awd_lstm")),
        *(("gluonnlp", f"{model}-hybridized") for model in ("bert", "awd_lstm")),
        ("gluonts", "mqcnn"),
        ("sockeye", "transformer"),
    ],
)
def test_losses_and_predictions_are_mxnets(results, library, model):
    ours, theirs = results(library, model)
    assert ours.keys() == theirs.keys() and len(set(theirs["losses"])) > 1
    for key, expected in theirs.items():
        if expected.dtype.kind == "U":
            assert ours[key].tolist() == expected.tolist()
        else:
            assert np.isfinite(expected).all() and (expected.any() or key == "classes")
            assert_allclose(ours[key], expected, 0, 1e-3 * abs(expected).max(), err_msg=key)


@pytest.mark.parametrize("model", ["deepar", "transformer"])
def test_sampled_forecasts_have_mxnets_quartiles(results, model):
    ours, theirs = results("gluonts", model)
    assert_allclose(ours.pop("losses"), theirs.pop("losses"), 1e-4)
    assert len(theirs) == 4
    for key, quartiles in theirs.items():
        spread = quartiles[:, 2:] - quartiles[:, :1]
        assert (abs(ours[key] - quartiles) < 0.2 * spread).all(), key
