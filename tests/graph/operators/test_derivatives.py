"""Every operator's compiled gradients against central differences, in float64."""

from dataclasses import replace

import nn_samples
import numpy as np
import pytest
import tensor_samples
from test_defined_gradients import SAMPLES as DEFINED

from glassnet.graph.interpreter import interpret
from glassnet.graph.operators import registry
from glassnet.graph.operators.registry import Role

STEP = 1e-6
NEVER_VARIED = Role.LABEL | Role.AUXILIARY
OF_SYMMETRIC_MATRICES = ("_linalg_potrf", "_linalg_syevd")
# The labels and counts among these operators' inputs mean nothing unless they are whole.
WHOLE_AFTER_THE_FIRST = ("CTCLoss",)
# As in MXNet, regions get no gradient.
OF_FIXED_REGIONS = ("_contrib_ROIAlign", "_contrib_RROIAlign")


def varied(sample):
    pairs = enumerate(zip(sample.inputs, sample.roles))
    found = [i for i, (x, role) in pairs if x.dtype.kind == "f" and not role & NEVER_VARIED]
    if sample.op_name.endswith(("poisson", "binomial")):
        return found[1:]  # the first input is a count
    return found[:1] if sample.op_name in WHOLE_AFTER_THE_FIRST + OF_FIXED_REGIONS else found


def has_derivative(sample):
    module = registry.find(sample.op_name).function.__module__
    if module.endswith((".optimizers", ".multi_updates", ".private_updates")) or not varied(sample):
        return False
    return sample.op_name not in {each.op_name for each, _ in DEFINED} and not is_corner(sample)


def is_corner(sample):
    """Whether a small step would be lost in rounding, cross many jumps or leave the domain."""
    if sample.op_name == "erfinv":
        return abs(sample.inputs[0]).max() > 0.995
    if sample.op_name == "_mod":
        return not sample.inputs[1].all()
    return not all((abs(np.float64(array)) < 1e6).all() for array in sample.inputs)


def in_general_position(sample, random):
    """In float64, and moved off any kink. Upwards, so that indices keep their meaning."""
    inputs = [np.float64(x) if x.dtype.kind == "f" else x for x in sample.inputs]
    for position in varied(sample):
        inputs[position] = inputs[position] + 1e-3 * direction(sample, position, random) ** 2 + 1e-4
    return replace(sample, inputs=inputs)


def direction(sample, position, random):
    found = random.uniform(-1, 1, sample.inputs[position].shape)
    return found + found.swapaxes(-1, -2) if sample.op_name in OF_SYMMETRIC_MATRICES else found


@pytest.mark.parametrize(
    "sample", list(filter(has_derivative, [*tensor_samples.SAMPLES, *nn_samples.SAMPLES])), ids=str
)
def test_sample(sample):
    random = np.random.default_rng(0)
    sample = in_general_position(sample, random)
    lowered, assumptions = sample.lower()
    outputs = sample.interpret()
    # Narrower outputs are too coarse to take differences of.
    heads = [
        (random.normal(size=y.shape) * (y.dtype == "float64")).astype(y.dtype) for y in outputs
    ]
    # No gradient flows through the statistics of a normalization.
    counted = heads[:1] if sample.attrs.get("output_mean_var") else heads

    def loss(position, change):
        inputs = [x + change if i == position else x for i, x in enumerate(sample.inputs)]
        results = interpret(lowered.graph, [*inputs, np.array(0)], assumptions.hint)
        return np.concatenate([np.ravel(head * y) for head, y in zip(counted, results)])

    gradients, _ = sample.backward(heads, varied(sample))
    for position, gradient in zip(varied(sample), gradients):
        for _ in range(2):
            along = direction(sample, position, random)
            change = np.float64(loss(position, STEP * along)) - loss(position, -STEP * along)
            wanted = pytest.approx(change.sum() / (2 * STEP), rel=1e-5, abs=1e-6)
            assert (gradient * along).sum() == wanted, f"input {position}"
