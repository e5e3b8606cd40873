"""Whole networks through `export_model` and `glassnet convert`."""

import logging
import os

import numpy as np
import onnx
import pytest
from exporting import exported, run
from importing import assert_agrees
from interpreting import interpreted
from samples import assert_same

import glassnet as mx
from glassnet._onnx.exporting import writing
from glassnet.tools import cli

sym = mx.sym
DATA = sym.var("data")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def weights_of(symbol, **shapes):
    arguments, _, states = symbol.infer_shape(**shapes)
    found = zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states)
    return {
        name: np.abs(normal(*shape, seed=seed))
        if name.endswith("var")
        else normal(*shape, seed=seed) / 2
        for seed, (name, shape) in enumerate(found)
        if name not in shapes and not name.endswith("label")
    }


def check(symbol, *examples):
    """Export at the first example, compare at all of them, and return the model's operators."""
    weights = weights_of(symbol, **{name: array.shape for name, array in examples[0].items()})
    model = exported(symbol._network(), examples[0] | weights, weights)
    for example in examples:
        assert_same(run(model, example), interpreted(symbol, example | weights))
    return [node.op_type for node in model.graph.node if not node.name.startswith("sizes/")]


def classifier():
    x = sym.Convolution(DATA, kernel=(3, 3), pad=(1, 1), num_filter=4, name="conv")
    x = sym.Activation(sym.BatchNorm(x, name="norm"), act_type="relu", name="relu")
    x = sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pooling_convention="full", name="pool")
    x = sym.Pooling(sym.Dropout(x), global_pool=True, pool_type="avg", name="mean")
    return sym.SoftmaxOutput(sym.FullyConnected(x, num_hidden=5, name="fc"), name="softmax")


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    symbol = classifier()
    weights = weights_of(symbol, data=(1, 3, 8, 8))
    symbol.save("m-symbol.json")
    mx.nd.save("m-0003.params", {f"arg:{n}": mx.nd.array(a) for n, a in weights.items()})
    return symbol, weights


def shape_of(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


def test_layers_are_single_nodes_with_the_users_names(checkpoint):
    symbol, weights = checkpoint
    assert mx.onnx.export_model(symbol, weights, [(1, 3, 8, 8)], dynamic=True) == "model.onnx"
    graph = onnx.load("model.onnx").graph
    assert [(node.name, node.op_type) for node in graph.node] == [
        ("conv", "Conv"), ("norm", "BatchNormalization"), ("relu", "Relu"), ("pool", "MaxPool"),
        ("mean", "GlobalAveragePool"), ("fc/Squeeze", "Squeeze"), ("fc", "Gemm"),
        ("softmax", "Softmax"),
    ]  # fmt: skip
    assert graph.node[0].input == ["data", "conv_weight", "conv_bias"]
    assert [(each.name, shape_of(each)) for each in (*graph.input, *graph.output)] == [
        ("data", ["data.0", 3, "data.2", "data.3"]),
        ("softmax_output", ["data.0", 5]),
    ]
    for shape in (1, 3, 8, 8), (3, 3, 5, 12):
        arrays = {"data": normal(*shape)}
        assert_same(run("model.onnx", arrays), interpreted(symbol, arrays | weights))


def test_the_ways_to_give_a_model_agree(checkpoint, tmp_path, caplog):
    symbol, weights = checkpoint
    arrays, shape = {name: mx.nd.array(array) for name, array in weights.items()}, (2, 3, 8, 8)
    mx.onnx.export_model(symbol, weights, [shape], np.float32, "a.onnx")
    mx.onnx.export_model("m-symbol.json", "m-0003.params", [shape, (2,)], ["float32"], "b.onnx")
    with caplog.at_level(logging.INFO):
        mx.contrib.onnx.export_model(
            symbol,
            [arrays, {}],
            input_shape=[shape],
            onnx_file_path=tmp_path / "c.onnx",
            verbose=True,
        )
    assert "conv: Conv" in caplog.text
    assert len({(tmp_path / f"{name}.onnx").read_bytes() for name in "abc"}) == 1
    assert shape_of(onnx.load("a.onnx").graph.input[0]) == list(shape)


def test_dynamic_input_shapes(checkpoint):
    with pytest.warns(UserWarning, match="axis 1 of data cannot vary"):
        mx.onnx.export_model(
            *checkpoint, [(1, 3, 8, 8)], dynamic=True, dynamic_input_shapes=[(None, None, 8, 8)],
            run_shape_inference=True,
        )  # fmt: skip
    graph = onnx.load("model.onnx").graph
    assert shape_of(graph.input[0]) == ["data.0", 3, 8, 8]
    assert shape_of(graph.value_info[0]) == ["data.0", 4, 8, 8]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"in_shapes": None}, "nothing determines the shape of data"),
        ({"params": {}}, "in_shapes has 1 items, but .* conv_weight"),
        ({"params": 3}, "params must be a file name"),
        ({"in_shapes": [(1, 2, 8, 8)]}, r"conv \(Convolution"),
        ({"dynamic_input_shapes": [(None, 3, 9, 9)]}, "does not describe"),
        ({"onnx_file_path": "m-0003.params"}, "would be overwritten"),
        ({"onnx_file_path": "absent/model.onnx"}, "cannot write absent/model.onnx"),
    ],
)
def test_bad_arguments(checkpoint, arguments, message):
    usual = {"sym": "m-symbol.json", "params": "m-0003.params", "in_shapes": [(1, 3, 8, 8)]}
    with pytest.raises(mx.MXNetError, match=message):
        mx.onnx.export_model(**usual | arguments)


