import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import autograd, nd


def variable(values, request="write", dtype="float64"):
    array = nd.array(values, dtype=dtype)
    array.attach_grad(request)
    return array


def sample(*shape, seed=0):
    return np.random.RandomState(seed).uniform(0.5, 1.5, shape)


def constant(*shape):
    return nd.array(sample(*shape, seed=7) - 1, dtype="float64")


def slope(function, values, direction, step=1e-6):
    return (function(values + step * direction) - function(values - step * direction)) / (2 * step)


def assigned(x):
    target = nd.ones((3, 2, 4), dtype="float64")
    target[[0, 2, 0]] = x[0, :1]
    return target


def added_in_place(x):
    total = nd.ones(x.shape, dtype="float64")
    total *= x
    return total


def batch_norm(x):
    gamma, beta, mean, variance = (constant(3) + 1 for _ in range(4))
    return nd.BatchNorm(x, gamma, beta, mean, variance, fix_gamma=False)


FUNCTIONS = {
    "arithmetic": lambda x: (2 - x) * x / (x**1.5 + 1),
    "reduction": lambda x: x.prod(axis=1) * x.max() + x.norm(),
    "softmax": lambda x: nd.softmax(x * x, axis=1) + nd.log_softmax(x).sigmoid().tanh(),
    "views": lambda x: x.reshape(-1, 4).T.flatten().expand_dims(0).squeeze(),
    "indices": lambda x: x[1, ::-1][[0, 0, 2]] * x[0][1:2] + x[..., None][1, 2, 3],
    "slices": lambda x: x.slice_axis(axis=1, begin=1, end=3) * nd.slice(x, (0, 1), (1, 2)),
    "copies": lambda x: nd.array(x.copy().as_in_context(mx.cpu(1))).copyto(mx.cpu()),
    "broadcast": lambda x: x[:, :1].broadcast_to((5, 2, 3, 4)),
    "split": lambda x: nd.concat(*nd.split(x, 4, axis=2)[1::2], x, dim=2),
    "assignment": assigned,
    "in place": added_in_place,
    "out": lambda x: nd.exp(x, out=nd.zeros(x.shape, dtype="float64")),
    "sorted positions": lambda x: nd.take(x.reshape(-1), nd.argsort(x.reshape(-1))),
    "matmul": lambda x: nd.FullyConnected(x, x.reshape(2, 12), x[:, 0, 0], num_hidden=2),
    "convolution": lambda x: nd.Convolution(
        x, x[:, :, :2], kernel=(2,), num_filter=2, no_bias=True
    ),
    "pooling": lambda x: nd.Pooling(x, kernel=(2,), pool_type="max"),
    "batch norm": batch_norm,
    "layer norm": lambda x: nd.LayerNorm(x, x[0, 0], x[1, 1]),
    "loop": lambda x: nd.contrib.foreach(lambda row, s: (row * s, s + row), x, x[0])[0],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives_match_differences(name):
    def loss(x):
        y = FUNCTIONS[name](x)
        return (y * y * constant(*y.shape)).sum()

    def value(values):
        with autograd.train_mode():
            return loss(nd.array(values, dtype="float64")).asscalar()

    def gradient(values):
        x = variable(values)
        with autograd.record():
            total = loss(x)
        total.backward()
        return x.grad.asnumpy()

    values, direction = sample(2, 3, 4), sample(2, 3, 4, seed=1) - 1
    assert_allclose((gradient(values) * direction).sum(), slope(value, values, direction), 1e-5)
    x = variable(values)
    with autograd.record():
        (first,) = autograd.grad(loss(x), x, create_graph=True)
    first.backward(nd.array(direction, dtype="float64"))
    assert_allclose(x.grad.asnumpy(), slope(gradient, values, direction), 1e-4, 1e-6)


def test_fourth_derivative():
    x = variable([0.3, 2.0])
    with autograd.record():
        y = nd.sin(2 * x)
        for _ in range(4):
            (y,) = autograd.grad(y, x, create_graph=True)
    assert_allclose(y.asnumpy(), 16 * np.sin([0.6, 4.0]))
    assert not x.grad.asnumpy().any()


def test_scopes_nest_and_belong_to_their_thread():
    seen = []

    def note():
        seen.append((autograd.is_recording(), autograd.is_training()))

    with autograd.record():
        for scope in (autograd.pause(), autograd.pause(True), autograd.predict_mode()):
            with scope:
                note()
        thread = threading.Thread(target=note)
        thread.start()
        thread.join()
        note()
    assert seen == [(False, False), (False, True), (True, False), (False, False), (True, True)]
    assert autograd.set_training(True) is False and autograd.set_training(False) is True


def test_requests_write_add_and_skip():
    written, added, skipped = (variable([3.0], each) for each in ("write", "add", "null"))
    for _ in range(2):
        with autograd.record():
            y = written * added * skipped
        y.backward()
    assert [x.grad.asscalar() for x in (written, added, skipped)] == [9, 18, 0]


def test_blocked_gradients_are_zero_but_a_loss_layer_needs_none():
    x, logits = variable([0.0, 4.0]), variable([[0.0, 0.0]])
    x.grad[:] = 5
    with autograd.record():
        loss = nd.SoftmaxOutput(logits, nd.ones(1, dtype="float64"))
        y = nd.BlockGrad(x.sqrt()) + x.detach() + nd.BlockGrad(loss)
    y.backward()
    assert_array_equal(x.grad.asnumpy(), [0, 0])
    assert_allclose(logits.grad.asnumpy(), [[0.5, -0.5]])


def test_gradient_has_its_variables_dtype():
    x = variable([1.5], dtype="float16")
    with autograd.record():
        y = x.astype("float64") ** 2
    y.backward(nd.array([2]))
    assert x.grad.dtype is np.float16 and x.grad.asscalar() == 6


def test_dropout_has_one_mask_forward_and_backward():
    x = variable(np.ones(200))
    with autograd.record():
        y = nd.Dropout(x, p=0.5)
    nd.random.uniform(shape=3)
    y.backward()
    assert set(y.asnumpy()) == {0, 2}
    assert_array_equal(x.grad.asnumpy(), y.asnumpy())
    assert_array_equal(nd.Dropout(x, p=0.5).asnumpy(), x.asnumpy())


def test_batch_norm_updates_its_statistics_in_backward_once_for_each_call():
    x = variable([[1.0], [3.0]])
    gamma, beta, mean, variance = (nd.array([v], dtype="float64") for v in (1, 0, 0, 1))
    with autograd.record():
        ys = [nd.BatchNorm(x, gamma, beta, mean, variance, momentum=0.5) for _ in range(2)]
    assert mean.asscalar() == 0
    autograd.backward(ys)
    assert mean.asscalar() == 1.5


@pytest.mark.parametrize(("order", "expected"), [((0, 1), 20), ((1, 0), 34)])
def test_statistics_are_updated_from_the_last_operand_to_the_first(order, expected):
    gamma, beta, mean, variance = (nd.array([v], dtype="float64") for v in (1, 0, 0, 1))
    xs = [variable([[value]] * 2) for value in (8.0, 64.0)]
    with autograd.record():
        ys = [nd.BatchNorm(x, gamma, beta, mean, variance, momentum=0.5) for x in xs]
        total = ys[order[0]] + ys[order[1]]
    total.backward()
    assert mean.asscalar() == expected


@pytest.mark.parametrize("function", [nd.square, lambda x: nd.Pooling(x, kernel=(2,))])
def test_overwriting_a_needed_array_is_an_error(function):
    x = variable(sample(1, 1, 4))
    with autograd.record():
        y = function(x)
    x[0][0][1:] = 0
    with pytest.raises(mx.MXNetError, match="overwritten"):
        y.backward()


def test_overwriting_an_array_that_is_not_needed_is_harmless():
    x, offset = variable([2.0]), nd.ones(1, dtype="float64")
    with autograd.record():
        y = x * x + offset
    offset += 1
    y *= 0
    y.backward()
    assert x.grad.asscalar() == 4


def test_misuse_is_explained():
    x = variable([1.0, 2.0])
    with pytest.raises(mx.MXNetError, match="not in a computational graph"):
        (x * 2).backward()
    with autograd.record():
        y = x * x
        for write in (
            lambda: y.__iadd__(1),
            lambda: x.__setitem__(0, 1),
            lambda: y.exp(out=x),
            lambda: nd.random.uniform(out=y),
        ):
            with pytest.raises(mx.MXNetError, match="in-place"):
                write()
    with pytest.raises(mx.MXNetError, match="should have shape"):
        y.backward(nd.ones(3))
    with pytest.raises(mx.MXNetError, match="attach_grad"):
        autograd.grad(y, variable([1.0]))
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        y.backward()


def test_an_output_of_a_released_graph_is_a_constant():
    x = variable([3.0])
    with autograd.record():
        state = x * x
    state.backward()
    with autograd.record():
        y = state * x
    y.backward()
    assert x.grad.asscalar() == 9


def test_long_tapes_need_no_recursion_and_no_collector():
    y = x = variable([1.0])
    buffer = weakref.ref(x.grad)
    with autograd.record():
        for _ in range(5000):
            y = y + 1
    y.backward(retain_graph=True)
    assert x.grad.asscalar() == 1
    del x, y
    assert buffer() is None


def test_sparse_data_and_sparse_gradients():
    data = nd.array([[0, 2, 0], [0, 0, 0]]).tostype("csr")
    weight = nd.ones((3, 2))
    weight.attach_grad(stype="row_sparse")
    with autograd.record():
        y = nd.dot(data, weight)
    y.backward()
    assert weight.grad.indices.asnumpy().tolist() == [1]
    assert_array_equal(weight.grad.data.asnumpy(), [[2, 2]])


def test_a_size_that_depends_on_the_data():
    x = variable([1.0, 2.0, 3.0])
    with autograd.record():
        y = nd.contrib.boolean_mask(x, x != 2) ** 2
    y.backward()
    assert_array_equal(x.grad.asnumpy(), [2, 0, 6])


class Swap(autograd.Function):
    def forward(self, a, b):
        self.save_for_backward(b)
        return b, a * b

    def backward(self, first, second):
        return second * self.saved_tensors[0], first + 10


def test_function_supplies_its_own_gradients():
    a, b = variable([2.0]), variable([3.0])
    with autograd.record():
        _, product = Swap()(a, b)
        y = product * 2
    y.backward(retain_graph=True)
    assert (a.grad.asscalar(), b.grad.asscalar()) == (6, 10)
    b += 1
    with pytest.raises(mx.MXNetError, match="Swap saved"):
        y.backward()


def test_each_recorded_call_of_a_custom_operator_has_its_own_state():
    class Square(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.doubled = 2 * in_data[0]
            self.assign(out_data[0], req[0], in_data[0] ** 2)

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], self.doubled * out_grad[0])

    @mx.operator.register("remembering_square")
    class Properties(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Square()

    x = variable([3.0], dtype="float32")
    with autograd.record():
        y = nd.Custom(nd.Custom(x, op_type="remembering_square"), op_type="remembering_square")
    y.backward()
    assert x.grad.asscalar() == 4 * 27


def test_get_symbol_computes_what_was_recorded():
    x = variable(sample(2, 3))
    with autograd.record():
        y = nd.relu(x.reshape(3, 2)[1:] * 3 - 2.5).sum(axis=0)
    symbol = autograd.get_symbol(y)
    assert_allclose(symbol.eval(var0=x)[0].asnumpy(), y.asnumpy())
