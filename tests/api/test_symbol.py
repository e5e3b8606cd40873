import copy
import inspect
import operator
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd, sym

X, Y = sym.var("x"), sym.var("y")
A, B = np.array([1, 2, 5], "float32"), np.array([3, 2, 4], "float32")


@pytest.fixture(autouse=True)
def fresh_names():
    with mx.name.NameManager():
        yield


def value(symbol):
    return symbol.eval(x=nd.array(A), y=nd.array(B))[0].asnumpy()


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "mod", "pow", "eq", "ne", "gt", "ge", "lt", "le"]
)
def test_python_operators(name):
    apply = getattr(operator, name)
    results = sym.Group([apply(X, Y), apply(X, 2), apply(np.float32(2), X)])
    outputs = results.eval(x=nd.array(A), y=nd.array(B))
    assert_allclose(outputs, [apply(A, B), apply(A, 2), apply(2, A)], rtol=1e-6)


@pytest.mark.parametrize("name", ["maximum", "minimum", "power", "hypot"])
def test_functions_of_symbols_or_numbers(name):
    ours, theirs = getattr(sym, name), getattr(np, name)
    outputs = sym.Group([ours(X, Y), ours(X, 3), ours(3, X)]).eval(x=nd.array(A), y=nd.array(B))
    assert_allclose(outputs, [theirs(A, B), theirs(A, 3), theirs(3, A)], rtol=1e-6)
    assert ours(3, 4) == theirs(3, 4)


def test_unary_operators_and_methods():
    assert_array_equal(value(abs(-X) * True), A)
    assert_array_equal(value(X.reshape((1, 3)).sum(axis=1)), [8])
    assert value(X.astype("int32")).dtype == np.int32


@pytest.mark.parametrize(
    "make, expected",
    [
        (lambda: sym.zeros((1, 2)), np.zeros((1, 2), "float32")),
        (lambda: sym.ones(2, dtype=np.int32), np.ones(2, "int32")),
        (lambda: sym.full((2,), 7), np.full(2, 7, "float32")),
        (lambda: sym.arange(3, repeat=2), np.arange(3, dtype="float32").repeat(2)),
        (lambda: sym.linspace(0, 1, 3), np.linspace(0, 1, 3, dtype="float32")),
        (lambda: sym.eye(2, 3, 1), np.eye(2, 3, 1, "float32")),
        (lambda: sym.split_v2(X, (1,))[1], A[1:]),
        (lambda: sym.split_v2(X, 3)[2], A[2:]),
    ],
)
def test_constructors(make, expected):
    assert_array_equal(value(make()), expected, strict=True)


def test_random_symbols_draw_anew_in_each_run():
    executor = sym.random.uniform(2, 3, shape=100).bind(mx.cpu(), {})
    first, second = (executor.forward()[0].asnumpy() for _ in range(2))
    assert 2 <= first.min() < first.max() < 3 and (first != second).any()


@pytest.mark.parametrize(
    "make, name",
    [
        (lambda: X + Y, "_plus0"),
        (lambda: X - 1, "_minusscalar0"),
        (lambda: 1 / X, "_rdivscalar0"),
        (lambda: -X, "_mulscalar0"),
        (lambda: 2**X, "_rpower_scalar0"),
        (lambda: sym.power(2, X), "_rpowerscalar0"),
        (lambda: X > 1, "_greater_scalar0"),
        (lambda: sym.FullyConnected(X, num_hidden=1), "fullyconnected0"),
        (lambda: sym.split(X, num_outputs=2), "split0"),
        (lambda: sym.contrib.box_nms(X), "box_nms0"),
        (lambda: sym.linalg.gemm2(X, Y), "gemm20"),
        (lambda: sym._internal._plus_scalar(X, 1), "_plus_scalar0"),
        (lambda: sym.random.normal(shape=2), "_random_normal0"),
        (lambda: sym.zeros(2), "_zeros0"),
    ],
)
def test_automatic_names_are_mxnets(make, name):
    assert [make().name, make().name] == [name, f"{name[:-1]}1"]


def test_a_prefix_names_operators_in_its_own_thread():
    elsewhere = []
    with mx.name.Prefix("p_"):
        assert [sym.relu(X).name, sym.relu(X, name="r").name, sym.var("v").name] == [
            "p_relu0", "p_r", "v",
        ]  # fmt: skip
        thread = threading.Thread(target=lambda: elsewhere.append(sym.relu(X).name))
        thread.start()
        thread.join()
    assert elsewhere == [sym.relu(X).name] == ["relu0"]


def test_inputs_that_are_not_given_become_variables():
    net = sym.BatchNorm(sym.FullyConnected(X, None, Y, 2, name="fc"), name="bn")
    assert net.list_arguments() == ["x", "fc_weight", "y", "bn_gamma", "bn_beta"]
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert net.list_inputs() == net.list_arguments() + net.list_auxiliary_states()
    assert net.get_children().list_outputs()[:2] == ["fc_output", "bn_gamma"]
    assert X.get_children() is None
    assert sym.concat(num_args=2, name="c").list_arguments() == ["c_arg0", "c_arg1"]


def test_none_is_kept_only_where_it_is_a_value():
    assert sym.topk(X, axis=None, k=None).list_attr() == {"axis": "None"}


