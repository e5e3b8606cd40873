import json
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd, passes, sym
from glassnet.symbol import _passes


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(_passes, "registered", dict(_passes.registered))


def is_op(*names):
    return lambda node: node.op in names


def partitions(symbol):
    nodes = json.loads(symbol.tojson())["nodes"]
    bodies = [node["subgraphs"][0]["nodes"] for node in nodes if node["op"] == "_CachedOp"]
    return sorted(sorted(n["name"] for n in body if n["op"] != "null") for body in bodies)


def layers():
    net = sym.FullyConnected(sym.var("data"), num_hidden=3, name="fc")
    net = sym.relu(sym.BatchNorm(net, name="bn"), name="act")
    return sym.SoftmaxOutput(net, name="softmax")


def to_tanh(symbol, args, aux, gain=1):
    def swap(node):
        return sym.tanh(node.inputs[0] * gain, name=node.name) if node.op == "relu" else None

    return passes.replace(symbol, swap), args, aux


def test_a_pass_is_selected_by_name_with_options_and_leaves_its_input_alone():
    passes.register("to_tanh")(to_tanh)
    net, x = sym.relu(sym.var("x"), name="act"), nd.array([-1.0, 2.0])
    before = net.tojson()
    result = net.optimize_for("to_tanh", ctx=mx.cpu(), shape_dict={"x": (2,)}, gain=2)
    assert_allclose(result.eval(x=x)[0].asnumpy(), np.tanh([-2, 4]), rtol=1e-6)
    assert net.get_backend_symbol("to_tanh").list_outputs() == ["act_output"]
    assert net.tojson() == before


def test_replace_sees_each_variable_once_and_can_wrap_a_node():
    seen = []

    def doubled(node):
        seen.append((node.op, [passes.Node(each).op for each in node.inputs]))
        return node.symbol * 2 if node.op == "null" else None

    net = passes.replace(sym.var("x") + sym.var("x"), doubled)
    assert seen == [("null", []), ("elemwise_add", ["_mul_scalar"] * 2)]
    assert net.eval(x=nd.ones(1))[0].asscalar() == 4


@pytest.mark.parametrize("name", ["MKLDNN", "TensorRT", "default", "NONE"])
def test_the_names_of_mxnets_back_ends_change_nothing(name, monkeypatch):
    net = layers()
    assert net.optimize_for(name, [], dedup_subgraph=True).tojson() == net.tojson()
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", name)
    assert net.simple_bind(mx.cpu(), data=(2, 2)).outputs[0].shape == (2, 3)


def test_the_environment_selects_a_pass_and_arrays_keep_their_positions(monkeypatch):
    @passes.register("swapped")
    def swapped(symbol, args, aux):
        left, right = passes.Node(symbol).inputs
        return right - left, args, aux

    net, arrays = sym.var("a") - sym.var("b"), [nd.array([5.0]), nd.array([3.0])]
    assert net.bind(mx.cpu(), arrays).forward()[0].asscalar() == 2
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "swapped")
    executor = net.bind(mx.cpu(), arrays)
    assert executor.forward()[0].asscalar() == -2 and list(executor.arg_dict) == ["a", "b"]
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "strip_training_heads")
    with pytest.raises(mx.MXNetError, match=r"changes softmax_label.*optimize_for"):
        layers().simple_bind(mx.cpu(), data=(2, 2))


def test_a_partitioned_graph_survives_json_and_trains_under_the_users_names():
    passes.register_backend("most", lambda node: node.op != "relu")
    net = layers()
    divided = sym.load_json(net.get_backend_symbol("most").tojson())
    assert partitions(divided) == [["bn", "fc"], ["softmax"]]
    for question in ("list_arguments", "list_auxiliary_states", "list_outputs"):
        assert getattr(divided, question)() == getattr(net, question)()
    assert divided.infer_shape(data=(2, 5)) == net.infer_shape(data=(2, 5))

    def step(symbol):
        executor, seen = symbol.simple_bind(mx.cpu(), data=(4, 2)), []
        generator = np.random.default_rng(0)
        for array in executor.arg_arrays:
            array[:] = generator.random(array.shape)
        executor.set_monitor_callback(lambda name, _: seen.append(name))
        executor.forward(is_train=True)
        executor.backward()
        return seen, [
            each.asnumpy().tolist() for each in executor.grad_arrays + executor.aux_arrays
        ]

    assert step(divided) == step(net) and "bn_output" in step(divided)[0]


