"""Weights are in memory once, whoever uses them, and scratch memory is shared too."""

import gc
import os
import threading

import numpy as np
import onnx
import pytest
from importing import assert_agrees, random, save

import glassnet as mx
from glassnet._onnx import contents
from glassnet.runtime import threads
from glassnet.runtime.plans import arenas, preparing

GRAPH = """(float[n, 200] x) => (float[?, ?] y) {
    hidden = MatMul(x, first) positive = Relu(hidden) y = Gemm<transB = 1>(positive, second) }"""
WEIGHTS = {"first": random(200, 203), "second": random(256, 203)}
X = {"x": random(3, 200)}


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "m.onnx", GRAPH, **WEIGHTS)


def absent(model):
    return {
        name for name, array in model._model.arrays.items() if array.storage.original.block is None
    }


@pytest.mark.parametrize("form", ["onnx", "checkpoint"])
def test_packed_weights_replace_the_originals_until_those_are_asked_for(form, path):
    if form == "checkpoint":
        mx.model.save_checkpoint(path.removesuffix(".onnx"), 0, *mx.onnx.import_model(path))
    model = mx.load(path if form == "onnx" else path.removesuffix(".onnx"))
    wanted = model(X)
    assert absent(model) == {"first", "second"}
    for name in os.listdir(folder := os.path.dirname(path)):
        with open(f"{folder}/{name}", "r+b") as file:
            file.write(bytes(os.path.getsize(file.name)))
    np.testing.assert_array_equal(model.params["first"].asnumpy(), WEIGHTS["first"])
    assert absent(model) == {"second"}
    model.params["second"][:5] *= 2
    np.testing.assert_array_equal(model(X), wanted * np.where(np.arange(256) < 5, 2, 1))
    np.testing.assert_array_equal(model(X, outputs="first"), WEIGHTS["first"])


def test_a_plan_that_reads_a_weight_in_place_gets_it_back(path):
    model = mx.load(path)
    model(X)
    np.testing.assert_array_equal(model(X, outputs="second"), WEIGHTS["second"])
    assert_agrees(model(X), path, X)


def test_threads_and_choices_of_outputs_share_what_is_prepared(path):
    before, model, results = len(preparing._shared), mx.load(path), []
    meeting = threading.Barrier(6)

    def serve():
        meeting.wait()
        results.extend(model(X, outputs=["y", "hidden"][:n])[0] for n in (1, 2))

    workers = [threading.Thread(target=serve) for _ in range(6)]
    [each.start() for each in workers]
    [each.join() for each in workers]
    assert len(preparing._shared) <= before + 2 and len(results) == 12
    assert all(np.array_equal(each, results[0]) for each in results)


def test_plans_take_turns_in_one_arena_and_a_callback_gets_another(monkeypatch):
    monkeypatch.setattr(arenas, "_shared", [])
    net = mx.sym.FullyConnected(mx.sym.var("data").tanh(), num_hidden=8).softmax()
    executors = [net.simple_bind("cpu", "null", data=(rows, 500)) for rows in (9, 900)]
    for executor in executors:
        executor.copy_params_from({n: random(*x.shape) for n, x in executor.arg_dict.items()})
    wanted = [each.forward()[0].asnumpy() for each in executors]
    assert len(arenas._shared) == 1
    executors[0].set_monitor_callback(lambda *_: executors[1].forward())
    executors[0].forward()
    np.testing.assert_equal([each.outputs[0].asnumpy() for each in executors], wanted)
    assert len(arenas._shared) == 2


def test_large_tensors_anywhere_in_a_file_stay_out_of_its_skeleton(tmp_path):
    graph = """(float[100, 100] x, bool c) => (float[?, ?] y) {
        k = Constant<value = float[1] {0}>()
        y = If(c) <then_branch = t () => (float[?, ?] a) <float[1] inner = {0}> { a = Add(x, inner) },
                   else_branch = e () => (float[?, ?] b) { b = Mul(k, x) }> }"""  # noqa: E501
    made = onnx.load(path := save(tmp_path / "m.onnx", graph))
    numbers = onnx.helper.make_tensor("", 1, (100, 100), random(100, 100).ravel())  # no raw bytes
    made.graph.node[0].attribute[0].t.CopyFrom(numbers)
    inner = onnx.numpy_helper.from_array(random(100, 100) + 1, "inner")
    made.graph.node[1].attribute[0].g.initializer[0].CopyFrom(inner)
    onnx.save(made, path)
    with contents.Contents.of(path) as found:
        assert len(found.skeleton) < 1000
    for inputs in ({"x": random(100, 100), "c": np.array(c)} for c in (True, False)):
        assert_agrees(mx.load(path)(inputs), path, inputs)


def test_inputs_are_not_written_and_results_are_the_callers_own(path):
    model, x = mx.load(path), X["x"].copy()
    x.flags.writeable = False
    first = model(x)
    for view in np.asfortranarray(x), np.repeat(x, 2, 0)[::2], x.astype(">f4"):
        np.testing.assert_array_equal(second := model(view), first)
        second[:] = 0
    assert first.any()


