"""What a `CustomOp` keeps on itself, how often it runs, and where its writes go."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx

sym, nd = mx.sym, mx.nd
x, total = sym.var("x"), sym.var("total")


def define(forward, backward=None, arguments=("data",), **methods):
    """Register functions of the operator and its arrays, which return the first result."""

    class Op(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            out_data[0][:] = forward(self, *in_data)

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            in_grad[0][:] = backward(self, out_grad[0], *in_data)

    def create(prop, context, *_):
        vars(op := Op()).update(prop=prop, context=context, calls=0)
        return op

    methods |= {"create_operator": create, "list_arguments": lambda _: list(arguments)}
    mx.operator.register("op")(type("Prop", (mx.operator.CustomOpProp,), methods))


def op(*inputs):
    return (sym if isinstance(inputs[0], sym.Symbol) else nd).Custom(*inputs, op_type="op")


def hybridized(function):
    block = mx.gluon.nn.HybridLambda(lambda _, *inputs: function(*inputs))
    block.hybridize()
    return block


def count(self, data):
    self.calls += 1
    return self.calls


def foreach(body):
    return sym.contrib.foreach(lambda item, _: (body(item), []), x, [])[0]


def while_loop(body):
    def step(index):
        return [body(sym.take(x, index))], [index + 1]

    rows, _ = sym.contrib.while_loop(lambda i: i < 3, step, [sym.zeros(1)], max_iterations=3)
    return rows[0].reshape((3, -1))


PLACES = {
    "plain": lambda body: body(x),
    "foreach": foreach,
    "while_loop": while_loop,
    "cond": lambda body: sym.contrib.cond(sym.sum(x) > 0, lambda: body(x), lambda: -x),
    "nested": lambda body: foreach(
        lambda row: sym.contrib.foreach(lambda each, _: (body(each), []), row, [])[0]
    ).reshape((3, 2)),
}


def test_an_executor_keeps_its_operator_and_nothing_else_does():
    define(count)
    one, block, executor = nd.ones(1), hybridized(op), op(x).simple_bind(mx.cpu(), x=(1,))
    assert [executor.forward(is_train=n == 1)[0].asscalar() for n in range(3)] == [1, 2, 3]
    assert executor.reshape(x=(1,)).forward()[0].asscalar() == 1
    assert [call(one).asscalar() for call in (op, op, block, block)] == [1] * 4
    assert_array_equal(foreach(op).eval(x=nd.ones((3, 1)))[0], np.ones((3, 1)))


def test_an_eager_call_has_its_own_description_too():
    def forward(self, data):
        self.prop.uses = getattr(self.prop, "uses", 0) + 1
        return self.prop.uses

    define(forward)
    assert [op(nd.ones(1)).asscalar() for _ in range(2)] == [1, 1]


def test_an_operator_is_made_after_inference_for_its_own_shapes():
    def infer_shape(prop, shapes):
        prop.length = shapes[0][0]
        return shapes, shapes

    define(lambda self, data: self.prop.length, infer_shape=infer_shape)
    block = hybridized(op)
    assert [block(nd.ones(length))[0].asscalar() for length in (2, 3, 2)] == [2, 3, 2]


def test_each_context_has_an_operator_that_knows_it():
    def forward(self, data):
        assert data.context == self.context == mx.current_context()
        self.kept = data + 10 * self.context.device_id
        return data

    define(forward, lambda self, *_: self.kept)
    module = mx.mod.Module(op(x), ["x"], None, context="cpu(0), cpu(1), cpu(1)")
    module.bind([("x", (3,))], inputs_need_grad=True)
    module.init_params()
    module.forward_backward(mx.io.DataBatch([nd.array([1, 2, 3])]))
    assert_array_equal(module.get_input_grads()[0], [1, 12, 13])


def test_an_operator_may_call_itself():
    define(lambda self, n: n * op(n - 1) if n.asscalar() else 1)
    assert op(x).eval(x=nd.array([4]))[0].asscalar() == 24


@pytest.fixture
def factors():
    """An operator that scales by a new factor in each call, and the factors so far."""
    drawn = []

    def forward(self, data):
        drawn.append(len(drawn) + 2)
        self.factor = drawn[-1]
        return data * self.factor

    define(forward, lambda self, gradient, data: gradient * self.factor)
    return drawn


@pytest.mark.parametrize("is_train", [False, True])
@pytest.mark.parametrize("place", PLACES)
def test_backward_belongs_to_the_forward_that_ran(factors, place, is_train):
    net = PLACES[place](lambda data: op(op(data)))
    executor = net.simple_bind(mx.cpu(), x=(3, 2))
    for _ in range(2):
        output = executor.forward(is_train, x=np.ones((3, 2)))[0].asnumpy()
        calls = len(factors)
        for mode in True, False, True:
            executor.backward(is_train=mode)
            assert_array_equal(executor.grad_dict["x"], output)
        assert len(factors) == calls


def test_recorded_calls_of_a_block_keep_their_own_operators(factors):
    block = hybridized(lambda a: sym.contrib.foreach(lambda item, _: (op(item), []), a, [])[0])
    (data := nd.ones((2, 1))).attach_grad()
    with mx.autograd.record():
        result = block(data) + block(data)
    result.backward()
    assert (data.grad.asnumpy().tolist(), factors) == ([[2 + 4], [3 + 5]], [2, 3, 4, 5])


def test_a_mask_is_drawn_once():
    masks = iter([[1, 0, 1], [0, 1, 0]])
    define(lambda *_: next(masks))
    kept = sym.contrib.boolean_mask(x, op(x))
    assert_array_equal(kept.eval(x=nd.array([4, 5, 6]))[0], [4, 6])


def accumulate(self, data, total):
    total += data
    return data


def accumulating(backward=lambda self, gradient, *_: gradient):
    define(accumulate, backward, ["data", "total"])


def recorded(data, total):
    data.attach_grad()
    with mx.autograd.record():
        result = op(data, total)
    result.backward()


CALLERS = {
    "eager": op,
    "with out": lambda data, total: nd.Custom(data, total, op_type="op", out=data),
    "recorded": recorded,
    "block": lambda data, total: hybridized(op)(data, total),
    "executor": lambda data, sums: op(x, total).eval(x=data, total=sums),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_a_write_to_an_input_reaches_the_callers_array(caller):
    accumulating()
    table = nd.zeros((2, 2))
    for _ in range(2):
        CALLERS[caller](nd.array([1, 2]), table[1])
    assert_array_equal(table, [[0, 0], [2, 4]])


@pytest.mark.parametrize("place", ["plain", "foreach", "while_loop", "cond"])
def test_a_write_happens_once_and_later_nodes_see_it(place):
    accumulating()
    net = sym.broadcast_mul(PLACES[place](lambda data: op(data + 0, total)), sym.sum(total))
    shape = {"foreach": (2,), "while_loop": (1, 2)}.get(place, (3, 2))
    executor = net.simple_bind(mx.cpu(), x=(3, 2), total=shape)
    assert_array_equal(executor.forward(x=np.ones((3, 2)))[0], np.full((3, 2), 6))
    executor.backward()
    assert executor.arg_dict["total"].sum().asscalar() == 6
    assert_array_equal(executor.grad_dict["x"], np.full((3, 2), 6))
    assert_array_equal(executor.grad_dict["total"], np.full(shape, 6))


def test_a_write_to_another_nodes_output_is_seen_downstream():
    accumulating()
    inner = 10 * x
    assert (op(x, inner) + inner).eval(x=nd.ones(1))[0].asscalar() == 12


def test_backward_sees_and_makes_writes():
    def backward(self, gradient, data, total):
        total *= 10
        return total

    accumulating(backward)
    recorded(data := nd.ones(1), sums := nd.ones(1))
    assert data.grad.asscalar() == sums.asscalar() == 20


def test_backward_reads_a_label_that_was_set_after_forward():
    define(lambda self, data, label: data, lambda self, _, data, label: label, ["data", "total"])
    executor = op(x, total).simple_bind(mx.cpu(), x=(1,), total=(1,))
    executor.forward(is_train=True)
    executor.arg_dict["total"][:] = 7
    executor.backward()
    assert executor.grad_dict["x"].asscalar() == 7


def test_autograd_notices_that_a_needed_input_was_overwritten():
    define(lambda self, data: data, lambda self, _, data: data)
    (data := nd.ones(1)).attach_grad()
    with mx.autograd.record():
        result = op(data)
    data[:] = 2
    with pytest.raises(mx.MXNetError, match="overwritten"):
        result.backward()


def test_an_input_that_is_only_read_counts_as_unchanged():
    define(lambda self, data: data)
    (data := nd.array([3])).attach_grad()
    with mx.autograd.record():
        square = data * data
    op(data)
    square.backward()
    assert data.grad.asscalar() == 6


def test_a_write_to_a_loops_item_is_refused():
    accumulating()
    with pytest.raises(mx.MXNetError, match=r"in_data\[1\].*item or state is not supported"):
        foreach(lambda item: op(item + 0, item)).eval(x=nd.ones((2, 1)))
