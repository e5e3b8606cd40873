"""Imported models: their sizes, their names, and the ways into them."""

import os
import subprocess

import numpy as np
import pytest
from importing import assert_agrees, medley_input, random, save, save_medley

import glassnet as mx
from glassnet.graph.operators import registry
from glassnet.tools import cli

CLASSIFIER = """(float[n, 3, 8, 8] image) => (float[n, 5] scores) {
    [conv] a = Conv<pads = [1, 1, 1, 1]>(image, kernel)
    [norm] b = BatchNormalization(a, gamma, beta, mean, variance)
    [relu] c = Relu(b)
    [pool] d = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(c)
    e = GlobalAveragePool(d)
    shape = Shape<end = 1>(e)
    rest = Constant<value_ints = [-1]>()
    target = Concat<axis = 0>(shape, rest)
    f = Reshape(e, target)
    half = Constant<value_float = 0.5>()
    g = Mul(f, half)
    [dense] h = Gemm<transB = 1>(g, weight, bias)
    [softmax] scores = LogSoftmax(h)
}"""


@pytest.fixture
def classifier(tmp_path):
    weights = {"kernel": random(4, 3, 3, 3), "weight": random(5, 4), "bias": random(5)}
    statistics = {"gamma": random(4), "beta": random(4) / 2, "mean": -random(4)}
    variance = np.exp(random(4))
    return save(tmp_path / "net.onnx", CLASSIFIER, **weights, **statistics, variance=variance)


@pytest.fixture
def model(tmp_path):
    return lambda *args, **options: save(tmp_path / "model.onnx", *args, **options)


def test_the_result_serves_a_module(classifier):
    symbol, arguments, states = mx.contrib.onnx.import_model(classifier)
    assert set(arguments) == {"kernel", "gamma", "beta", "weight", "bias"}
    assert set(states) == {"mean", "variance"} and symbol.list_outputs() == ["scores_output"]
    module, image = mx.mod.Module(symbol, ["image"], None), random(2, 3, 8, 8)
    module.bind([("image", image.shape)], for_training=False)
    module.set_params(arguments, states)
    module.forward(mx.io.DataBatch([mx.nd.array(image)]))
    assert_agrees(module.get_outputs()[0].asnumpy(), classifier, {"image": image})


@pytest.mark.parametrize("length", [1, 5])
def test_batch_normalization_takes_one_axis_for_a_batch_of_one_channel(model, length):
    values = dict(zip("gbmv", np.float32([[2], [1], [0.5], [4]])))
    graph = "(float[n] x) => (float[n] y) { y = BatchNormalization<epsilon = 0.0>(x, g, b, m, v) }"
    x = random(length)
    np.testing.assert_allclose(mx.load(model(graph, **values))(x), x + 0.5, atol=1e-6, strict=True)


def test_metadata(classifier):
    assert mx.contrib.onnx.get_model_metadata(classifier) == {
        "input_tensor_data": [("image", (0, 3, 8, 8))],
        "output_tensor_data": [("scores", (0, 5))],
    }


def test_a_block_takes_inputs_in_their_order_and_has_gradients(model):
    path = model(
        """(int64[n] ids, float[1] unused, float[n, 2] x) => (float[n, 2] y) {
            rows = Gather(table, ids)
            y = Mul(x, rows)
        }""",
        table=random(3, 2),
    )
    block = mx.contrib.onnx.import_to_gluon(path, mx.cpu())
    inputs = {"ids": np.array([-1, 0, 2]), "unused": random(1), "x": random(3, 2) + 1}
    with mx.autograd.record():
        y = block(*(mx.nd.array(each, dtype=each.dtype) for each in inputs.values()))
    y.backward()
    assert_agrees(y.asnumpy(), path, inputs)
    x = inputs["x"]
    np.testing.assert_allclose(block.params["table"].grad().asnumpy(), [x[1], [0, 0], x[0] + x[2]])


def test_the_commands_take_the_file_and_use_its_names(classifier, tmp_path, capsys):
    image = tmp_path / "image.npy"
    np.save(image, random(2, 3, 8, 8))
    assert cli.main(["run", classifier, "--input", str(image), "--monitor", ".*"]) == 0
    printed = capsys.readouterr().out
    assert all(f"{name}_output" in printed for name in ("conv", "norm", "dense", "softmax"))
    assert cli.main(["check", classifier, "--shape", "1,3,8,8"]) == 0
    assert cli.main(["dump", classifier]) == 0
    assert "pool" in capsys.readouterr().out


def test_convert_writes_a_checkpoint(classifier, tmp_path):
    assert cli.main(["convert", classifier, str(tmp_path / "net")]) == 0
    inputs = {"image": random(2, 3, 8, 8)}
    assert_agrees(mx.load(tmp_path / "net")(inputs), classifier, inputs)
    assert cli.main(["convert", classifier, str(tmp_path / "net"), "--shape", "1,3,8,8"]) == 1