def test_the_weights_of_a_large_model_lie_beside_it(checkpoint, monkeypatch):
    image = np.linspace(-1, 1, 192, dtype="float32").reshape(1, 3, 8, 8)
    whole = mx.onnx.export_model(*checkpoint, [image.shape], onnx_file_path="whole.onnx")
    monkeypatch.setattr(writing, "LARGEST_MODEL_BYTES", 100)
    path = mx.onnx.export_model(*checkpoint, [image.shape], run_shape_inference=True)
    assert os.path.getsize(f"{path}.data") and not os.path.exists("whole.onnx.data")
    assert_agrees(mx.load(whole)(image), path, {"data": image})
    assert_agrees(mx.load(path)(image), whole, {"data": image})


@pytest.mark.parametrize(
    "line", ["m-symbol.json m.onnx --shape 1x3x8x8", "--shape data=1, 3, 8, 8 m-symbol.json m.onnx"]
)
def test_command(checkpoint, capsys, line):
    assert cli.main(["convert", *line.split()]) == 0
    assert "data  float32  (data.0, 3, data.2, data.3)" in capsys.readouterr().out
    arrays = {"data": normal(2, 3, 7, 9)}
    assert_same(run("m.onnx", arrays), interpreted(checkpoint[0], arrays | checkpoint[1]))


def test_command_asks_for_shapes_and_weights(checkpoint, tmp_path, capsys):
    assert cli.main(["convert", "m-symbol.json", "m.onnx"]) == 1
    assert "example of their shape: data" in capsys.readouterr().err
    (tmp_path / "m-0003.params").unlink()
    assert cli.main(["convert", "m-symbol.json", "m.onnx", "--shape", "data=1,3,8,8"]) == 1
    assert "no value for conv_weight" in capsys.readouterr().err
    assert not (tmp_path / "m.onnx").exists()


def test_all_unsupported_operators_are_in_one_error():
    kept = sym.contrib.boolean_mask(DATA, sym.sum(DATA, 1), name="mask")
    heads = [
        sym.gamma(DATA, name="a"),
        sym.gamma(-DATA, name="b"),
        sym.linalg.potrf(DATA, name="c"),
    ]
    with pytest.raises(mx.MXNetError) as caught:
        exported(sym.Group([*heads, kept])._network(), {"data": normal(3, 3)})
    for part in (
        "gamma (a, b): ONNX has no gamma",
        "potrf (c): it needs a matrix",
        "(mask): its size",
    ):
        assert part in str(caught.value)


def test_a_convolution_of_integers_is_refused():
    layer = sym.Convolution(DATA, sym.var("w"), kernel=(1,), num_filter=1, no_bias=True)
    with pytest.raises(mx.MXNetError, match="no convolution in int32"):
        exported(layer._network(), dict.fromkeys(("data", "w"), np.ones((1, 1, 1), np.int32)))


