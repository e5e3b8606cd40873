"""Sizes that depend on the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet.codegen import driver
from glassnet.runtime.programs.family import forward_program
from glassnet.runtime.watching import timing

sym, nd = mx.sym, mx.nd
x, m = sym.var("x"), sym.var("m")
mask = sym.contrib.boolean_mask
DATA = np.arange(12, dtype="float32").reshape(4, 3)
MASKS = [[1, 0, 2, 0], [0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0, -1]]


@pytest.mark.parametrize("index", MASKS)
def test_an_eager_call(index):
    kept, index = np.flatnonzero(index), nd.array(index, dtype="int32")
    assert_array_equal(nd.contrib.boolean_mask(nd.array(DATA), index), DATA[kept])
    assert_array_equal(nd.contrib.boolean_mask(nd.array(DATA.T), index, axis=1), DATA[kept].T)


def test_one_trace_trains_at_every_count(monkeypatch):
    traces, lower = [], driver.lower
    monkeypatch.setattr(driver, "lower", lambda *a, **k: traces.append(1) or lower(*a, **k))
    net = sym.FullyConnected(sym.square(mask(x, m)), num_hidden=2, no_bias=True, name="fc")
    assert net.infer_shape_partial(x=(4, 3)) == ([(4, 3), (4,), (2, 3)], [(0, 2)], [])
    executor = net.simple_bind(mx.cpu(), x=(4, 3))
    (output,) = executor.outputs
    for index in map(np.array, MASKS):
        executor.forward(is_train=True, x=DATA, m=index, fc_weight=DATA[:2])
        executor.backward()
        rows, gradients = DATA[index != 0] ** 2, executor.grad_dict
        assert_allclose(output.asnumpy(), rows @ DATA[:2].T)
        assert_allclose(gradients["fc_weight"].asnumpy(), [rows.sum(0)] * 2)
        assert_allclose(
            gradients["x"].asnumpy(), 2 * DATA * DATA[:2].sum(0) * (index != 0)[:, None]
        )
    assert len(traces) == 1


def test_a_mask_may_depend_on_another():
    large = mask(x, x > 2)
    even = mask(large, large % 2 == 0)
    outputs = sym.Group([even, large]).eval(x=nd.array([4, 1, 3, 2, 8]))
    assert [output.asnumpy().tolist() for output in outputs] == [[4, 8], [4, 3, 8]]


def test_a_random_mask_is_counted_as_it_is_drawn():
    other, noise = sym.Dropout(x), sym.Dropout(x)
    executor = sym.Group([other, mask(x, noise), noise]).bind(mx.cpu(), {"x": nd.arange(1, 200)})
    for _ in range(3):
        _, kept, drawn = executor.forward(is_train=True)
        assert_array_equal(kept, 1 + np.flatnonzero(drawn.asnumpy()))


def test_counting_does_not_update_states():
    stepped = sym.sgd_mom_update(x, x, m, lr=1, momentum=1)
    state = nd.zeros(2)
    mask(x, stepped).bind(mx.cpu(), {"x": nd.ones(2)}, aux_states={"m": state}).forward()
    assert_array_equal(state, [-1, -1])


def test_mistakes_are_named():
    with pytest.raises(mx.MXNetError, match=r"index should have shape \(4,\), but has \(3,\)"):
        nd.contrib.boolean_mask(nd.array(DATA), nd.ones(3))
    with pytest.raises(mx.MXNetError, match="should have shape"):
        (mask(x, m) + x).eval(x=nd.array(DATA), m=nd.array(MASKS[0]))
    rows, _ = sym.contrib.foreach(lambda item, _: (mask(item, item), []), x, [])
    with pytest.raises(mx.MXNetError, match=r"foreach.*outputs of different shapes"):
        rows.eval(x=nd.array(DATA))


def test_nothing_runs_twice_and_a_monitor_hears_of_each_node_in_order():
    names, kept = [], x
    for _ in range(3):
        kept = sym.negative(mask(kept, sym.relu(kept + 9)))
    executor = kept.bind(mx.cpu(), {"x": nd.array([1, -20, 20, 3])})
    with timing.recording() as runs:
        assert_array_equal(executor.forward()[0], [-1, -3])
    assert len(runs) == 4
    executor.set_monitor_callback(lambda name, _: names.append(name))
    executor.forward()
    assert names == [name for name in kept.get_internals().list_outputs() if name != "x"]


def test_training_differentiates_the_mask_that_was_drawn():
    noise = sym.Dropout(sym.Dropout(mask(x, x > 50)))
    net = mask(sym.Dropout(mask(x, x > 50)), noise)
    executor = net.bind(mx.cpu(), {"x": nd.arange(200)}, {"x": nd.zeros(200)})
    for _ in range(3):
        (kept,) = executor.forward(is_train=True)
        executor.backward(nd.ones_like(kept))
        assert_array_equal(
            2 * np.flatnonzero(executor.grad_dict["x"].asnumpy()), (v := kept.asnumpy())[v > 0]
        )


def test_what_no_data_reaches_learns_its_shape_from_a_later_segment():
    net = sym.elemwise_add(sym.zeros((0, 3)), mask(x, m * 2))
    assert_array_equal(net.eval(x=nd.array(DATA), m=nd.array(MASKS[0]))[0], DATA[::2])


def test_a_label_may_be_left_out():
    label = mask(sym.var("label"), m * 2)
    net = sym.LinearRegressionOutput(mask(x, m * 2), label)
    outputs = net.bind(
        mx.cpu(), {"x": nd.array(DATA), "m": nd.array(MASKS[0]), "label": nd.ones((4, 3))}
    )
    assert_array_equal(outputs.forward()[0], DATA[::2])
    program = forward_program(net._network(), ["x", "m"])
    assert_array_equal(
        program.run([nd.array(a)._array for a in (DATA, MASKS[0])])[0].read(), DATA[::2]
    )


def test_training_runs_each_segment_once_in_each_direction():
    net = sym.sum(sym.square(mask(x * 2, x > 0)))
    arrays = {"x": nd.array([1, -2, 3])}
    executor = net.bind(mx.cpu(), arrays, {"x": nd.ones(3)}, grad_req="add")
    with timing.recording() as runs:
        executor.forward(is_train=True)
    assert len(runs) == 2
    executor.backward()
    executor.backward()
    assert_array_equal(executor.grad_dict["x"], [17, 1, 49])


def positive_part(F, row, weight):
    return F.sum(F.square(F.contrib.boolean_mask(row * weight, row > 0)))


def in_foreach(F, rows, weight):
    def step(row, total):
        return (part := positive_part(F, row, weight)) * 2, total + part

    return F.contrib.foreach(step, rows, F.zeros(1))


def in_while_loop(F, rows, weight):
    def step(i, total):
        part = positive_part(F, F.take(rows, i).reshape((-1,)), weight)
        return part * 2, [i + 1, total * 0.5 + part]

    parts, (_, total) = F.contrib.while_loop(lambda i, _: i < 3, step, [F.zeros(1), F.ones(1)], 5)
    return parts, total


def in_cond(F, rows, weight):
    row = F.sum(rows, axis=0)
    arms = (lambda sign=sign: positive_part(F, sign * row, weight) for sign in (1, -1))
    return F.contrib.cond(F.sum(row) > 0, *arms), F.sum(weight)


@pytest.mark.parametrize("function", [in_foreach, in_while_loop, in_cond])
@pytest.mark.parametrize("seed", range(3))
def test_masks_inside_control_flow_give_what_eager_code_does(function, seed):
    class Block(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, rows, weight):
            return function(F, rows, weight)

    found = []
    for is_hybrid in False, True:
        rng = np.random.default_rng(seed)
        inputs = [nd.array(rng.standard_normal(shape)) for shape in ((4, 5), 5)]
        [each.attach_grad() for each in inputs]
        (block := Block()).hybridize(is_hybrid)
        with mx.autograd.record():
            outputs = block(*inputs)
            loss = sum(nd.sum(each) for each in outputs)
        loss.backward()
        found.append([*outputs, *block(*inputs), *(each.grad for each in inputs)])
    for eager, compiled in zip(*found):
        np.testing.assert_allclose(compiled.asnumpy(), eager.asnumpy(), rtol=1e-5, atol=1e-6)


def test_each_step_draws_its_own_numbers_and_a_monitor_sees_the_loop_as_one_node():
    def step(row, _):
        return sym.sum(mask(sym.random.uniform(shape=(3,)), row)), []

    rows, _ = sym.contrib.foreach(step, x, [], name="loop")
    executor, names = sym.negative(rows, name="last").bind(mx.cpu(), {"x": nd.ones((6, 3))}), []
    executor.set_monitor_callback(lambda name, _: names.append(name))
    assert len(set(executor.forward()[0].asnumpy().flat)) == 6
    assert names == [*rows.list_outputs(), "last_output"]
