"""A write reaches whatever shares the array, and disturbs nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import autograd, gluon, image, nd, sym

x = sym.var("x")


def handing_on(array):
    block = gluon.nn.HybridLambda(lambda _, given: (given + 1, given))
    block.hybridize()
    return block(array)[1]


@pytest.mark.parametrize(
    ("part", "key"),
    [
        (lambda a: gluon.utils.split_data(a, 3, even_split=False)[1], np.s_[2:3]),
        (lambda a: gluon.utils.split_and_load(a, "cpu(1), cpu(0)")[1], np.s_[2:]),
        (lambda a: gluon.utils.split_data(a, 2, batch_axis=1)[0], np.s_[:0]),
        (lambda a: image.fixed_crop(a, 1, 2, 2, 1), np.s_[2, 1:3]),
        (lambda a: image.fixed_crop(a, 0, 0, 4, 2, size=(2, 1)), np.s_[:0]),
        (lambda a: image.center_crop(a, (4, 2))[0], np.s_[1:3]),
        (image.BrightnessJitterAug(0), ...),
        (image.ContrastJitterAug(0), ...),
        (image.SaturationJitterAug(0), ...),
        (image.LightingAug(0, np.ones(3), np.eye(3)), ...),
        (handing_on, ...),
        (lambda a: sym.Group([x + 1, x]).eval(x=a)[1], ...),
    ],
)
def test_a_write_to_a_result_reaches_what_it_shares(part, key):
    array, expected = nd.zeros((4, 4, 3)), np.zeros((4, 4, 3))
    part(array)[:] = expected[key] = 5
    assert_array_equal(array, expected)


def test_gradients_flow_through_shared_results():
    (array := nd.ones((2, 1))).attach_grad()
    with autograd.record():
        first, second = gluon.utils.split_data(handing_on(array), 2)
        result = 2 * first + 3 * second
    result.backward()
    assert_array_equal(array.grad, [[2], [3]])


SPARSE_WRITES = {
    "copyto": lambda array, executor, new: new.tostype(array.stype).copyto(array),
    "assignment": lambda array, executor, new: array.__setitem__(slice(None), new),
    "in place": lambda array, executor, new: array.__iadd__(new - array),
    "out": lambda array, executor, new: nd.abs(new, out=array),
    "arg_dict": lambda array, executor, new: new.copyto(executor.arg_dict["x"]),
    "keyword": lambda array, executor, new: executor.forward(x=new),
}


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
@pytest.mark.parametrize("write", SPARSE_WRITES)
def test_executors_and_a_bound_sparse_array_agree(stype, write):
    array, new, gradient = nd.eye(2).tostype(stype), nd.array([[0, 0], [3, 4]]), nd.zeros((2, 1))
    net = sym.dot(x, sym.var("w"))
    first = net.bind(mx.cpu(), {"x": array, "w": nd.ones((2, 1))}, {"w": gradient})
    second = first.reshape(w=(2, 1))
    first.forward()
    SPARSE_WRITES[write](array, first, new)
    assert_array_equal(array, new)
    for executor in second, first:
        assert_array_equal(executor.forward(is_train=True)[0], [[0], [7]])
    first.backward()
    assert_array_equal(gradient, [[3], [4]])


def test_a_bound_sparse_state_receives_its_updates():
    state = nd.zeros((1, 2)).tostype("row_sparse")
    net = sym.sgd_mom_update(x, x, sym.var("state"), lr=1, momentum=1)
    net.bind(mx.cpu(), {"x": nd.ones((1, 2))}, aux_states={"state": state}).forward()
    assert_array_equal(state, [[-1, -1]])


NET = sym.BatchNorm(sym.FullyConnected(x, num_hidden=1, no_bias=True, name="f"), name="b")
BATCH = mx.io.DataBatch([nd.array([[1], [2]])])


def ready(module):
    module.bind([("x", (2, 1))])
    module.init_params(mx.init.One())
    module.init_optimizer(optimizer_params={"wd": 1})
    return module


MODULES = {
    "plain": lambda: mx.mod.Module(NET, ["x"], None),
    "two contexts": lambda: mx.mod.Module(NET, ["x"], None, context="cpu(0), cpu(1)"),
    "bucketing": lambda: mx.mod.BucketingModule(lambda _: (NET, ["x"], None), 1),
    "sequential": lambda: mx.mod.SequentialModule().add(mx.mod.Module(NET, ["x"], None)),
}


def saved(module, folder):
    if hasattr(module, "save_checkpoint"):
        module.save_checkpoint(folder / "a", 0)
    else:
        module.save_params(folder / "a-0000.params")
    arguments, states = mx.model.load_params(folder / "a", 0)
    return arguments["f_weight"].asscalar(), states["b_moving_mean"].asscalar()


@pytest.mark.parametrize("kind", MODULES)
def test_what_get_params_gave_is_saved_until_training_and_then_kept(tmp_path, kind):
    module = ready(MODULES[kind]())
    arguments, states = module.get_params()
    arguments["f_weight"][:], states["b_moving_mean"][:] = 7, 8
    assert saved(module, tmp_path) == (7, 8)
    assert module.get_params()[0]["f_weight"].asscalar() == 7
    module.forward_backward(BATCH)
    module.update()
    later, later_states = module.get_params()
    trained = later["f_weight"].asscalar(), later_states["b_moving_mean"].asscalar()
    assert saved(module, tmp_path) == trained and max(trained) < 1
    later["b_gamma"][:] = 9
    assert [each.asscalar() for each in (*arguments.values(), *states.values())] == [7, 1, 0, 8, 1]


def test_writes_to_a_loaded_modules_parameters_are_bound(tmp_path):
    saved(ready(MODULES["plain"]()), tmp_path)
    module = mx.mod.Module.load(tmp_path / "a", 0, data_names=["x"], label_names=None)
    arguments, _ = module.get_params()
    arguments["f_weight"][:], arguments["b_beta"] = 0, nd.array([5])
    module.bind([("x", (2, 1))], for_training=False)
    assert_array_equal(module.predict(BATCH.data[0]), [[5], [5]])


def test_an_epochs_callback_changes_what_the_next_one_saves(tmp_path):
    def prune(epoch, symbol, arguments, states):
        arguments["f_weight"][:] = 7

    module = MODULES["plain"]()
    callbacks = [prune, mx.callback.module_checkpoint(module, tmp_path / "a")]
    data, metric = mx.io.NDArrayIter({"x": np.ones((2, 1))}, None, 2), mx.metric.Loss()
    module.fit(data, eval_metric=metric, epoch_end_callback=callbacks, num_epoch=1)
    assert mx.model.load_params(tmp_path / "a", 1)[0]["f_weight"].asscalar() == 7


def test_a_module_that_was_saved_with_sparse_weights_takes_new_ones(tmp_path):
    net = sym.dot(x, sym.var("w", shape=(1, 1)))
    mx.model.save_checkpoint(tmp_path / "a", 0, net, {"w": nd.eye(1).tostype("row_sparse")}, {})
    module = mx.mod.Module.load(tmp_path / "a", 0, data_names=["x"], label_names=None)
    module.bind([("x", (2, 1))], for_training=False)
    module.set_params({"w": np.full((1, 1), 3)}, {})
    assert_array_equal(module.predict(BATCH.data[0]), [[3], [6]])


class Product(autograd.Function):
    def forward(self, row, weight):
        self.save_for_backward(row)
        return row * weight

    def backward(self, gradient):
        return 0 * gradient, gradient * self.saved_tensors[0]


def hybrid_product(row, weight):
    block = gluon.nn.HybridLambda(lambda _, a, b: a * b)
    block.hybridize()
    return block(row, weight)


@pytest.mark.parametrize("product", [nd.multiply, hybrid_product, lambda *a: Product()(*a)])
@pytest.mark.parametrize(
    ("write", "is_harmless"),
    [
        (lambda buffer: buffer.__setitem__(2, 9), True),
        (lambda buffer: buffer.__setitem__(np.s_[::2], 9), True),
        (lambda buffer: buffer.__setitem__([0, 3], 9), True),
        (lambda buffer: nd.exp(buffer[0], out=buffer[2]), True),
        (lambda buffer: buffer[2:].__iadd__(1), True),
        (lambda buffer: buffer.__setitem__(np.s_[:, 1], 9), False),
        (lambda buffer: (buffer[0].__iadd__(1), buffer.reshape(-1)[3].__iadd__(1)), False),
        (lambda buffer: buffer.__imul__(2), False),
    ],
)
def test_backward_minds_only_the_elements_that_it_needs(product, write, is_harmless):
    buffer, weight = nd.arange(8).reshape(4, 2), nd.ones(2)
    weight.attach_grad()
    with autograd.record():
        result = product(buffer[1], weight)
    write(buffer)
    if is_harmless:
        result.backward()
        assert_array_equal(weight.grad, [2, 3])
    else:
        with pytest.raises(mx.MXNetError, match="overwritten"):
            result.backward()


def test_a_block_may_take_its_row_from_a_buffer_that_is_written_later():
    block = gluon.nn.HybridLambda(lambda _, rows, w: rows.slice_axis(0, 1, 2).reshape(-1) * w)
    block.hybridize()
    buffer, weight = nd.arange(8).reshape(4, 2), nd.ones(2)
    weight.attach_grad()
    with autograd.record():
        result = block(buffer, weight)
    buffer[2] = 9
    result.backward()
    assert_array_equal(weight.grad, [2, 3])


@pytest.mark.parametrize("is_train", [False, True])
@pytest.mark.parametrize("prepare", [lambda a: a + 1, lambda a: a.flip(0), lambda a: a.square()])
@pytest.mark.parametrize("size", [2, 2**13])
def test_the_next_input_may_be_written_before_backward(prepare, is_train, size):
    executor = (prepare(x) * sym.var("w")).simple_bind(mx.cpu(), x=(size,), w=(size,))
    executor.forward(is_train, x=(data := nd.arange(size)))
    executor.copy_params_from({"x": nd.array(np.zeros(size))})
    for _ in range(2):
        executor.backward()
        assert_array_equal(executor.grad_dict["w"], prepare(data))


@pytest.mark.parametrize("is_train", [False, True])
@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (lambda late: sym.LinearRegressionOutput(x, late), [[-0.5, 0]]),
        (lambda late: sym.MakeLoss(x * late), [[1, 0]]),
        (lambda late: sym.MakeLoss(sym.pick(x, late)), [[0, 1]]),
    ],
)
def test_a_label_a_coefficient_or_an_index_may_be_set_after_forward(loss, expected, is_train):
    net = loss(sym.var("late"))
    late = nd.zeros(1 if expected == [[0, 1]] else (1, 2))
    executor = net.bind(mx.cpu(), [nd.zeros((1, 2)), late], {"x": nd.zeros((1, 2))})
    executor.forward(is_train)
    late.reshape(-1)[0] = 1
    executor.backward()
    assert_array_equal(executor.grad_dict["x"], expected)


def test_executors_that_share_an_argument_share_its_gradient():
    buffers = {}
    first, second = ((2 * x).simple_bind(mx.cpu(), shared_buffer=buffers, x=(4,)) for _ in range(2))
    smaller = second.reshape(x=(2,))
    smaller.forward(is_train=True)
    smaller.backward()
    assert_array_equal(first.grad_dict["x"], [2, 2, 0, 0])


def test_modules_that_share_parameters_share_what_get_params_gave():
    first, second = ready(MODULES["plain"]()), MODULES["plain"]()
    second.bind([("x", (4, 1))], shared_module=first)
    first.get_params()[0]["f_weight"][:] = 7
    assert second.get_params()[0]["f_weight"].asscalar() == 7


def test_a_detached_sparse_array_is_a_view():
    array = nd.eye(2).tostype("csr")
    array.detach()[:] = 0
    assert_array_equal(array, np.zeros((2, 2)))


@pytest.mark.parametrize("size", [2, 2**13])
@pytest.mark.parametrize("shuffle", [False, True])
def test_only_an_iterator_that_does_not_shuffle_sees_later_writes(shuffle, size):
    batches = mx.io.NDArrayIter(data := nd.array(np.zeros(size)), shuffle=shuffle)
    data[:] = 1
    assert next(batches).data[0].asscalar() == (not shuffle)
