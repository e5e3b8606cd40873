"""Every operator's compiled code against the interpreter."""

import nn_samples
import pytest
import tensor_samples
from samples import assert_same


@pytest.mark.parametrize("sample", [*tensor_samples.SAMPLES, *nn_samples.SAMPLES], ids=str)
def test_sample(sample):
    assert_same(sample.run(), sample.interpret())
