"""The neural-network operators through inference, lowering and the interpreter."""

from dataclasses import replace

import numpy as np
import pytest
from nn_samples import SAMPLES
from nn_sampling import f32, normal
from samples import Sample

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph.interpreter import interpret
from glassnet.graph.network.lowering import lower
from glassnet.graph.network.nodes import Entry
from glassnet.graph.network.shape_inference import ShapeInference
from glassnet.graph.network.sources import Source, Watch
from glassnet.graph.operators import registry
from glassnet.graph.primitives.compound import HostCall

# Samples whose inputs with a first axis of 2 are the ones that follow the batch.
BATCHED = [
    sample
    for sample in SAMPLES
    if len(sample.inputs[0]) == 2
    and sample.op_name != "Deconvolution"
    and not (sample.op_name.endswith(("Pooling", "Align")) and len(sample.inputs) > 1)
]


def with_batch(sample, size):
    inputs = [np.resize(x, (size, *x.shape[1:])) if len(x) == 2 else x for x in sample.inputs]
    return replace(sample, inputs=inputs)


def zeros(*shapes):
    return [np.zeros(shape, "float32") for shape in shapes]


def inferred_shapes(sample, given):
    network = sample.network()
    shapes = ShapeInference(network, given)
    entries = [*map(Entry, network.variables.values()), *network.heads]
    return [shapes.current_sizes(entry) for entry in entries]


def test_every_operator_has_a_sample():
    operators = map(registry.find, registry.names())
    layers = {each.name for each in operators if ".nn." in each.function.__module__}
    assert layers == {sample.op_name for sample in SAMPLES}


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_sample(sample):
    sample.check(sample.interpret())


@pytest.mark.parametrize("size", [0, 1, 5])
@pytest.mark.parametrize("sample", BATCHED, ids=str)
def test_one_trace_serves_every_batch_size(sample, size):
    lowered, assumptions = sample.lower()
    other = with_batch(sample, size)
    lengths = [length for array in other.inputs for length in array.shape]
    holds = sizes.evaluator(list(assumptions.hints), list(assumptions.guards), []).evaluate
    assert holds(*lengths) is not None
    values = dict(zip(assumptions.hints, lengths, strict=True))
    inputs = [*other.inputs, np.array(0)]
    results = interpret(lowered.graph, inputs, lambda dim: dims.evaluate(dim, values))
    for result, retraced in zip(results, other.interpret(), strict=True):
        np.testing.assert_array_equal(result, retraced)


@pytest.mark.parametrize("sample", BATCHED, ids=str)
def test_an_unknown_batch_size_stays_unknown(sample):
    given = {
        name: (dims.symbol("?"), *x.shape[1:]) if len(x) == 2 else x.shape
        for name, x in sample.arrays.items()
    }
    assert inferred_shapes(sample, given)[0] == (None, *sample.inputs[0].shape[1:])


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_unknown_sizes_are_never_guessed(sample):
    given = {name: tuple(dims.symbol("?") for _ in x.shape) for name, x in sample.arrays.items()}
    arrays = [*sample.inputs, *sample.interpret()]
    for shape, array in zip(inferred_shapes(sample, given), arrays, strict=True):
        assert all(size in (None, true) for size, true in zip(shape or (), array.shape))


def test_only_greedy_choices_run_on_the_host():
    users = {
        sample.op_name.removeprefix("_contrib_")
        for sample in SAMPLES
        if any(isinstance(v.primitive, HostCall) for v in sample.lower()[0].graph.values)
    }
    assert users == {"MultiBoxTarget", "bipartite_matching"}