@pytest.mark.skipif(not os.environ.get("MXNET_PYTHON"), reason="needs MXNET_PYTHON")
def test_mxnet_reads_a_checkpoint_of_its_own_operators(classifier, tmp_path):
    cli.main(["convert", classifier, str(tmp_path / "net")])
    np.save(tmp_path / "image.npy", image := random(2, 3, 8, 8))
    script = (
        "import mxnet as mx, numpy as np;"
        "net = mx.gluon.SymbolBlock.imports('net-symbol.json', 'image', 'net-0000.params');"
        "np.save('scores.npy', net(mx.nd.array(np.load('image.npy'))).asnumpy())"
    )
    subprocess.run([os.environ["MXNET_PYTHON"], "-c", script], cwd=tmp_path, check=True)
    assert_agrees(np.load(tmp_path / "scores.npy"), classifier, {"image": image})


def test_every_operator_of_ours_serves_new_sizes_without_compiling(tmp_path, forbid_compiling):
    path = save_medley(tmp_path / "medley.onnx")
    predictor = mx.load(path)
    used = {node.op for node in predictor.symbol._network().nodes}
    assert {name for name in registry._all_operators() if name.startswith("_onnx_")} <= used
    predictor(medley_input())
    forbid_compiling()
    for sizes in (2, 4, 5), (3, 7, 6), (1, 5, 9):
        inputs = {"x": medley_input(*sizes)}
        assert_agrees(predictor(inputs), path, inputs)


@pytest.mark.parametrize(
    ("steps", "is_symbolic"),
    [
        ("a = Mul(size, half) b = Floor(a)", True),
        ("a = Div(size, three) b = Ceil(a)", True),
        ("a = Mul(size, half) b = Add(a, half)", True),
        ("b = Mul(size, fraction)", False),  # 10 * 0.7 is 7 only when float32 rounds it
        ("a = Div(size, three) b = Mul(a, three)", False),
        ("b = Sqrt(size)", False),
    ],
)
def test_real_arithmetic_on_sizes_rounds_as_float32_does(
    steps, is_symbolic, model, forbid_compiling
):
    path = model(
        f"""(float[n] x) => (float[m] y) <float half = {{0.5}}, float three = {{3}},
            float fraction = {{0.7}}> {{
            shape = Shape(x) size = Cast<to = 1>(shape) {steps} count = Cast<to = 7>(b)
            y = ConstantOfShape(count)
        }}"""
    )
    predictor = mx.load(path)
    predictor(random(5))
    if is_symbolic:
        forbid_compiling()
    for length in (3, 4, 10, 25, 30):
        assert_agrees(predictor(random(length)), path, {"x": random(length)})


def test_integer_division_of_sizes_rounds_toward_zero(model):
    path = model(
        """(float[n] x) => (int64[1] q, int64[1] r) <int64 five = {5}, int64 two = {2}> {
            shape = Shape(x) d = Sub(shape, five) q = Div(d, two) r = Mod(d, two)
        }"""
    )
    for length in (2, 5, 8):
        assert_agrees(mx.load(path)(random(length)), path, {"x": random(length)})


@pytest.mark.parametrize("step", [1, 2, -1, -2])
def test_slices_by_sizes_and_by_data_are_clamped(step, model):
    path = model(
        f"""(float[n] x, float[m] like, int64[1] end) => (float[a] y, float[b] z)
            <int64[1] axis = {{0}}, int64[1] step = {{{step}}}, int64[1] six = {{6}}> {{
            shape = Shape(like) start = Sub(shape, six) other = Neg(start)
            y = Slice(x, start, other, axis, step) z = Slice(x, start, end, axis, step)
        }}"""
    )
    predictor = mx.load(path)
    for length, end in (1, 2**63 - 1), (5, -(2**63) + 1), (6, 2), (9, -3), (12, 0):
        if step > 0 or end < 2**63 - 1:  # ONNX Runtime takes that for "to the start"
            inputs = {"x": random(4), "like": random(length), "end": np.array([end])}
            assert_agrees(predictor(inputs), path, inputs)


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
def test_automatic_padding_follows_the_size(padding, model):
    path = model(
        f"""(float[1, 2, n] x) => (float[1, 3, m] y, float[1, 2, m] z) {{
            y = Conv<auto_pad = "{padding}", strides = [2]>(x, w)
            z = AveragePool<auto_pad = "{padding}", strides = [2], kernel_shape = [3]>(x)
        }}""",
        w=random(3, 2, 3),
    )
    predictor = mx.load(path)
    for length in (4, 5, 8, 7):
        assert_agrees(predictor(random(1, 2, length)), path, {"x": random(1, 2, length)})


