"""`mx.contrib.quantization`."""

import collections
import json

import numpy as np
import pytest
import seeded
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet.contrib import quantization
from glassnet.gluon import nn

nd, sym = mx.nd, mx.sym
DATA = seeded.uniform("data", (8, 3, 8, 8))


def conv(data, name, **options):
    return sym.Convolution(data, kernel=(3, 3), pad=(1, 1), num_filter=8, name=name, **options)


def network():
    first = sym.Activation(sym.BatchNorm(conv(sym.var("data"), "a"), name="norm"), "relu")
    second = sym.Activation(first + conv(first, "b", num_group=2), "relu", name="relu")
    joined = sym.concat(second, conv(first, "c", no_bias=True), name="join")
    pooled = sym.Pooling(joined, kernel=(2, 2), stride=(2, 2), pool_type="avg", name="pool")
    hidden = sym.FullyConnected(sym.Dropout(pooled.flatten()), num_hidden=16, name="hidden")
    return sym.FullyConnected(sym.Activation(hidden, "relu"), num_hidden=5, name="last")


def model(symbol=None):
    symbol = network() if symbol is None else symbol
    shapes, _, states = symbol.infer_shape(data=DATA.shape)
    args, aux = (
        {n: nd.array(seeded.weight(n, s)) for n, s in zip(names, sizes) if n != "data"}
        for names, sizes in (
            (symbol.list_arguments(), shapes),
            (symbol.list_auxiliary_states(), states),
        )
    )
    return symbol, args, aux


def predict(symbol, args, aux):
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", DATA.shape)], for_training=False)
    module.set_params(args, aux)
    return module.predict(batches(8)).asnumpy()


def batches(size=4, data=DATA):
    return mx.io.NDArrayIter(data, batch_size=size)


def nodes(symbol):
    return {x["name"]: x for x in json.loads(symbol.tojson())["nodes"] if x["op"] != "null"}


def operators(symbol):
    return collections.Counter(node["op"] for node in nodes(symbol).values())


def assert_near(found, expected, share=0.05):
    assert 0 < np.linalg.norm(found - expected) < share * np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("function", "calib_mode", "dtype", "granularity"),
    [
        ("quantize_model", "none", "int8", "tensor-wise"),
        ("quantize_model", "naive", "uint8", "tensor-wise"),
        ("quantize_model_mkldnn", "none", "auto", "channel-wise"),
        ("quantize_model_mkldnn", "naive", "auto", "channel-wise"),
        ("quantize_model_mkldnn", "entropy", "auto", "tensor-wise"),
    ],
)
def test_a_saved_model_answers_like_the_float_one(
    tmp_path, function, calib_mode, dtype, granularity
):
    quantized = getattr(quantization, function)(
        *model(),
        calib_mode=calib_mode,
        calib_data=batches(data=seeded.uniform("more", (64, 3, 8, 8))),
        quantized_dtype=dtype,
        quantize_mode="full",
        quantize_granularity=granularity,
    )
    assert not operators(quantized[0]).keys() & {"FullyConnected", "Pooling", "Concat"}
    mx.model.save_checkpoint(tmp_path / "model", 0, *quantized)
    found = predict(*mx.model.load_checkpoint(tmp_path / "model", 0))
    assert_near(found, predict(*model()), 0.15 if calib_mode == "entropy" else 0.06)


def test_a_fused_and_calibrated_model_converts_only_its_input():
    symbol, args, _ = quantization.quantize_model_mkldnn(
        *model(), calib_mode="naive", calib_data=batches(), quantized_dtype="auto"
    )
    assert list(nodes(symbol))[:3] == [
        "data_quantize",
        "quantized_sg_mkldnn_conv_bn_act_0",
        "quantized_sg_mkldnn_conv_add_act_1",
    ]
    assert not operators(symbol).keys() & {"_contrib_requantize", "_contrib_dequantize"}
    assert float(nodes(symbol)["data_quantize"]["attrs"]["max_calib_range"]) == DATA.max()
    assert args["hidden_weight_quantize"].dtype == np.int8 and "hidden_weight" not in args


