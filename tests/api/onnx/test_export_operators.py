"""Every operator's sample, exported and run on ONNX Runtime, against the interpreter."""

import dataclasses

import nn_samples
import numpy as np
import pytest
import tensor_samples
from exporting import exported, run
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors
from samples import assert_same

from glassnet import MXNetError, sym
from glassnet.graph.operators.registry import Role

REFUSED = {
    "gamma", "gammaln", "_histogram", "_contrib_fft", "_contrib_ifft",
    "_contrib_bipartite_matching",
    *(f"_linalg_{name}" for name in ("trsm", "inverse", "potrf", "potri")),
    *(f"_linalg_{name}" for name in ("det", "slogdet", "syevd", "gelqf")),
    *(f"_random_pdf_{name}" for name in ("gamma", "poisson", "dirichlet", "negative_binomial")),
    "_random_pdf_generalized_negative_binomial",
}  # fmt: skip
SAMPLES = [each for each in (*tensor_samples.SAMPLES, *nn_samples.SAMPLES) if not each.training]


def _export(sample, dynamic):
    weights = [name for name, role in zip(sample.arrays, sample.roles) if Role.WEIGHT in role]
    return exported(sample.network(), sample.arrays, weights, dynamic), weights


def _has_no_kernel(sample):
    """ONNX Runtime lacks `Conv` and `Erf` in float64, which `erfinv` always computes in."""
    is_double = any(array.dtype == np.float64 for array in sample.inputs)
    needs_one = sample.op_name == "Convolution" or sample.attrs.get("act_type") == "gelu"
    return sample.op_name == "erfinv" or (is_double and needs_one)


def _resized(sample, weights):
    """The sample with one axis of its inputs longer or shorter, wherever glassnet accepts that."""
    for axis in range(max((array.ndim for array in sample.inputs), default=0)):
        for resize in (lambda n: np.arange(2 * n + 1) % n, lambda n: [0]):
            inputs = [
                array.take(resize(array.shape[axis]), axis)
                if name not in weights and array.ndim > axis and array.size
                else array
                for name, array in sample.arrays.items()
            ]
            try:
                other = dataclasses.replace(sample, inputs=inputs)
                wanted = other.interpret()
            except MXNetError:
                continue
            if wanted[0].size:  # some of ONNX Runtime's kernels refuse to make an empty array
                yield other.arrays, wanted


@pytest.mark.parametrize("sample", [s for s in SAMPLES if s.op_name not in REFUSED], ids=str)
def test_sample(sample):
    (fixed, _), (dynamic, weights) = _export(sample, False), _export(sample, True)
    if _has_no_kernel(sample):
        pytest.skip("the model is valid, but ONNX Runtime cannot run it")
    count = len(fixed.graph.output)
    for model in fixed, dynamic:
        assert_same(run(model, sample.arrays), sample.interpret()[:count])
    is_random = any(node.op_type == "RandomUniformLike" for node in dynamic.graph.node)
    for arrays, wanted in () if is_random else _resized(sample, weights):
        try:
            results = run(dynamic, arrays)
        except runtime_errors.InvalidArgument as error:  # it may refuse, but never be wrong
            assert "invalid dimensions" in str(error) or "exported for sizes" in str(error)
        else:
            assert_same(results, wanted[:count])


@pytest.mark.parametrize("sample", [s for s in SAMPLES if s.op_name in REFUSED], ids=str)
def test_refused(sample):
    with pytest.raises(MXNetError, match=rf"{sample.op_name} \(op\): .*ONNX"):
        _export(sample, True)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_integer_powers_are_exact(dtype):
    x, n = sym.var("x"), sym.var("n")
    network = sym.Group([sym.broadcast_power(x, n), x**39, x**-3])._network()
    arrays = {"x": np.array([3, -1, 2, 0, -7], dtype), "n": np.array([39, -3, -1, 0, 21], dtype)}
    wanted = [[3**39, -1, 0, 1, -(7**21)], arrays["x"] ** 39, [0, -1, 0, 0, 0]]
    for got, want in zip(run(exported(network, arrays), arrays), wanted, strict=True):
        np.testing.assert_array_equal(got, np.array(want).astype(dtype))