def test_softmax_flattens_before_opset_13(model):
    path = model("(float[n, 3, 4] x) => (float[n, 3, 4] y) { y = Softmax(x) }", opset=11)
    assert_agrees(mx.load(path)(random(2, 3, 4)), path, {"x": random(2, 3, 4)})


def test_an_index_out_of_bounds_is_an_error(model):
    graph = "(int64[n] ids) => (float[n, 2] y) { [lookup] y = Gather(table, ids) }"
    predictor = mx.load(model(graph, table=random(3, 2)))
    for index in (3, -4):
        with pytest.raises(mx.MXNetError, match=f"(?s)lookup.*index {index} is out of bounds"):
            predictor(np.array([0, index]))
    np.testing.assert_array_equal(predictor(np.array([-3])), random(3, 2)[:1])


def test_a_branch_on_declared_sizes_is_imported_again_for_other_sizes(model):
    path = model(
        """(float[n, 1] x) => (float[n] y) <int64[1] one = {1}> {
            width = Shape<start = 1>(x) is_one = Equal(width, one)
            y = If(is_one) <
                then_branch = a () => (float[n] sum) { sum = ReduceSum<keepdims = 0>(x, one) },
                else_branch = b () => (float[n] top) { top = ReduceMax<keepdims = 0>(x, one) }
            >
        }"""
    )
    predictor = mx.load(path)
    assert_agrees(predictor(random(3, 1)), path, {"x": random(3, 1)})
    with pytest.raises(mx.MXNetError, match="another form at these sizes"):
        predictor.symbol.eval(x=mx.nd.ones((3, 2)))
    np.testing.assert_array_equal(predictor(random(3, 2)), random(3, 2).max(1))


def test_local_functions_are_inlined_with_their_attributes(model):
    function = """
    <domain: "local", opset_import: ["": 18]>
    Leak <slope> (x, low) => (y) { a = LeakyRelu<alpha: float = @slope>(x) y = Clip(a, low) }"""
    graph = """(float[n] x) => (float[n] y) <float low = {-0.1}> {
        a = local.Leak<slope = 0.5>(x) y = local.Leak<slope = 0.25>(a, low)
    }"""
    x = np.array([-2, -0.4, 3], "float32")
    np.testing.assert_allclose(mx.load(model(graph, functions=function))(x), [-0.1, -0.05, 3])


def test_weights_are_known_for_such_whichever_operator_reads_them(model):
    graph = "(float[n, 3] x) => (float[n, 2] y) { a = MatMul(x, w) y = Add(a, b) }"
    symbol, _, _ = mx.onnx.import_model(model(graph, w=random(3, 2), b=random(2)))
    network = mx.sym.load_json(symbol.tojson())._network()
    assert network.variables_only_behind(registry.Role.WEIGHT) == {"w", "b"}


def test_random_operators_follow_the_seed(model):
    graph = """(float[n] x) => (float[n] a, float[4000] b) {
        a = RandomNormalLike<mean = 3.0, scale = 0.5>(x)
        b = RandomUniform<shape = [4000], low = 1.0, high = 2.0>()
    }"""
    predictor = mx.load(model(graph))
    mx.random.seed(0)
    normal, uniform = predictor(random(4000))
    np.testing.assert_allclose(
        [normal.mean(), normal.std(), uniform.mean()], [3, 0.5, 1.5], atol=0.05
    )
    assert uniform.min() >= 1 and not np.array_equal(predictor(random(4000))[0], normal)
    mx.random.seed(0)
    np.testing.assert_array_equal(predictor(random(4000))[0], normal)


def test_names_that_clash_are_told_apart(model):
    path = model("(float[2] x) => (float[2] x, float[2] y) { [x] a = Neg(x) [x] y = Exp(a) }")
    symbol, _, _ = mx.onnx.import_model(path)
    names = symbol.get_internals().list_outputs()
    assert len(set(names)) == len(names) and symbol.list_arguments() == ["x"]
    np.testing.assert_allclose(mx.load(path)(random(2)), [random(2), np.exp(-random(2))], rtol=1e-6)


def test_an_exported_network_comes_back(tmp_path):
    net = mx.gluon.model_zoo.vision.squeezenet1_1(classes=4)
    net.initialize(mx.init.Xavier())
    net.hybridize()
    want = net(mx.nd.array(image := random(1, 3, 224, 224))).asnumpy()
    net.export(str(tmp_path / "net"))
    files = [str(tmp_path / name) for name in ("net-symbol.json", "net.onnx")]
    assert cli.main(["convert", *files, "--shape", "1,3,224,224"]) == 0
    np.testing.assert_allclose(mx.load(files[1])(image), want, rtol=1e-4, atol=1e-7)
