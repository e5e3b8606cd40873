"""Quantized and float16 models, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from importing import assert_agrees, on_onnx_runtime, random, save

import glassnet as mx
from glassnet.graph.passes.quantized import DEEPEST

SCALE, OTHER, ZERO = np.float32(0.05), np.float32(0.11), np.uint8(120)


def stored(*shape, dtype="uint8", most=127):
    """Weights are small by default, as ONNX Runtime's sums saturate on some processors."""
    middle = 128 * (dtype == "uint8")
    return (middle + np.random.default_rng(shape).integers(-most, most, shape)).astype(dtype)


def weights(*shape):
    return stored(*shape, dtype="int8", most=60)


@pytest.fixture
def check(tmp_path):
    """The first array is the input, and the others are initializers."""

    def run(op, x, *others, outputs=1, domain="com.microsoft", at=0, atol=1e-5, **attributes):
        make, names = onnx.helper, ["" if w is None else f"w{i}" for i, w in enumerate(others)]
        results = [f"y{i}" for i in range(outputs)]
        graph = make.make_graph(
            [
                make.make_node(
                    op, [*names[:at], "x", *names[at:]], results, domain=domain, **attributes
                )
            ],
            "g",
            [make.make_tensor_value_info("x", make.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
            list(map(make.make_empty_tensor_value_info, results)),
            [onnx.numpy_helper.from_array(np.asarray(w), n) for n, w in zip(names, others) if n],
        )
        opsets = [make.make_opsetid("", 21), make.make_opsetid("com.microsoft", 1)]
        path = str(tmp_path / "m.onnx")
        onnx.save(make.make_model(graph, opset_imports=opsets, ir_version=10), path)
        model = mx.load(path)
        for got, want in zip(model(x, outputs=model.outputs), on_onnx_runtime(path, {"x": x})):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            if want.dtype.itemsize == 1:  # a tie may fall either way
                assert abs(got.astype(int) - want).max() <= 1 and (got == want).mean() > 0.9
            else:
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=atol * abs(want).max())

    return run


def test_elementwise_operators(check):
    x, y = (stored(2, 3, 8), SCALE, ZERO), (stored(3, 1), OTHER, np.uint8(7))
    check("QLinearAdd", *x, *y, np.float32(0.2), ZERO)
    check("QLinearMul", *x, *y, np.float32(0.7), ZERO)
    zero = np.int8(3)
    check("QLinearAdd", weights(9), SCALE, zero, weights(9)[::-1], OTHER, zero, OTHER, zero)
    check("QLinearSigmoid", *x, np.float32(1 / 256), np.uint8(0))
    check("QLinearLeakyRelu", *x, OTHER, ZERO, alpha=0.3)
    check("QLinearWhere", random(3, 8) > 0, *x, *y, OTHER, ZERO)
    check("QLinearConcat", x[0], OTHER, ZERO, *x[1:], stored(2, 1, 8), *y[1:], at=2, axis=1)


@pytest.mark.parametrize("opset, axis", [(13, -1), (11, 1)])
def test_softmax(check, opset, axis):
    scales = np.float32(1 / 256), np.uint8(0)
    check("QLinearSoftmax", stored(2, 3, 4), SCALE, ZERO, *scales, opset=opset, axis=axis)


@pytest.mark.parametrize("channels_last", [0, 1])
def test_images(check, channels_last):
    x, form = (stored(1, 6, 6, 6), SCALE, ZERO), {"channels_last": channels_last}
    check("QLinearGlobalAveragePool", *x, SCALE / 3, ZERO, **form)
    check("QLinearAveragePool", *x, OTHER, ZERO, kernel_shape=[3, 3], pads=[1] * 4, **form)
    w = weights(4, 6, 3, 3), abs(random(4)) / 100, np.zeros(4, "int8")
    bias = np.int32([-900, 0, 70, 4000])
    check("QLinearConv", *x, *w, np.float32(0.3), ZERO, bias, pads=[1] * 4, **form)


def test_products(check):
    a, b, scales, zeros = stored(5, 24), weights(24, 10), abs(random(10)), weights(10) // 9
    check("MatMulIntegerToFloat", a, b, SCALE, scales, ZERO, zeros, random(10))
    check("DynamicQuantizeMatMul", random(2, 5, 24), b, scales, zeros, random(10))
    bias = 50 * weights(10).astype("int32")
    check("QGemm", a, SCALE, ZERO, b.T, scales, zeros, bias, transB=1, alpha=0.5)
    check("QGemm", a.T, SCALE, ZERO, b, OTHER, np.int8(0), None, np.float32(2), ZERO, transA=1)


@pytest.mark.parametrize("each", [(2,), (2, 24)], ids=["by direction", "by gate"])
def test_an_lstm_differs_only_by_onnx_runtimes_rounding_of_the_data(check, each):
    scales, zeros = abs(random(*each)) / 200, np.zeros(each, "int8")
    inputs = weights(2, 9, 24), weights(2, 6, 24), random(2, 48), None, random(2, 3, 6), None, None
    options = {"hidden_size": 6, "direction": "bidirectional", "outputs": 3, "atol": 0.02}
    check(
        "DynamicQuantizeLSTM", random(5, 3, 9), *inputs, scales, zeros, scales / 2, zeros, **options
    )


def test_transformer_layers(check):
    x, w = stored(2, 5, 16), weights(16, 48)
    form = SCALE, np.float32(0.004), np.int32([5, 3]), ZERO, np.int8(0)
    check("QAttention", x, w, random(48), *form, num_heads=2)
    tokens, tables = np.int32([[3, 0, 8]]), [stored(9, 16), stored(4, 16), None]
    norm, scales = [stored(16), stored(16)[::-1]], [SCALE, OTHER, None, SCALE, OTHER]
    zeros = [ZERO, ZERO, None, ZERO, ZERO]
    mask = np.int32([[1, 1, 0]])
    check(
        "QEmbedLayerNormalization", tokens, None, *tables, *norm, mask, *scales, *zeros, outputs=2
    )


@pytest.mark.parametrize("x", [random(3, 40), abs(random(7)), np.zeros((2, 3), "float32")])
def test_dynamic_quantization(check, x):
    check("DynamicQuantizeLinear", x, outputs=3, domain="")


@pytest.mark.parametrize("bits, depth", [(4, 64), (4, 70), (8, 96), (2, 64)])
def test_products_with_blocks(check, bits, depth):
    blocks = -(-depth // 32)
    given = random(2, 3, depth), stored(20, blocks, 4 * bits), random(20 * blocks)
    form = {"K": depth, "N": 20, "bits": bits, "block_size": 32}
    check("MatMulNBits", *given, **form)
    check("MatMulNBits", *given, stored(20, -(-blocks * bits // 8)), None, random(20), **form)
    if bits == 4:
        check("MatMulNBits", *given, 8 + random(20, blocks), **form)


def four_bits(*shape, signed=True):
    numbers = np.random.default_rng(shape).integers(0, 16, shape) - 8 * signed
    return numbers.astype(ml_dtypes.int4 if signed else ml_dtypes.uint4)


def test_rows_of_a_table_of_blocks(check):
    rows, form = np.array([[3, -1], [0, 2]]), {"at": 1, "block_size": 16}
    check("GatherBlockQuantized", rows, four_bits(5, 40), random(5, 3), **form)
    check("GatherBlockQuantized", rows, four_bits(5, 40), random(5, 3), four_bits(5, 3), **form)
    check("GatherBlockQuantized", rows, stored(5, 16), random(5, 2), **form)
    check("GatherBlockQuantized", rows, stored(5, 16), random(5, 2), stored(5, 1), **form)


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("has_zero", [True, False])
@pytest.mark.parametrize("depth, block", [(1030, 32), (9, 4)])
def test_weights_of_four_bits(tmp_path, signed, has_zero, depth, block):
    count = -(-depth // block)
    graph = f"""(float[n, {depth}] x) => (float[] y, float[] real) {{
        real = DequantizeLinear<axis = 0, block_size = {block}>(w, scales{", zeros" * has_zero})
        y = MatMul(x, real)
    }}"""
    w, zeros = four_bits(depth, 67, signed=signed), four_bits(count, 67, signed=signed)
    path = save(tmp_path / "m.onnx", graph, 21, w=w, scales=random(count, 67), zeros=zeros)
    x = random(3, depth)
    (y, real), wanted = mx.load(path)(x), on_onnx_runtime(path, {"x": x})[1]
    np.testing.assert_array_equal(real, wanted)
    np.testing.assert_allclose(y, x @ wanted, atol=1e-3)


def test_a_sum_is_exact_or_an_error(tmp_path):
    depth = 2 * DEEPEST + 2
    graph = f"(uint8[n, {depth}] x) => (int32[] y) {{ [deep] y = MatMulInteger(x, w) }}"
    model = mx.load(save(tmp_path / "m.onnx", graph, w=np.full((depth, 2), 255, "uint8")))
    assert model(np.full((1, depth), 100, "uint8")).tolist() == [[depth * 25500] * 2]
    with pytest.raises(mx.MXNetError, match=r"(?s)_onnx_as_int32.*does not fit in int32"):
        model(np.full((1, depth), 255, "uint8"))


def test_a_stated_location_does_not_hide_the_elements(tmp_path):
    graph = "(float[n, 200] x) => (float[] y) { y = MatMul(x, w) }"
    model = onnx.load(path := save(tmp_path / "m.onnx", graph, w=random(200, 100)))
    model.graph.initializer[0].data_location = onnx.TensorProto.DEFAULT
    onnx.save(model, path)
    assert_agrees(mx.load(path)(random(1, 200) / 9), path, {"x": random(1, 200) / 9})


OVERFLOWING = """(float16[n] x) => (float16[] y) {
    squared = Mul(x, x)
    twice = Concat<axis = 0>(squared, x)
    y = Sqrt(twice)
}"""


def test_a_float16_model_keeps_float32_between_operators(tmp_path):
    path, x = save(tmp_path / "m.onnx", OVERFLOWING), np.float16([1024, 4])
    assert mx.load(path)(x).tolist() == [1024, 4, 32, 2]
    assert mx.load(path, precision="float16")(x).tolist() == [np.inf, 4, 32, 2]


def test_monitors_see_what_the_next_operator_reads(tmp_path):
    symbol, _, _ = mx.onnx.import_model(save(tmp_path / "m.onnx", OVERFLOWING))
    executor, seen = symbol.bind(mx.cpu(), {"x": mx.nd.array([1024], dtype="float16")}), {}
    executor.set_monitor_callback(lambda name, x: seen.update({name: x.asnumpy().tolist()}))
    assert executor.forward()[0].asnumpy().tolist() == [1024, 32]
    assert seen["squared_output"] == [2**20]


def test_two_casts_in_a_row_round(tmp_path):
    graph = "(float[n] x) => (float[] y) { half = Cast<to = 10>(x) y = Cast<to = 1>(half) }"
    path, x = save(tmp_path / "m.onnx", graph), np.float32([1e6, 1.0001])
    assert mx.load(path)(x).tolist() == [np.inf, 1]


def test_bfloat16_is_only_used_on_request(tmp_path):
    graph = "(float[n, 8] x) => (float[] y) { y = MatMul(x, w) }"
    path, x = save(tmp_path / "m.onnx", graph, w=random(8, 8)), np.eye(8, dtype="float32")
    np.testing.assert_array_equal(mx.load(path)(x), random(8, 8))
    rounded = random(8, 8).astype(ml_dtypes.bfloat16).astype("float32")
    np.testing.assert_array_equal(mx.load(path, precision="bfloat16")(x), rounded, strict=True)
    with pytest.raises(ValueError, match="for models with float16"):
        mx.load(path, precision="float16")


def test_bfloat16_halves_the_weights_that_only_products_read(tmp_path):
    graph = """(float[n, 200] x) => (float[] y, float[] z) {
        turned = Transpose(w)
        y = MatMul(x, turned)
        product = MatMul(x, tied)
        z = Add(product, tied)
    }"""
    w, x = random(200, 200), np.eye(200, dtype="float32")
    model = mx.load(save(tmp_path / "m.onnx", graph, w=w, tied=w), precision="bfloat16")
    rounded = w.astype(ml_dtypes.bfloat16).astype("float32")
    np.testing.assert_array_equal(model(x), [rounded.T, rounded + w])
    assert [np.dtype(each.dtype).name for each in model.params.values()] == ["bfloat16", "float32"]
    model.params["w"][:] = 3
    assert (model(x)[0] == 3).all()


def test_bfloat16_halves_a_constant_that_two_calls_share(tmp_path):
    graph = "(float[n, 200] x) => (float[] y) { once = local.f(x) y = local.f(once) }"
    function = """<domain: "local", opset_import: ["": 18]> f (x) => (y) {
        w = Constant<value = float[1] {0}>()
        y = MatMul(x, w)
    }"""
    model = onnx.load(path := save(tmp_path / "m.onnx", graph, functions=function))
    doubling = onnx.numpy_helper.from_array(2 * np.eye(200, dtype="float32"))
    model.functions[0].node[0].attribute[0].t.CopyFrom(doubling)
    onnx.save(model, path)
    assert (mx.load(path, precision="bfloat16")(np.ones((1, 200))) == 4).all()
