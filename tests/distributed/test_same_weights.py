"""Two and four ranks reach the weights of one process that has the whole batch."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest
from launching import mpirun, succeeded

PROGRAM = Path(__file__).with_name("training.py")
training = runpy.run_path(str(PROGRAM))


@functools.cache
def alone(way):
    return training["run"](way, "local")


@pytest.fixture(scope="module", params=[(2, "dist_sync"), (4, "dist_device_sync")], ids=str)
def job(request, tmp_path_factory):
    (ranks, kind), folder = request.param, tmp_path_factory.mktemp("weights")
    succeeded(mpirun(ranks, PROGRAM, kind, folder))
    return lambda way: [dict(np.load(folder / f"{way}-{rank}.npz")) for rank in range(ranks)]


@pytest.mark.parametrize("way", training["WAYS"])
def test_ranks_train_as_one_process_does(job, way):
    first, *others = job(way)
    assert first.keys() == alone(way).keys()
    for name, expected in alone(way).items():
        np.testing.assert_allclose(first[name], expected, rtol=1e-4, atol=1e-6, err_msg=name)
        for other in others:
            np.testing.assert_array_equal(other[name], first[name], err_msg=name)
