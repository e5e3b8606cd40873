"""What each version has pickled still opens and works. `tests/stored_objects.py` writes it."""

import pickle
import zipfile

import numpy as np
import pytest
import stored_objects
from stored_files import FILES

import glassnet as mx

pytestmark = pytest.mark.skipif(np.__version__ < "1.26", reason="it cannot read NumPy 2's pickles")

STORED = {
    f"{path.parent.name}/{name}": archive.read(name)
    for path in FILES.glob("*/objects.zip")
    for archive in [zipfile.ZipFile(path)]
    for name in archive.namelist()
}


@pytest.mark.parametrize("key", STORED)
def test_a_pickled_object(key):
    instance, expected = pickle.loads(STORED[key])
    new = stored_objects.make(key.partition("/")[2])
    assert type(instance) is type(new)
    assert [name for name in getattr(new, "__dict__", ()) if not hasattr(instance, name)] == []
    if expected is not None:
        np.testing.assert_allclose(np.asarray(stored_objects.use(instance)), expected, 1e-4, 1e-6)


def test_pickled_errors_and_findings():
    found = pickle.loads((FILES / "0.1.0" / "values.pickle").read_bytes())
    *errors, non_finite, region, difference, verdict = found
    assert [str(each) for each in errors] == ["plain", "argument", "keyword", "block"]
    assert all(isinstance(each, mx.MXNetError) for each in errors)
    assert isinstance(non_finite, mx.debug.NonFiniteError) and non_finite.node == "log0"
    assert isinstance(non_finite.tensor, mx.debug.Statistics) and non_finite.tensor.nans == 1
    assert region == (1, 1, 2, 2) and difference.largest == 0.5
    assert isinstance(verdict, mx.debug.Verdict) and verdict.faults[0].nodes == ["conv0"]
