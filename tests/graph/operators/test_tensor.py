"""The tensor operators' values and errors, in the interpreter."""

import itertools

import numpy as np
import pytest
from samples import Sample
from tensor_samples import SAMPLES, assigned
from tensor_sampling import array, rand

import glassnet as mx
from glassnet._support.errors import MXNetError
from glassnet.graph.operators import registry

TESTED_ELSEWHERE = (".random", ".choices")  # by test_random


def run(op_name, *inputs, **attrs):
    return Sample(op_name, list(inputs), attrs).interpret()[0]


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_sample(sample):
    sample.check(sample.interpret())


def test_every_operator_has_a_sample():
    operators = {registry.find(name) for name in registry.names()}
    ours = {each for each in operators if ".tensor." in each.function.__module__}
    plain = {each.name for each in ours if not each.function.__module__.endswith(TESTED_ELSEWHERE)}
    assert plain == {sample.op_name for sample in SAMPLES}


@pytest.mark.parametrize("size", [0, 1, 4])
@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_slices_follow_python(size, step):
    data = np.arange(size, dtype="float32")
    for begin, end in itertools.product([None, -6, -4, -1, 0, 1, 3, 4, 6], repeat=2):
        part, bounds = slice(begin, end, step), {"begin": [begin], "end": [end], "step": [step]}
        assert run("slice", data, **bounds).tolist() == data[part].tolist()
        new = data[part] + 10
        assert (run("_slice_assign", data, new, **bounds) == assigned(data, part, new)).all()


@pytest.mark.parametrize(
    ("op_name", "attrs", "shape"),
    [
        ("relu", {}, (0, 3)),
        ("Flatten", {}, (0, 3)),
        ("sum", {"axis": 1}, (0,)),
        ("argmax", {"axis": 1}, (0,)),
        ("reverse", {"axis": 0}, (0, 3)),
        ("tile", {"reps": (2, 2)}, (0, 6)),
        ("sort", {}, (0, 3)),
        ("topk", {"k": 2, "ret_typ": "value"}, (0, 2)),
        ("one_hot", {"depth": 2}, (0, 3, 2)),
        ("cumsum", {"axis": 0}, (0, 3)),
        ("slice_axis", {"axis": 1, "begin": 1, "end": None}, (0, 2)),
    ],
)
def test_empty_batch(op_name, attrs, shape):
    assert run(op_name, rand(0, 3), **attrs).shape == shape


def test_a_mixed_precision_update_overwrites_a_weight_that_it_never_reads():
    weight, grad = (mx.nd.ones(3, dtype="float16") for _ in range(2))
    weight32 = mx.nd.full(3, 5)
    mx.nd.multi_mp_sgd_update(weight, grad, weight32, lrs=[2], wds=[0], out=[weight])
    assert weight.asnumpy().tolist() == weight32.asnumpy().tolist() == [3, 3, 3]


GRID = rand(2, 3)
ERRORS = [
    ("elemwise_add", [GRID, rand(1, 3)], {}, r"should have shape \(2, 3\), but has \(1, 3\)"),
    ("elemwise_add", [GRID > 0, GRID > 0], {}, "not defined for bool"),
    ("broadcast_mul", [GRID, rand(2)], {}, "do not broadcast"),
    ("sum", [GRID], {"axis": 2}, "axis 2 is out of range"),
    ("norm", [GRID], {"ord": 3}, "ord must be 1 or 2"),
    ("argmax", [rand(0, 3)], {"axis": 0}, "size 0 has no maximum"),
    ("Reshape", [GRID], {"shape": (4, -1)}, r"cannot reshape \(2, 3\)"),
    ("Reshape", [GRID], {"shape": (-1, -1)}, "only one size"),
    ("Reshape", [GRID], {"shape": (0, 0, 0)}, "more than the 2 axes"),
    ("Reshape", [GRID], {"shape": (0, -4, 2, -1)}, "3 does not split"),
    ("Reshape", [GRID], {"shape": (-4, 2)}, "followed by two sizes"),
    ("squeeze", [GRID], {"axis": 0}, "axis 0 has size 2"),
    ("broadcast_to", [GRID], {"shape": (4, 3)}, "cannot broadcast"),
    ("depth_to_space", [rand(1, 6, 2, 2)], {"block_size": 2}, "not a multiple of 4"),
    ("stack", [GRID, rand(3, 2)], {}, "cannot stack"),
    ("split", [GRID], {"num_outputs": 2}, "3 does not split into 2"),
    ("split", [GRID], {"num_outputs": 10**12}, "must be from 1 to 65536"),
    ("Pad", [GRID], {"mode": "reflect", "pad_width": (2, 0, 0, 0)}, "cannot reflect 2"),
    ("slice", [GRID], {"begin": [0], "end": [1], "step": [0]}, "step cannot be 0"),
    ("slice_axis", [GRID], {"axis": 1, "begin": 1, "end": 4}, "1:4 is not a part of axis 1"),
    ("slice_like", [GRID, rand(2, 4)], {}, "axis 1 has size 3"),
    ("take", [GRID, array([0, 2])], {"mode": "raise"}, "index 2 is out of bounds"),
    ("take", [GRID, array([-1])], {"mode": "raise"}, "index -1 is out of bounds"),
    ("gather_nd", [GRID, array([[0], [-4]])], {}, "index -4 is out of bounds"),
    ("scatter_nd", [rand(1), array([[3]])], {"shape": (3,)}, "index 3 is out of bounds"),
    ("pick", [GRID, rand(3)], {}, r"index should have shape \(2,\)"),
    ("where", [rand(3), GRID, GRID], {}, r"condition should have shape \(2,\)"),
    ("SequenceLast", [GRID], {"axis": 2}, "axis must be 0 or 1"),
    ("_arange", [], {"start": 3, "step": 0}, "in steps of 0"),
    ("_zeros", [], {"shape": (0, 3)}, "nothing in the graph determines"),
    ("topk", [GRID], {"k": 4}, "size 3 has no top 4"),
    ("dot", [GRID, GRID], {}, "cannot multiply 3 columns by 2 rows"),
    ("batch_dot", [rand(2, 1, 1), rand(3, 1, 1)], {}, "stacks of matrices"),
    ("diag", [GRID], {"k": 3}, "no diagonal 3"),
    ("linalg_inverse", [GRID], {}, "not square"),
    ("linalg_potrf", [array([[-1]])], {}, "not positive definite"),
    ("sgd_update", [np.int32(GRID)] * 2, {"lr": 0.1}, "needs floating-point arrays"),
    ("all_finite", [GRID], {"init_output": False}, "not supported"),
    ("multi_sgd_update", [GRID] * 2, {"lrs": (1, 2), "wds": (0,)}, "lrs has 2 entries for 1"),
    ("multi_sgd_update", [GRID, rand(3)], {"lrs": (1,), "wds": (0,)}, "weight 0 has shape"),
    ("_sparse_adagrad_update", [GRID] * 3, {"lr": 1, "wd": 0.1}, "decay is unsupported"),
    ("_contrib_ifft", [GRID], {}, "odd size 3"),
    ("_random_pdf_poisson", [GRID, rand(3)], {}, r"shape \(3,\), but a sample has \(2,\)"),
    ("uniform", [], {"dtype": "int32"}, "floating-point"),
    ("random_randint", [], {"low": 3, "high": 3}, "cannot draw"),
]


@pytest.mark.parametrize(("op_name", "inputs", "attrs", "message"), ERRORS)
def test_error_names_the_cause(op_name, inputs, attrs, message):
    with pytest.raises(MXNetError, match=message):
        run(op_name, *inputs, **attrs)