def test_only_the_bucket_that_ran_last_keeps_outputs_and_a_tape():
    def generate(length):
        net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, flatten=False, name="f")
        return mx.sym.make_loss(net.tanh().square()), ["data"], []

    def step(length):
        data = mx.nd.array(random(2, length, 4))
        shapes = [("data", data.shape)]
        module.forward_backward(mx.io.DataBatch([data], bucket_key=length, provide_data=shapes))
        return module.get_outputs()[0], module._default._exec_group.gradients("f_weight")[0].copy()

    module = mx.mod.BucketingModule(generate, 5)
    module.bind([("data", (2, 5, 4))])
    module.init_params()
    first, _, again = map(step, (2, 5, 2))
    np.testing.assert_equal(*([x.asnumpy() for x in each] for each in (first, again)))
    (retired,) = module._default._exec_group._executors
    assert retired._results is None and retired._passes._tape is None


def test_a_terminal_is_shown_the_progress_of_long_work(monkeypatch, capsys):
    monkeypatch.setattr(threads, "PATIENCE", 0)
    threads.in_threads(abs, [1, 2], 2, "compiling")
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    threads.in_threads(abs, [1, 2], 2, "compiling")
    assert "compiling" in capsys.readouterr().err


@pytest.mark.parametrize("precision", [None, "bfloat16"])
def test_a_packed_weight_moves_into_the_memory_that_another_has_left(tmp_path, precision):
    weights = {f"w{n}": np.round(random(256, 256) * 4) / 64 + n / 64 for n in range(6)}
    layers = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(6))
    graph = f"(float[n, 256] x0) => (float[?, ?] x6) {{ {layers} }}"
    model = mx.load(save(tmp_path / "m.onnx", graph, **weights), precision=precision)
    originals = [x.storage.original for x in model._model.arrays.values()]
    places = [(x.address, x.address + x.nbytes) for x in originals]
    wanted = model(x := random(5, 256))
    packed = [x._refill.args[2].arrays[0].address for x in originals]
    assert sum(any(a <= at < b for a, b in places) for at in packed) >= 3
    np.testing.assert_equal({name: x.asnumpy() for name, x in model.params.items()}, weights)
    np.testing.assert_array_equal(model(x), wanted)


def test_an_eager_layer_packs_its_weight_once_and_sees_each_write():
    gc.collect()
    before, x = len(preparing._shared), mx.nd.array(random(3, 200))
    layers = [mx.gluon.nn.Dense(256, in_units=200, use_bias=False) for _ in range(2)]
    for layer in layers:
        layer.initialize()

    def serials():
        for layer in layers:
            wanted = x.asnumpy() @ layer.weight.data().asnumpy().T
            np.testing.assert_allclose(layer(x).asnumpy(), wanted, atol=1e-5)
        return {each.serial for each in preparing._shared.values()}

    first = serials()
    assert serials() == first and len(first) == before + 2
    layers[1].weight.data()[5] = 1
    assert len(serials() - first) == 1
    layers = layer = None
    gc.collect()
    assert len(preparing._shared) == before


def dense_module(saved):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=256, no_bias=True, name="fc")
    module = mx.mod.Module(net, label_names=None)
    module.bind([("data", (3, 203))], for_training=False)
    module.set_params(saved, {})

    def run():
        module.forward(mx.io.DataBatch([mx.nd.array(np.eye(3, 203))]))
        return module.get_outputs()[0].asnumpy()

    return module._exec_group.execs[0].arg_dict["fc_weight"], run


def dense_block(saved):
    block = mx.gluon.nn.Dense(256, use_bias=False, prefix="fc_")
    block.collect_params().load_dict(saved)
    block.hybridize()
    return block.weight.data(), lambda: block(mx.nd.array(np.eye(3, 203))).asnumpy()


@pytest.mark.parametrize("written", range(3))
@pytest.mark.parametrize("make", [dense_module, dense_block])
def test_loaded_weights_are_held_once_and_part_ways_when_one_is_written(make, written, tmp_path):
    mx.nd.save(file := str(tmp_path / "w.params"), {"fc_weight": (weight := WEIGHTS["second"])})
    saved, before = mx.nd.load(file), len(preparing._shared)
    users = [make(saved), make(saved)]
    for _, run in users:
        np.testing.assert_array_equal(run(), weight.T[:3])
    assert saved["fc_weight"]._array.storage.original.block is None
    assert len(preparing._shared) <= before + 1

    arrays = [users[0][0], users[1][0], saved["fc_weight"]]
    arrays[written][:] += 1
    for number, (_, run) in enumerate(users):
        np.testing.assert_array_equal(run(), weight.T[:3] + (number == written))
    for number, array in enumerate(arrays):
        np.testing.assert_array_equal(array.asnumpy(), weight + (number == written))


def test_a_loaded_weight_outlives_the_module_that_packed_it(tmp_path):
    mx.nd.save(file := str(tmp_path / "w.params"), {"fc_weight": (weight := WEIGHTS["second"])})
    saved = mx.nd.load(file)
    dense_module(saved)[1]()
    for _ in range(3):
        gc.collect()
        dense_module({"fc_weight": mx.nd.ones(weight.shape)})[1]()
    np.testing.assert_array_equal(saved["fc_weight"].asnumpy(), weight)