def test_fusing_keeps_the_results_and_leaves_bound_symbols_trainable(monkeypatch):
    symbol, *parameters = model()
    fused = symbol.get_backend_symbol("MKLDNN_QUANTIZE")
    assert operators(fused)["_sg_mkldnn_conv"] == 3
    assert fused.list_auxiliary_states() == symbol.list_auxiliary_states()
    assert_allclose(predict(fused, *parameters), predict(symbol, *parameters), 0, 1e-6)
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "MKLDNN_QUANTIZE")
    noise = sym.relu(sym.Dropout(sym.var("x"))).bind(mx.cpu(), [nd.ones(99)])
    assert noise.forward(is_train=True)[0].max() == 2


def test_a_layer_that_is_read_twice_ends_its_fusion():
    product = conv(sym.var("data"), "a")
    fused = (sym.Activation(product, "relu") + product).get_backend_symbol("MKLDNN_QUANTIZE")
    assert operators(fused) == {"_sg_mkldnn_conv": 1, "Activation": 1, "elemwise_add": 1}


def test_excluded_layers_and_what_is_fused_with_them_stay_float():
    symbol, *_ = quantization.quantize_model_mkldnn(
        *model(), calib_mode="none", excluded_sym_names=["norm"], excluded_op_names=["Concat"]
    )
    assert {"sg_mkldnn_conv_bn_act_0", "join", "quantized_sg_mkldnn_conv_2"} <= nodes(symbol).keys()


@pytest.mark.parametrize(("mode", "count"), [("smart", 1), ("full", 2)])
def test_smart_mode_quantizes_only_between_products(mode, count):
    def pooled(data):
        return sym.Pooling(data, kernel=(2, 2))

    symbol = pooled(conv(pooled(conv(sym.var("data"), "a")), "b"))
    result, *_ = quantization.quantize_model(*model(symbol), calib_mode="none", quantize_mode=mode)
    assert operators(result)["_contrib_quantized_pooling"] == count


def test_calibration_by_hand_equals_the_usual():
    symbol, args, aux = model()
    graph, _, _, collector = quantization.quantize_graph(symbol, args, aux, calib_mode="naive")
    executor = symbol.bind(mx.cpu(), {**args, "data": nd.array(DATA)}, aux_states=aux)
    executor.set_monitor_callback(collector.collect, monitor_all=True)
    executor.forward()
    by_hand, *_ = quantization.calib_graph(graph, args, aux, collector, "naive")
    usual, *_ = quantization.quantize_model(
        symbol, args, aux, calib_mode="naive", calib_data=batches(8), quantize_mode="full"
    )
    assert by_hand.tojson() == usual.tojson() and "calib_range" not in graph.tojson()


def test_a_training_head_needs_no_labels_to_be_calibrated():
    symbol, args, aux = model()
    symbol = sym.SoftmaxOutput(symbol, name="softmax")
    labelled = mx.io.NDArrayIter(DATA, np.zeros(8), 3)
    result, *_ = quantization.quantize_model(symbol, args, aux, calib_data=labelled)
    assert result.list_outputs() == ["softmax_output"]
    assert "max_calib_range" in nodes(result)["requantize_last"]["attrs"]


def test_a_model_is_calibrated_and_run_on_a_gpu(gpus):
    symbol, args, aux = model(sym.Activation(conv(sym.var("data"), "a"), "relu"))
    results = []
    for ctx in mx.cpu(), mx.gpu():
        options = {"ctx": ctx, "calib_mode": "naive", "calib_data": batches()}
        result, values, _ = quantization.quantize_model_mkldnn(symbol, args, aux, **options)
        arrays = {k: v.as_in_context(ctx) for k, v in {**values, "data": nd.array(DATA)}.items()}
        results.append(result.bind(ctx, arrays).forward()[0].asnumpy())
    assert_allclose(*results, 0, results[0].max() / 200)