def test_sizes_that_the_trace_does_not_hold_for_fail():
    a, b = normal(4, 3), normal(4, 3, seed=1)
    mean = sym.mean(sym.broadcast_add(DATA, sym.var("other")))
    model = exported(mean._network(), {"data": a, "other": b})
    with pytest.raises(Exception, match=r"exported for sizes with other.0 == data.0"):
        run(model, {"data": a[:1], "other": b})


def test_a_decision_is_checked_although_it_is_required_afterwards():
    part = sym.slice(DATA, begin=(1,), end=(None,), step=(-2,))  # the start is clamped to the axis
    model = exported(part._network(), {"data": normal(5)})
    with pytest.raises(Exception, match="exported for sizes"):
        run(model, {"data": normal(1)})


def test_no_steps_leave_the_state_as_it_is():
    form = {"state_size": 3, "num_layers": 1, "mode": "rnn_tanh", "state_outputs": True}
    layer, state = sym.RNN(DATA, state=sym.var("state"), **form), {"state": normal(1, 2, 3)}
    check(layer[1], {"data": normal(4, 2, 5)} | state, {"data": normal(0, 2, 5)} | state)


@pytest.mark.parametrize("dtype", ["int64", "int32", "int8", "uint8"])
def test_casts_of_what_does_not_fit(dtype):
    check(sym.cast(DATA, dtype), {"data": np.float32([np.nan, np.inf, -1e30, -1.5, 300, 2**32])})


def test_outputs_may_be_inputs_constants_or_repeated():
    twice = sym.relu(DATA, name="data")
    heads = sym.Group(
        [DATA, twice, twice, sym.BlockGrad(twice), sym.ones((2,)), sym.shape_array(DATA)]
    )
    assert check(heads, {"data": normal(2, 3)}, {"data": normal(1, 5)}).count("Relu") == 1


@pytest.mark.parametrize(
    ("attributes", "node"),
    [
        ({"mode": "lstm"}, "LSTM"),
        ({"mode": "gru"}, "GRU"),
        ({"mode": "rnn_relu"}, "RNN"),
        ({"mode": "lstm", "projection_size": 2}, "Scan"),
    ],
)
def test_recurrent_layers(attributes, node):
    width = attributes.get("projection_size", 3)
    states = {"state": sym.zeros((4, 0, width)) + 0.5}
    if attributes["mode"] == "lstm":
        states["state_cell"] = sym.zeros((4, 0, 3)) - 0.5
    layer = sym.RNN(
        DATA, **states, state_size=3, num_layers=2, bidirectional=True, state_outputs=True,
        **attributes,
    )  # fmt: skip
    assert node in check(layer, {"data": normal(4, 1, 5)}, {"data": normal(2, 3, 5)})


def test_loops_and_branches():
    def step(item, state):
        total = sym.tanh(sym.FullyConnected(item, num_hidden=3, name="fc") + state)
        return total * 2, total

    steps, last = sym.contrib.foreach(step, DATA, sym.sum(DATA, 0))
    chosen = sym.contrib.cond(sym.sum(DATA) > 0, lambda: last + 1, lambda: sym.exp(last))
    counted, _ = sym.contrib.while_loop(
        lambda x: sym.sum(x) < 50, lambda x: ([x], [sym.abs(x) * 2 + 1]), [last], max_iterations=6
    )
    examples = ({"data": normal(4, 2, 3) + 3}, {"data": normal(2, 5, 3) - 3})
    assert {"Scan", "If"} <= set(check(sym.Group([steps, chosen, *counted]), *examples))