def test_a_path_through_an_unselected_node_splits_a_partition():
    passes.register_backend("no_sin", lambda node: node.op != "sin")
    first = sym.exp(sym.var("x"), name="first")
    side = sym.abs(sym.var("y"), name="side")
    net = sym.add_n(first, sym.sin(first), side, name="last")
    assert partitions(net.get_backend_symbol("no_sin")) == [["first"], ["last", "side"]]


@pytest.mark.parametrize("seed", range(30))
def test_any_selection_of_any_graph_stands_for_the_same_graph(seed):
    chance, values = random.Random(seed), [sym.var("x"), sym.var("y"), sym.var("x")]
    for index in range(25):
        left, right = chance.choice(values), chance.choice(values[-4:])
        if chance.random() < 0.2:
            values.extend(sym.split(left, num_outputs=2, name=f"n{index}"))
        else:
            values.append(sym.broadcast_add(left, right, name=f"n{index}"))
    net = sym.Group(chance.choices(values, k=4) + values[-1:])
    chosen = {f"n{index}" for index in range(25) if chance.random() < 0.7}
    passes.register_backend("some", lambda node: node.name in chosen)
    divided = sym.load_json(net.get_backend_symbol("some").tojson())
    present = {node["name"] for node in json.loads(net.tojson())["nodes"]}
    assert sorted(name for part in partitions(divided) for name in part) == sorted(chosen & present)
    assert passes.replace(divided, lambda node: None).tojson() == net.tojson()


def test_a_rewrite_gets_only_the_parameters_that_are_its_own():
    seen = []

    def halved(symbol, args, aux, by):
        seen.append(sorted(args))
        return symbol * sym.var("gain"), {**args, "gain": nd.full(1, by)}, aux

    passes.register_backend("products", is_op("elemwise_mul"), halved)
    shared = sym.var("shared")
    net = sym.var("own") * shared + shared
    args = {"own": nd.full(1, 4), "shared": nd.full(1, 3)}
    result = net.optimize_for("products", args, by=0.5)
    assert seen == [["own"]] and sorted(args) == ["gain", "own", "shared"]
    assert_array_equal(result.eval(**args)[0].asnumpy(), [9])


def test_a_damaged_partition_is_refused():
    passes.register_backend("all", lambda node: True)
    document = json.loads((sym.var("a") + sym.var("b")).get_backend_symbol("all").tojson())
    document["nodes"][-1]["inputs"].pop()
    with pytest.raises(mx.MXNetError, match=r"all0 .*has 2 inputs and 1 outputs.* uses 1 and 1"):
        sym.load_json(json.dumps(document)).list_arguments()


def test_mistakes_are_named():
    net = layers()
    passes.register("bare")(lambda symbol, args, aux: symbol)
    passes.register("adds")(lambda symbol, args, aux: (symbol, {"new": nd.ones(1)}, aux))
    passes.register_backend("twice", is_op("relu"), lambda s, a, x: (sym.Group([s, s]), a, x))
    passes.register_backend("clash", is_op("relu"), lambda s, a, x: (s + sym.var("data"), a, x))
    for call, message in [
        (lambda: net.optimize_for("fold_batchnorm"), "fold_batch_norm"),
        (lambda: net.optimize_for("bare"), r"must return \(symbol, args, aux\)"),
        (lambda: net.optimize_for("bare", speed=2), "unexpected keyword argument 'speed'"),
        (lambda: net.optimize_for("adds"), "args must be a dict"),
        (lambda: net.optimize_for("twice"), "of act has 1 outputs, but its rewrite has 2"),
        (lambda: net.optimize_for("clash"), "defines data"),
        (lambda: passes.register("MKLDNN"), "glassnet's own"),
        (lambda: passes.register(to_tanh), "needs a name"),
        (lambda: passes.replace(net, lambda node: 1), "data .*its replacement must be"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            call()