def test_only_the_examples_asked_for_are_used():
    data = np.concatenate([DATA[:4], 100 * DATA[4:]])
    symbol, *_ = quantization.quantize_model(
        *model(), calib_mode="naive", calib_data=batches(2, data), num_calib_examples=3
    )
    assert float(nodes(symbol)["data_quantize"]["attrs"]["max_calib_range"]) == DATA[:4].max()


def test_a_histogram_keeps_its_counts_and_its_size_as_the_range_grows():
    collector, every = quantization._LayerHistogramCollector(), []
    for scale in (0, 1e-6, 1, 1.7, 0.2, 1e9, 3e9, 9e9):
        every.append(np.float32(scale) * DATA.ravel())
        collector.collect("x", nd.array(every[-1]))
        counts, edges, *_ = collector.hist_dict["x"]
        assert len(counts) % 2 == 1 and 5000 <= len(counts) <= 16005
        expected, _ = np.histogram(np.float64(np.concatenate(every)).clip(*edges[[0, -1]]), edges)
        assert counts.sum() == expected.sum() and abs(counts - expected).sum() <= 4


def block():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(8, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(5))
    mx.random.seed(0)
    net.initialize(mx.init.Xavier())
    return net


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"data_shapes": [mx.io.DataDesc("data", DATA.shape)]},
        lambda: {"calib_mode": "naive", "calib_data": batches()},
        lambda: {
            "calib_mode": "naive",
            "calib_data": mx.gluon.data.DataLoader(list(zip(DATA, range(8))), batch_size=5),
        },
    ],
)
def test_a_block_is_quantized_and_exported(tmp_path, options):
    net = block()
    quantized = quantization.quantize_net(net, **options())
    found = quantized(nd.array(DATA)).asnumpy()
    assert_near(found, net(nd.array(DATA)).asnumpy())
    quantized.export(tmp_path / "net")
    files = tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params"
    assert_array_equal(mx.gluon.SymbolBlock.imports(*files)(nd.array(DATA)).asnumpy(), found)


def test_a_block_of_numpy_arrays_is_quantized():
    with mx.util.np_shape(True), mx.util.np_array(True):
        net, data = block(), mx.np.array(DATA)
        found = quantization.quantize_net(net, calib_mode="naive", calib_data=[data])(data)
        assert type(found) is type(data)
        assert_near(found.asnumpy(), net(data).asnumpy())


def test_a_users_collector_decides_the_ranges():
    class Fixed:
        def __init__(self):
            self.min_max_dict = {}

        def collect(self, name, array):
            self.min_max_dict[name] = np.float32(-7), np.array([7.0])

    quantized = quantization.quantize_net_v2(
        block(),
        calib_mode="customize",
        calib_data=[nd.array(DATA)],
        LayerOutputCollector=Fixed(),
        exclude_layers_match=["dense"],
    )
    found = nodes(quantized(sym.var("data")))
    assert found["data_quantize"]["attrs"]["max_calib_range"] == "7.0"
    assert "sg_mkldnn_fully_connected_0" in found


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calib_mode": "best"}, "calib_mode must be one of"),
        ({"quantized_dtype": "int4"}, "quantized_dtype must be one of"),
        ({"excluded_sym_names": "a"}, "must be a list"),
        ({"calib_data": None}, "needs calib_data"),
        ({"data_names": ["image"]}, "provides"),
        ({"calib_data": batches(data=DATA * np.inf)}, "data has values that are not finite"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        quantization.quantize_model(*model(), **{"calib_data": batches(), **options})


def test_a_spent_iterator_is_refused():
    spent = batches()
    list(spent)
    with pytest.raises(ValueError, match="no batch left"):
        quantization.quantize_model(*model(), calib_data=spent)