@pytest.mark.parametrize(
    ("name", "attrs", "shapes"),
    [
        ("LeakyReLU", {"act_type": "prelu"}, [(2, 3, 4), (3,)]),
        ("SoftmaxOutput", {"multi_output": True}, [(2, 3, 4, 5), (2, 20)]),
        ("LinearRegressionOutput", {}, [(2, 1), (2,)]),
        ("UpSampling", {"scale": 3, "sample_type": "bilinear"}, [(1, 2, 4, 4), (2, 1, 5, 5)]),
        (
            "RNN",
            {"mode": "lstm", "state_size": 5, "projection_size": 3, "num_layers": 2},
            [(4, 2, 7), (430,), (2, 2, 3), (2, 2, 5)],
        ),
    ],
)
def test_shapes_follow_from_the_data(name, attrs, shapes):
    assert (
        inferred_shapes(Sample(name, zeros(*shapes), attrs), {"input0": shapes[0]})[:-1] == shapes
    )


def test_dropout_keeps_the_mean_and_draws_anew():
    sample = Sample("Dropout", [np.ones((100, 100), "float32")], {"p": 0.2}, training=True)
    (first,), (second,) = sample.interpret(1), sample.interpret(2)
    assert set(first.ravel()) == {0, 1.25}
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first != second).mean() == pytest.approx(0.32, abs=0.02)


def test_dropout_shares_a_draw_along_axes():
    attrs = {"axes": (1,), "mode": "always"}
    (result,) = Sample("Dropout", [np.ones((50, 9), "float32")], attrs).interpret()
    assert set(result.sum(1)) == {0, 18}


def test_rrelu_shows_monitors_the_slopes_that_it_drew():
    sample = Sample("LeakyReLU", [np.full(1000, -1, "float32")], {"act_type": "rrelu"})
    given, watch = {"input0": ((1000,), np.dtype("float32"))}, Watch(lambda name: True, False)
    assumptions = sizes.Assumptions()
    with assumptions.active():
        lowered = lower(Source(sample.network(), given, training=True, watch=watch))
    result, _, slopes = interpret(lowered.graph, [*sample.inputs, np.array(0)], assumptions.hint)
    assert [tap.name for tap in lowered.taps] == ["op_output", "op_mask"]
    assert (slopes.min(), slopes.max()) == pytest.approx((0.125, 0.334), abs=0.003)
    np.testing.assert_array_equal(result, -slopes)


@pytest.mark.parametrize(("layers", "changes"), [(1, False), (2, True)])
def test_an_rnn_drops_only_between_layers(layers, changes):
    attrs = {"mode": "rnn_tanh", "state_size": 3, "num_layers": layers, "p": 0.5}
    sample = Sample("RNN", [normal(4, 2, 3), normal(24 * layers), normal(layers, 2, 3)], attrs)
    (plain,), (trained,) = sample.interpret(), replace(sample, training=True).interpret()
    assert (plain != trained).any() == changes


@pytest.mark.parametrize("clip_nan", [False, True])
def test_an_lstm_clips_nan_on_request(clip_nan):
    attrs = {"mode": "lstm", "state_size": 1, "num_layers": 1, "lstm_state_clip_nan": clip_nan}
    attrs |= {"lstm_state_clip_min": -1, "lstm_state_clip_max": 1}
    inputs = [*zeros((2, 1, 1), 16, (1, 1, 1)), f32([[[np.nan]]])]
    assert np.isfinite(Sample("RNN", inputs, attrs).interpret()[0]).all() == clip_nan


@pytest.mark.parametrize(
    ("name", "kind", "exact"),
    [
        ("Activation", "softrelu", lambda x: np.logaddexp(x, 0)),
        ("LeakyReLU", "elu", lambda x: np.expm1(x) / 4),
    ],
)
def test_tiny_results_keep_their_digits(name, kind, exact):
    x = -np.geomspace(1e-20, 80, 200, dtype="float32")
    (result,) = Sample(name, [x], {"act_type": kind}).interpret()
    np.testing.assert_allclose(result, exact(x.astype("float64")), rtol=2e-6)


