"""Operators written in Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx

sym, nd = mx.sym, mx.nd
x = sym.var("x")
DATA = np.array([[1, 2, 3], [-1, 0.5, 2]], "float32")


def register(name, forward, backward=None, **methods):
    op = type("Op", (mx.operator.CustomOp,), {"forward": forward, "backward": backward})
    methods["create_operator"] = lambda prop, *_: vars(made := op()).update(prop=prop) or made
    mx.operator.register(name)(type("Prop", (mx.operator.CustomOpProp,), methods))


@mx.operator.register("power")
class PowerProp(mx.operator.CustomOpProp):
    def __init__(self, exponent="2"):
        super().__init__()
        self.exponent = int(exponent)

    def declare_backward_dependency(self, out_grad, in_data, out_data):
        return out_grad

    def create_operator(self, ctx, shapes, dtypes):
        return Power(self.exponent)


class Power(mx.operator.CustomOp):
    def __init__(self, exponent):
        self.exponent = exponent

    def forward(self, is_train, req, in_data, out_data, aux):
        self.slope = self.exponent * in_data[0] ** (self.exponent - 1)
        self.assign(out_data[0], req[0], in_data[0] ** self.exponent)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        assert in_data[0].size == out_data[0].size == 0
        self.assign(in_grad[0], req[0], out_grad[0] * self.slope)


def trained(net, grad_req="write", **values):
    executor = net.simple_bind(mx.cpu(), grad_req, **{k: v.shape for k, v in values.items()})
    executor.forward(is_train=True, **values)
    executor.backward()
    return executor


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_eager_call(dtype):
    result = nd.Custom(nd.array(DATA, dtype=dtype), op_type="power", exponent=3)
    assert_array_equal(result.asnumpy(), (DATA**3).astype(dtype), strict=True)


def test_gradients_join_those_of_compiled_operators():
    net = sym.load_json((sym.Custom(2 * x, op_type="power", exponent=3) + x).tojson())
    executor = trained(net, "add", x=DATA)
    assert_allclose(executor.outputs[0].asnumpy(), 8 * DATA**3 + DATA)
    executor.backward()
    assert_allclose(executor.grad_dict["x"].asnumpy(), 2 * (24 * DATA**2 + 1))


def test_each_executor_has_its_own_operator():
    net = sym.Custom(x, op_type="power")
    first, second = (net.simple_bind(mx.cpu(), x=DATA.shape) for _ in range(2))
    first.forward(is_train=True, x=DATA)
    second.forward(is_train=True, x=5 * DATA)
    first.backward()
    assert_allclose(first.grad_dict["x"].asnumpy(), 2 * DATA)


def test_in_a_loop_backward_follows_the_forward_of_its_own_step():
    rows, _ = sym.contrib.foreach(lambda item, _: (sym.Custom(item, op_type="power"), []), x, [])
    assert_allclose(trained(rows, x=DATA).grad_dict["x"].asnumpy(), 2 * DATA)


def test_a_loop_calls_it_at_every_step_even_on_the_same_input():
    ticks = iter(range(9))
    register("tick", lambda self, out_data, **_: self.assign(out_data[0], "write", next(ticks)))
    rows, _ = sym.contrib.foreach(
        lambda item, _: (item + sym.Custom(sym.var("w"), op_type="tick"), []), x, []
    )
    assert_array_equal(rows.eval(x=nd.zeros(3), w=nd.zeros(1))[0], [[0], [1], [2]])


def test_a_loss_with_a_label_and_types_of_its_own():
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0].asnumpy() + is_train)
        self.assign(out_data[1], req[1], in_data[0].argmax(1))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_data[0] - nd.one_hot(in_data[1], 3))

    register(
        "loss", forward, backward,
        __init__=lambda self: mx.operator.CustomOpProp.__init__(self, need_top_grad=False),
        list_arguments=lambda _: ["data", "label"],
        list_outputs=lambda _: ["score", "best"],
        infer_shape=lambda _, shapes: ([shapes[0], shapes[0][:1]], [shapes[0], shapes[0][:1]]),
        infer_type=lambda _, types: ([types[0], np.int32], [types[0], np.int64], []),
    )  # fmt: skip
    with mx.AttrScope(lr_mult="2"):
        net = sym.Custom(data=x, op_type="loss", name="l")
    assert (net.list_arguments(), net.list_outputs()) == (["x", "l_label"], ["l_score", "l_best"])
    assert net.infer_shape(x=(5, 3)) == ([(5, 3), (5,)], [(5, 3), (5,)], [])
    assert net.infer_type(x="float64") == ([np.float64, np.int32], [np.float64, np.int64], [])
    assert net.infer_shape_partial() == ([(), ()], [(), ()], [])
    executor = trained(net[0] * 7, x=DATA, l_label=np.array([2, 0]))
    assert_allclose(executor.grad_dict["x"].asnumpy(), DATA + 1 - np.eye(3)[[2, 0]])
    assert_allclose(executor.forward()[0].asnumpy(), 7 * DATA)


def counting(in_backward):
    def forward(self, is_train, req, in_data, out_data, aux):
        aux[0] += 1
        self.assign(out_data[0], req[0], in_data[0] * aux[0])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * aux[0])
        aux[0][:] += in_backward

    register(
        "counting", forward, backward,
        list_auxiliary_states=lambda _: ["calls"],
        infer_shape=lambda _, shapes: (shapes, shapes, [[1]]),
    )  # fmt: skip
    return lambda data: sym.Custom(data, op_type="counting", name="c")


def test_both_passes_update_auxiliary_states():
    assert trained(counting(10)(x), x=DATA).aux_dict["c_calls"].asscalar() == 11
    calls = nd.ones(1)
    assert_allclose(nd.Custom(nd.array(DATA), calls, op_type="counting").asnumpy(), 2 * DATA)
    assert calls.asscalar() == 2


def test_auxiliary_states_in_a_loop():
    def loop(apply):
        return sym.contrib.foreach(lambda item, _: (apply(item), []), x, [])[0]

    executor = trained(loop(counting(0)), x=DATA)
    assert executor.arg_dict["c_calls"].asscalar() == 2
    assert_allclose(executor.grad_dict["x"].asnumpy(), [[1] * 3, [2] * 3])
    with pytest.raises(mx.MXNetError, match="backward cannot change its states"):
        trained(loop(counting(10)), x=DATA)


def test_an_exception_reaches_the_caller_and_spoils_nothing():
    def forward(self, is_train, req, in_data, out_data, aux):
        out_data[0][:] = 1 / float(in_data[0].asscalar())

    register("inverse", forward)
    executor = sym.Custom(x, op_type="inverse").simple_bind(mx.cpu(), "null", x=(1,))
    with pytest.raises(ZeroDivisionError):
        executor.forward()
    assert executor.forward(x=nd.array([4]))[0].asscalar() == 0.25


class Refusal(Exception):
    def __init__(self, *, code):
        self.code = code


@pytest.mark.parametrize(
    "error", [KeyError("k"), RuntimeError("r"), OSError(2, "gone", "f"), Refusal(code=3)]
)
def test_an_exception_is_an_mxnet_error_too(error):
    def forward(self, **_):
        raise error

    register("failing", forward)
    with pytest.raises(mx.MXNetError) as caught:
        nd.Custom(nd.ones(1), op_type="failing")
    found = caught.value
    assert isinstance(found, type(error)) and found.__cause__ is error
    assert (str(found), found.args, vars(found)) == (str(error), error.args, vars(error))
    assert found.__reduce__() == error.__reduce__()


def test_registering_again_replaces_the_operator():
    for value in (1, 2):
        register("fill", lambda self, out_data, v=value, **_: self.assign(out_data[0], "add", v))
        assert nd.Custom(nd.zeros(1), op_type="fill").asscalar() == value


def test_a_wrong_answer_from_inference_is_named():
    register("terse", None, infer_shape=lambda _, shapes: (shapes, []))
    with pytest.raises(mx.MXNetError, match="infer_shape must return lists for 1 arguments"):
        sym.Custom(x, op_type="terse").infer_shape(x=(2,))


def test_a_graph_is_cut_above_an_unregistered_operator():
    text = sym.Custom(sym.square(x, name="s"), op_type="power").tojson()
    net = sym.load_json(text.replace('"power"', '"absent"'))
    assert net.list_arguments() == ["x"]
    assert net.get_internals()["s_output"].eval(x=nd.array([3]))[0].asscalar() == 9
    with pytest.raises(mx.MXNetError, match="'absent' is not registered"):
        net.eval(x=nd.array([3]))
