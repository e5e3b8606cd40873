"""What the tensor operators tell inference, and how little they assume about sizes."""

import numpy as np
import pytest
from samples import Sample
from tensor_sampling import rand

from glassnet.graph import sizes
from glassnet.graph.interpreter import interpret
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.network.shape_inference import ShapeInference
from glassnet.graph.operators.attributes import format_attribute


def node(op_name, *inputs, **attrs):
    texts = {key: format_attribute(value) for key, value in attrs.items()}
    return Entry(Node(op_name, op_name, texts, inputs))


def variable(name, shape=None):
    return Entry(Node("null", name, {"__shape__": str(shape)}))


def shapes(head, *entries):
    inference = ShapeInference(Network([head]), {})
    return [inference.current_sizes(entry) for entry in entries or [head]]


def shaped_like(entry, shape):
    return node("elemwise_add", entry, variable("other", shape))


@pytest.mark.parametrize(
    ("op_name", "attrs", "expected"),
    [
        ("slice", {"begin": (None, None), "end": (None, 5)}, (None, 5)),
        ("slice", {"begin": (1, 2), "end": (3, None), "step": (1, 3)}, (None, 4)),
        ("slice_axis", {"axis": 1, "begin": 2, "end": 9}, (None, 7)),
        ("slice_axis", {"axis": 0, "begin": 2, "end": 9}, (7, 12)),
        ("Reshape", {"shape": (0, -1, 3)}, (None, 4, 3)),
        ("expand_dims", {"axis": 1}, (None, 1, 12)),
        ("SliceChannel", {"num_outputs": 3}, (None, 4)),
        ("sum", {"axis": 0}, (12,)),
        ("topk", {"k": 2}, (None, 2)),
    ],
)
def test_known_sizes_survive_an_unknown_batch(op_name, attrs, expected):
    assert shapes(node(op_name, variable("data", (0, 12)), **attrs)) == [expected]


@pytest.mark.parametrize(
    ("op_name", "attrs", "expected"),
    [
        ("relu", {}, (2, 1, 4)),
        ("_mul_scalar", {"scalar": 2}, (2, 1, 4)),
        ("expand_dims", {"axis": -2}, (2, 4)),
        ("transpose", {"axes": (1, 2, 0)}, (4, 2, 1)),
    ],
)
def test_shapes_flow_backwards(op_name, attrs, expected):
    data = variable("data")
    assert shapes(shaped_like(node(op_name, data, **attrs), (2, 1, 4)), data) == [expected]


@pytest.mark.parametrize(
    ("op_name", "attrs", "shape"),
    [
        ("_zeros", {"shape": (0, 3)}, (5, 3)),
        ("_ones", {}, (5, 3)),
        ("_arange", {"start": 2, "infer_range": True}, (5,)),
    ],
)
def test_a_created_array_takes_its_size_from_its_use(op_name, attrs, shape):
    created = node(op_name, **attrs)
    assert shapes(shaped_like(created, shape), created) == [shape]


def test_both_directions_of_a_recurrent_layer_get_their_input_weights():
    weights = [variable(name, (8, 0)) for name in ("forward", "backward")]
    flat = [node("Reshape", each, shape=(-1,)) for each in (*weights, variable("bias", (16,)))]
    packed = node("_rnn_param_concat", *flat, dim=0)
    assert shapes(shaped_like(packed, (96,)), *weights) == [(8, 5), (8, 5)]


@pytest.mark.parametrize(("given", "expected"), [(None, "float16"), ("float64", "float64")])
def test_an_embedding_has_its_weights_dtype_or_else_its_attributes(given, expected):
    weight = variable("weight")
    rows = node("Embedding", variable("data"), weight, input_dim=3, output_dim=2, dtype="float16")
    dtypes = infer_dtypes(Network([rows]), {"weight": np.dtype(given)} if given else {}, True)
    assert dtypes[weight] == dtypes[rows] == expected


@pytest.mark.parametrize(
    ("op_name", "count", "attrs"),
    [
        ("elemwise_add", 2, {}),
        ("broadcast_mul", 2, {}),
        ("Concat", 2, {}),
        ("slice_like", 2, {"axes": (2, 3)}),
        ("batch_dot", 2, {"transpose_b": True}),
        ("where", 3, {}),
        ("Flatten", 1, {}),
        ("Reshape", 1, {"shape": (0, -4, 2, -1, -3)}),
        ("Reshape", 1, {"shape": (-1, 2)}),
        ("mean", 1, {"axis": (0, 2, 3)}),
        ("argmax", 1, {"axis": 1}),
        ("topk", 1, {"k": 2, "ret_typ": "value"}),
        ("slice", 1, {"begin": (0, 1, 1, None), "end": (None, 3, -1, None), "step": (1, 1, 2, -1)}),
        ("SliceChannel", 1, {"num_outputs": 2}),
        ("tile", 1, {"reps": (2, 1, 2, 1)}),
        ("depth_to_space", 1, {"block_size": 2}),
        ("Pad", 1, {"mode": "reflect", "pad_width": (0, 0, 0, 0, 1, 2, 2, 1)}),
    ],
)
def test_one_trace_serves_other_batch_and_image_sizes(op_name, count, attrs):
    lowered, assumptions = Sample(op_name, [rand(1, 4, 6, 6)] * count, attrs).lower()
    resized = Sample(op_name, [rand(3, 4, 9, 11) for _ in range(count)], attrs)
    current = [size for each in resized.inputs for size in each.shape]

    def size(dim):
        results = sizes.evaluator(list(assumptions.hints), list(assumptions.guards), [dim]).evaluate
        assert results(*current) is not None, "a guard fails"
        return results(*current)[0]

    size(0)
    results = interpret(lowered.graph, [*resized.inputs, np.array(0)], size)
    for result, expected in zip(results, resized.interpret(), strict=True):
        np.testing.assert_array_equal(result, expected)