@pytest.mark.parametrize("pool_type", ["max", "avg", "sum"])
@pytest.mark.parametrize("convention", ["valid", "full"])
def test_pooling_at_every_remainder(pool_type, convention):
    padded = sym.pad(DATA, mode="constant", pad_width=(0, 0, 0, 0, 1, 1, 0, 1))
    pools = [
        sym.Pooling(
            data, kernel=(kernel, 2), stride=(stride, 1), pad=(pad, 0), pool_type=pool_type,
            pooling_convention=convention, count_include_pad=counts,
        )
        for data in (DATA, padded)
        for kernel, stride, pad in [(3, 2, 0), (3, 2, 1), (2, 3, 1), (1, 2, 0), (2, 2, 2)]
        for counts in (False, True)
    ]  # fmt: skip
    examples = [{"data": normal(1, 2, height, 3) - 2} for height in range(4, 10)]
    check(sym.Group(pools), *examples)
    for pool in pools[10:14]:  # alone, where a runtime may merge the padding into the pool
        check(pool, *examples[:2])


def boxes(generator, *shape):
    """On a coarse grid, so that there are ties, and empty and reversed boxes."""
    low = generator.integers(0, 4, (*shape, 2))
    return (np.concatenate([low, low + generator.integers(-1, 5, (*shape, 2))], -1) / 8).astype("f")


@pytest.mark.parametrize("overlap", [-1, 0, 0.25, 1])
@pytest.mark.parametrize("more", [{}, {"id_index": 0, "topk": 9, "background_id": 1}])
def test_box_nms(overlap, more):
    generator = np.random.default_rng(0)

    def rows(*shape):
        head = generator.integers(-1, 4, (*shape, 2)).astype("f")
        return {"data": np.concatenate([head, boxes(generator, *shape)], -1)}

    check(
        sym.contrib.box_nms(DATA, overlap_thresh=overlap, **more),
        rows(1, 30),
        rows(3, 5),
        rows(2, 60),
    )


@pytest.mark.parametrize("ratio", [-1, 1.5])
@pytest.mark.parametrize("top", [-1, 6])
def test_multibox(ratio, top):
    generator = np.random.default_rng(1)

    def example(batch, count, objects):
        labels = generator.integers(-1, 5, (batch, objects, 1)).astype("f")
        return {
            "anchors": np.abs(boxes(generator, 1, count)) + np.float32([0, 0, 0.25, 0.25]),
            "labels": np.concatenate(
                [labels, boxes(generator, batch, objects) + np.float32([0, 0, 0.25, 0.25])], -1
            ),
            "scores": generator.integers(0, 5, (batch, 4, count)).astype("f") / 4,
            "offsets": np.zeros((batch, 4 * count), "f"),
        }

    anchors, labels, scores, offsets = map(sym.var, example(1, 1, 1))
    targets = sym.contrib.MultiBoxTarget(anchors, labels, scores * 0, negative_mining_ratio=ratio)
    found = sym.contrib.MultiBoxDetection(scores, offsets, anchors, threshold=0.6, nms_topk=top)
    check(sym.Group([targets, found]), example(2, 20, 3), example(5, 33, 6), example(1, 4, 9))


def test_random_numbers_come_from_the_runtime():
    heads = [sym.random.normal(2, 3, shape=(20000,)), sym.random.normal(2, 3, shape=(20000,))]
    heads.append(sym.Dropout(DATA, p=0.25, mode="always"))
    arrays = {"data": np.ones(20000, "f")}
    first, second, kept = run(exported(sym.Group(heads)._network(), arrays), arrays)
    found = first.mean(), first.std(), np.corrcoef(first, second)[0, 1], (kept == 0).mean()
    assert found == pytest.approx((2, 3, 0, 0.25), abs=0.15)


def test_integer_edges():
    top = np.array([-(2**63), 7, -7, 2**62 + 1, 5], np.int64)
    bottom = np.array([-1, 0, 2, 2**33, -3], np.int64)
    a, b = map(sym.var, "ab")
    heads = [a / b, sym.broadcast_mod(a, b), sym.maximum(a, b), sym.max(a)]
    arrays = {"a": top, "b": bottom}
    model = exported(sym.Group(heads)._network(), arrays)
    assert_same(run(model, arrays), interpreted(sym.Group(heads), arrays))


def test_an_index_out_of_bounds_fails():
    arrays = {"data": normal(3), "at": np.float32([0, 2])}
    model = exported(sym.take(DATA, sym.var("at"), mode="raise", name="take")._network(), arrays)
    for index in -1, 3:
        with pytest.raises(Exception, match="take/Gather"):
            run(model, arrays | {"at": np.float32([0, index])})