@pytest.mark.parametrize("name", ["ROIPooling", "_contrib_ROIAlign"])
def test_regions_may_be_absent_or_wild(name):
    attrs, data = {"pooled_size": (2, 2), "spatial_scale": 1}, np.ones((1, 3, 4, 4), "float32")
    assert Sample(name, [data, *zeros((0, 5))], attrs).interpret()[0].shape == (0, 3, 2, 2)
    rois = f32([[-1, 0, 0, 3, 3], [0, 1e9, 1e9, 2e9, 2e9], [0, np.nan, np.nan, np.nan, np.nan]])
    assert not Sample(name, [data, rois], attrs).interpret()[0].any()


IMAGE = (1, 2, 4, 4)
GRU = {"mode": "gru", "state_size": 1, "num_layers": 1}
ERRORS = [
    ("Convolution", [IMAGE, (1, 2, 5, 5), 1], {"kernel": (5, 5), "num_filter": 1}, "spans 5"),
    ("Convolution", [IMAGE, (3, 1, 1, 1), 3], {"kernel": (1, 1), "num_filter": 3, "num_group": 3},
     "2 channels do not form 3 groups"),
    ("Deconvolution", [IMAGE, (2, 1, 1, 1)], {"kernel": (1, 1), "num_filter": 1, "adj": (1, 1)},
     "smaller than stride"),
    ("Deconvolution", [IMAGE, (2, 1, 1, 1)],
     {"kernel": (1, 1), "num_filter": 1, "target_shape": (9, 9)}, "below target_shape"),
    ("FullyConnected", [(2, 3), (4, 5), 4], {"num_hidden": 4}, r"weight should .* \(4, 3\)"),
    ("LeakyReLU", [IMAGE, 3], {"act_type": "prelu"}, "cannot broadcast"),
    ("Dropout", [IMAGE], {"p": 1.5}, "between 0 and 1"),
    ("log_softmax", [IMAGE], {"use_length": True}, "unsupported"),
    ("softmax", [IMAGE], {"axis": 4}, "out of range"),
    ("SoftmaxOutput", [(2, 3), 4], {}, r"label should have shape \(2,\)"),
    ("LinearRegressionOutput", [(2, 3), 2], {}, "label has 1 values"),
    ("Pooling", [IMAGE], {}, "at least one axis"),
    ("Pooling", [IMAGE], {"kernel": (2, 2), "stride": (0, 1)}, "at least 1"),
    ("Pooling", [IMAGE], {"kernel": (2, 2), "pooling_convention": "same"}, "unsupported"),
    ("Pooling", [IMAGE], {"kernel": (2, 2), "pool_type": "lp"}, "p_value"),
    ("LRN", [IMAGE], {"nsize": 2}, "odd"),
    ("GroupNorm", [IMAGE, 3, 3], {"num_groups": 3}, "do not form 3 groups"),
    ("RNN", [(2, 1, 1), 11, (1, 1, 1)], GRU, r"parameters should have shape \(12,\)"),
    ("RNN", [(2, 1, 1), 12, (1, 1, 1)], GRU | {"projection_size": 1}, "only an LSTM"),
    ("RNN", [(2, 1, 1), 12, (1, 1, 1)], GRU | {"lstm_state_clip_min": 0}, "clipping needs"),
    ("UpSampling", [IMAGE, (1, 2, 3, 3)], {"scale": 2, "sample_type": "nearest"}, "scales to"),
    ("_contrib_BilinearResize2D", [IMAGE], {"scale_width": 2}, "together"),
    ("_contrib_box_nms", [(3, 5)], {}, "indices need 6"),
    ("_contrib_MultiBoxDetection", [(1, 2, 1), (1, 4), (1, 1, 4)], {"background_id": 1},
     "unsupported"),
    ("ROIPooling", [IMAGE, (1, 4)], {"pooled_size": (1, 1), "spatial_scale": 1}, "4 values, not 5"),
    ("_image_resize", [IMAGE], {"size": 2, "interp": 4}, "unsupported"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "shapes", "attrs", "message"), ERRORS)
def test_errors_name_the_node_and_the_cause(name, shapes, attrs, message):
    with pytest.raises(MXNetError, match=rf"op \({name}\): .*{message}"):
        Sample(name, zeros(*shapes), attrs).interpret()