@pytest.mark.parametrize(
    "make, complaint",
    [
        (lambda: sym.FullyConnected(X, num_hiden=2), "did you mean 'num_hidden'"),
        (lambda: sym.FullyConnected(X), "num_hidden is required"),
        (lambda: sym.FullyConnected(X, num_hidden="many"), "expected an integer"),
        (lambda: sym.FullyConnected(X, bias=Y, num_hidden=2, no_bias=True), "no use for bias"),
        (lambda: sym.concat(X, Y, X, num_args=2), "takes 2 inputs"),
        (lambda: sym.relu(sym.Group([X, Y])), "one output"),
    ],
)
def test_a_wrong_call_names_its_line(make, complaint):
    with pytest.raises(mx.MXNetError, match=complaint) as caught:
        make()
    assert f"test_symbol.py:{make.__code__.co_firstlineno}" in str(caught.value)


def test_an_operator_without_attributes_only_warns_of_one():
    with pytest.warns(UserWarning, match="negative has no argument 'axis'"):
        assert sym.negative(X, axis=1).list_attr() == {"axis": "1"}
    with pytest.warns(UserWarning, match="negative has no argument 'axis'"):
        assert nd.negative(nd.ones(1), axis=1).asscalar() == -1


def test_misuse():
    with pytest.raises(mx.MXNetError, match="did you mean 'shape'"):
        sym.var("v", shap=(1,))
    with pytest.raises(mx.MXNetError, match="truth value"):
        bool(X)
    with pytest.raises(TypeError, match="NDArray"):
        X + nd.ones(1)
    with pytest.raises(AttributeError, match="did you mean 'Convolution'"):
        _ = sym.Convolutoin


def test_functions_have_signatures_and_documentation():
    assert list(inspect.signature(sym.Activation).parameters)[:2] == ["data", "act_type"]
    assert sym.Activation.__doc__ and "Activation" in dir(sym)


def test_selecting_outputs():
    group = sym.Group([sym.split(X, num_outputs=2, name="s"), Y])
    assert group.list_outputs() == ["s_output0", "s_output1", "y"]
    assert (group.name, group[:2].name, group[-1].name) == (None, "s", "y")
    assert [len(part) for part in group] == [1, 1, 1]
    assert group["s_output1"].list_outputs() == ["s_output1"]
    assert (repr(group), repr(Y)) == ("<Symbol group [s, s, y]>", "<Symbol y>")
    with pytest.raises(IndexError):
        group[3]
    with pytest.raises(ValueError, match="did you mean 's_output"):
        group["s_output"]
    with pytest.raises(ValueError, match="several"):
        sym.Group([Y, Y])["y"]


def test_calling_a_symbol_composes_a_copy():
    double = sym.elemwise_add(X, X, name="double")
    composed = double(x=Y * 3, name="renamed")
    assert_array_equal(value(composed), 6 * B)
    assert (composed.name, double.name, double.list_arguments()) == ("renamed", "double", ["x"])
    with pytest.raises(mx.MXNetError, match="no argument 'z'"):
        double(z=Y)


def test_variables_with_one_name_are_one():
    net = sym.var("x") * 2 + sym.var("x") * 5
    assert net.list_arguments() == ["x"] and net.get_internals().list_outputs().count("x") == 1
    assert_array_equal(value(net), 7 * A)


def test_attributes_of_a_variable():
    declared = sym.var("v", {"a": "b"}, (2, 0), 0.5, dtype="float16", init=mx.init.One(), __c__=1)
    assert declared.list_attr() == {
        "a": "b", "__shape__": "(2, 0)", "__lr_mult__": "0.5", "lr_mult": "0.5", "__dtype__": "2",
        "__init__": '["one", {}]', "__c__": "1",
    }  # fmt: skip


def test_attribute_scopes_nest_and_reach_automatic_variables():
    with mx.AttrScope(ctx_group="outer", __tag__="kept"), mx.AttrScope(ctx_group="inner"):
        net = sym.FullyConnected(X, num_hidden=1, name="fc", wd_mult=0, attr={"lr_mult": "2"})
    weight = net.get_children()["fc_weight"]
    keys = ["ctx_group", "__ctx_group__", "__tag__", "lr_mult", "wd_mult", "absent"]
    assert list(map(weight.attr, keys)) == ["inner", "inner", "kept", "2", "0", None]
    assert "x" not in net.attr_dict() and sym.var("later").list_attr() == {}
    with pytest.raises(ValueError, match="must be text"):
        mx.AttrScope(lr_mult=2)


def test_set_attr_reaches_later_executors_only():
    scaled = X * 2
    net, x = scaled + 1, nd.array(A)
    earlier = net.bind(mx.cpu(), [x])
    scaled._set_attr(scalar="10")
    assert_array_equal(net.bind(mx.cpu(), [x]).forward()[0], 10 * A + 1)
    assert_array_equal(earlier.forward(is_train=True)[0], 2 * A + 1)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_shares_nothing(clone):
    net = sym.relu(sym.var("v"), name="r")
    net.simple_bind(mx.cpu(), v=(1,))
    cloned = clone(net)
    assert cloned.tojson() == net.tojson()
    cloned.get_children()._set_attr(name="w")
    assert (cloned.list_arguments(), net.list_arguments()) == (["w"], ["v"])


def test_a_long_chain_needs_no_recursion():
    net = X
    for _ in range(20_000):
        net = net + 1
    loaded = sym.load_json(net(x=Y).tojson())
    assert loaded.list_arguments() == ["y"] and len(loaded.get_internals()) == 20_001
