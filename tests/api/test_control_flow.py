"""Loops and branches, compiled, against NumPy and finite differences."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet.codegen import driver

sym, nd = mx.sym, mx.nd
foreach, while_loop, cond = sym.contrib.foreach, sym.contrib.while_loop, sym.contrib.cond
x, h, w, n = map(sym.var, "xhwn")


def arrays(**shapes):
    random = np.random.default_rng(0)
    return {name: random.uniform(-1, 1, shape) for name, shape in shapes.items()}


def bind(net, values, gradients=()):
    args = {name: nd.array(value, dtype="float64") for name, value in values.items()}
    grads = {name: args[name].zeros_like() for name in gradients}
    return net.bind(mx.cpu(), args, grads or None)


def check(net, reference, values, constant=()):
    """Compare the outputs and the gradients, after a trip through JSON."""
    wanted = [name for name in values if name not in constant]
    executor = bind(sym.load_json(net.tojson()), values, wanted)
    expected = reference(**values)
    for got, want in zip(executor.forward(is_train=True), expected, strict=True):
        assert got.shape == want.shape
        assert_allclose(got.asnumpy(), want, atol=1e-12)
    heads = [np.cos(np.arange(want.size)).reshape(want.shape) for want in expected]
    executor.backward([nd.array(head, dtype="float64") for head in heads])

    def loss(name, step):
        outputs = reference(**{**values, name: values[name] + step})
        return sum((head * output).sum() for head, output in zip(heads, outputs))

    for name in wanted:
        shape = values[name].shape
        steps = 1e-6 * np.eye(values[name].size).reshape(values[name].size, *shape)
        slopes = [(loss(name, step) - loss(name, -step)) / 2e-6 for step in steps]
        assert_allclose(executor.grad_dict[name].asnumpy(), np.reshape(slopes, shape), atol=1e-6)


def recurrence(start=h):
    def step(item, state):
        state = sym.tanh(item + sym.FullyConnected(state, w, num_hidden=3, no_bias=True))
        return 2 * state, state

    return sym.Group(foreach(step, x, start))


def recurrence_in_numpy(x, h, w):
    rows = np.zeros_like(x)
    for step, item in enumerate(x):
        h = np.tanh(item + h @ w.T)
        rows[step] = 2 * h
    return rows, h


@pytest.mark.parametrize("steps", [0, 1, 4])
def test_foreach(steps):
    check(recurrence(), recurrence_in_numpy, arrays(x=(steps, 2, 3), h=(2, 3), w=(3, 3)))


def test_new_lengths_and_batch_sizes_are_not_traced(monkeypatch):
    traces, lower = [], driver.lower
    monkeypatch.setattr(driver, "lower", lambda *a, **k: traces.append(1) or lower(*a, **k))
    values = arrays(x=(5, 4, 3), h=(4, 3), w=(3, 3))
    executor = bind(recurrence(), values)
    for steps, batch in [(5, 4), (1, 1), (3, 2), (0, 2)]:
        given = arrays(x=(steps, batch, 3), h=(batch, 3))
        resized = executor.reshape(**{name: value.shape for name, value in given.items()})
        rows = resized.forward(**{k: nd.array(v, dtype="float64") for k, v in given.items()})[0]
        assert_allclose(rows.asnumpy(), recurrence_in_numpy(**given, w=values["w"])[0])
    assert len(traces) == 1


def test_inference_passes_through_a_body_in_both_directions():
    net = recurrence()
    assert net.infer_shape(x=(4, 2, 3)) == ([(4, 2, 3), (2, 3), (3, 3)], [(4, 2, 3), (2, 3)], [])
    assert net.infer_shape_partial(h=(2, 3))[0] == [(0, 2, 3), (2, 3), (3, 3)]
    assert (net[0] + n).infer_shape(n=(4, 2, 3))[0][0] == (4, 2, 3)
    assert net.infer_type(w="float16")[:2] == ([np.float16] * 3, [np.float16] * 2)
    assert recurrence(sym.zeros((0, 3))).infer_shape(x=(4, 7, 3))[1] == [(4, 7, 3), (7, 3)]


def test_copies_of_a_loop_have_shapes_of_their_own():
    rows, _ = foreach(lambda item, _: (item + sym.ones((0,)), []), x, [])
    both = sym.Group([rows(x=h), rows(x=w)])
    assert both.infer_shape(h=(2, 3), w=(4, 5))[1] == [(2, 3), (4, 5)]


def test_the_items_of_a_vector_have_one_element():
    net = sym.Group(foreach(lambda item, total: (item * total, item + total), x, h))
    check(
        net,
        lambda x, h: ((x * (h + x.cumsum() - x))[:, None], h + x.sum()),
        arrays(x=(3,), h=(1,)),
    )


def test_nested_lists_keep_their_form():
    def step(items, states):
        a, (b,) = items
        return [a * b, [a]], [states[0] + a, [states[1][0]]]

    (product, (first,)), (total, (same,)) = foreach(step, [x, [x * 2]], [h, [h]])
    check(
        sym.Group([product, first, total, same]),
        lambda x, h: (2 * x * x, x, h + x.sum(0), h),
        arrays(x=(3, 2), h=(2,)),
    )


@pytest.mark.parametrize("limit", [0, 2, 9])
def test_while_loop(limit):
    def step(count, state):
        return state * w, [count + 1, sym.sin(state + w)]

    rows, final = while_loop(lambda count, _: count < n, step, [x, h], max_iterations=4)

    def reference(x, h, w, n):
        rows = np.zeros((4, *h.shape))
        for index in range(min(4, limit)):
            rows[index], x, h = h * w, x + 1, np.sin(h + w)
        return rows, x, h

    values = {**arrays(h=(2, 3), w=(2, 3)), "x": np.zeros(1), "n": np.full(1, limit, float)}
    check(sym.Group([rows, *final]), reference, values, constant="n")


@pytest.mark.parametrize("flag", [0.0, -0.5])
def test_cond_runs_and_differentiates_one_arm(flag):
    net = sym.Group(cond(n, lambda: [sym.sqrt(x * flag * -2) * w, x], lambda: [w * w, w]))
    values = {"x": np.array([1.0, 2.0]), "w": np.array([3.0, 4.0]), "n": np.array([flag])}
    check(net, lambda x, w, n: (np.sqrt(x) * w, x) if n else (w * w, w), values, constant="n")


def test_loops_and_branches_nest():
    def inner(item, state):
        state = cond(sym.sum(item) > 0, lambda: state * item + w, lambda: sym.sin(state))
        return state, state

    def outer(items, state):
        rows, state = foreach(inner, items, state)
        return sym.sum(rows, axis=0), state * w

    def reference(x, h, w):
        sums = np.zeros_like(x[:, 0])
        for index, items in enumerate(x):
            for item in items:
                h = h * item + w if item.sum() > 0 else np.sin(h)
                sums[index] += h
            h = h * w
        return sums, h

    check(sym.Group(foreach(outer, x, h)), reference, arrays(x=(2, 3, 2), h=(2,), w=(2,)))


@pytest.mark.parametrize("kind", ["foreach", "while_loop"])
def test_each_step_draws_a_mask_that_backward_uses_too(kind):
    if kind == "foreach":
        rows, _ = foreach(lambda item, _: (sym.Dropout(item + 0 * h), []), x, [])
        values, name = {"x": np.ones((3, 200)), "h": np.ones(200)}, "x"
    else:
        rows, _ = while_loop(lambda s: sym.sum(s) > 0, lambda s: (sym.Dropout(s), s), h, 3)
        values, name = {"h": np.ones(200)}, "h"
    executor = bind(rows, values, name)
    masks = executor.forward(is_train=True)[0].asnumpy()
    executor.backward()
    assert len({row.tobytes() for row in masks}) == 3
    assert_array_equal(executor.grad_dict[name].asnumpy(), masks if name == "x" else masks.sum(0))
    assert (executor.forward(is_train=True)[0].asnumpy() != masks).any()


def test_what_was_built_outside_a_body_is_computed_once():
    noise = sym.Dropout(h)
    rows, _ = foreach(lambda item, _: (item * noise, []), x, [])
    outputs = bind(sym.Group([rows, noise]), {"x": np.ones((3, 50)), "h": np.ones(50)}).forward(
        True
    )
    assert_array_equal(outputs[0].asnumpy(), [outputs[1].asnumpy()] * 3)


def test_moving_statistics_follow_every_step():
    def step(item, _):
        return cond(n, lambda: sym.BatchNorm(item, momentum=0.5, name="bn"), lambda: item), []

    rows, _ = foreach(step, x, [])
    assert "bn_moving_mean" in rows.list_arguments()  # as in MXNet's checkpoints
    data = arrays(x=(3, 4, 2))["x"]
    executor = rows.simple_bind(mx.cpu(), x=data.shape, n=(1,))
    mean = executor.arg_dict["bn_moving_mean"]
    executor.forward(is_train=True, x=data, n=np.ones(1))
    assert not mean.asnumpy().any()
    executor.backward()
    expected = [0.125, 0.25, 0.5] @ data.mean(1)
    assert_allclose(mean.asnumpy(), expected, atol=1e-6)
    executor.forward(is_train=True, n=np.zeros(1))
    executor.backward()
    assert_allclose(mean.asnumpy(), expected, atol=1e-6)


def test_a_monitor_hears_of_a_loop_as_one_node():
    with mx.name.NameManager():
        executor, names = bind(recurrence(), arrays(x=(2, 2, 3), h=(2, 3), w=(3, 3))), []
    executor.set_monitor_callback(lambda name, _: names.append(name))
    executor.forward()
    assert names == ["_foreach0_output0", "_foreach0_output1"]


@pytest.mark.parametrize(
    "build, complaint",
    [
        (lambda: foreach(lambda a, s: (s, s), x, h), "must use x"),
        (lambda: foreach(lambda a, s: (a, [s, s]), x, h), "given 1 states, but returned 2"),
        (lambda: foreach(lambda a, s: a + s, x, h), "must return a pair"),
        (lambda: foreach(lambda a, s: (a, s), np.ones(2), h), "not ndarray"),
        (lambda: while_loop(lambda s: s, lambda s: (s, s), h), "needs max_iterations"),
        (lambda: cond(n, lambda: x, lambda: [x, h]), "1 outputs and else_func 2"),
        (lambda: cond(n, lambda: x, lambda: h).infer_shape(x=(2,), h=(3,)), "should have shape"),
        (lambda: cond(x, lambda: x, lambda: x).eval(x=nd.ones(2)), "has 2 elements"),
        (
            lambda: foreach(lambda a, s: (a[0] + a[1], s), [x, h], [])[0].infer_shape(
                (2, 3), (4, 3)
            ),
            r"should have shape \(2, 3\), but has \(4, 3\)",
        ),
    ],
)
def test_mistakes_are_named(build, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        build()


@pytest.mark.parametrize(
    "key, text", [("in_data_locs", "[7]"), ("num_outputs", "3"), ("num_out_data", "-1")]
)
def test_a_damaged_loop_is_refused(key, text):
    document = json.loads(recurrence().tojson())
    document["nodes"][-1]["attrs"][key] = text
    with pytest.raises(mx.MXNetError, match="_foreach"):
        sym.load_json(json.dumps(document)).infer_shape(x=(1, 2, 3))


def test_endless_nesting_is_refused():
    document = {"nodes": [{"op": "null", "name": "x", "inputs": []}], "heads": [[0, 0]]}
    for _ in range(40):
        node = {"op": "_cond", "name": "c", "inputs": [], "subgraphs": [document]}
        document = {"nodes": [node], "heads": [[0, 0]]}
    with pytest.raises(mx.MXNetError, match="nested more than 32 deep"):
        sym.load_json(json.dumps(document))


@pytest.mark.parametrize("steps", [0, 3])
def test_imperative_foreach(steps):
    data = np.arange(steps * 2.0).reshape(steps, 2)
    (sums, (items,)), [total] = nd.contrib.foreach(
        lambda item, s: ([item + s[0], [item]], [item + s[0]]), nd.array(data), [nd.ones(2)]
    )
    assert_array_equal(sums.asnumpy(), 1 + data.cumsum(0))
    assert_array_equal(items.asnumpy(), data)
    assert_array_equal(total.asnumpy(), 1 + data.sum(0))


def test_imperative_while_loop_and_cond():
    rows, final = nd.contrib.while_loop(lambda a: a < 3, lambda a: (a * 2, a + 1), nd.ones(1), 4)
    assert (rows.asnumpy().tolist(), final.asscalar()) == ([[2], [4], [0], [0]], 3)
    assert nd.contrib.while_loop(lambda a: a < 0, lambda a: (a, a), [nd.ones(1)], 4)[0] == []
    assert nd.contrib.cond(nd.zeros(1), lambda: "then", lambda: "else") == "else"


@pytest.mark.parametrize("length", [1, 5])
def test_arange_takes_its_length_from_a_body(length):
    rows, _ = foreach(lambda a, _: (a + sym.arange(2, step=3, infer_range=True), []), x, [])
    assert_array_equal(rows.eval(x=nd.zeros((2, length)))[0], [2 + 3 * np.arange(length)] * 2)


@pytest.mark.parametrize(
    "step",
    [
        lambda a, s, u: (s * sym.BlockGrad(s), [(s + w) * sym.BlockGrad(a), u]),
        lambda a, s, u: (sym.BlockGrad(a * u), [sym.BlockGrad(s), u * w * s]),
        lambda a, s, u: (a * s * u, [sym.BlockGrad(w) * u, sym.BlockGrad(s + a) * w]),
    ],
)
def test_blocked_gradients_are_those_of_the_unrolled_loop(step):
    outputs, last = foreach(lambda a, states: step(a, *states), x, [h, n])
    looped, states, parts = outputs.sum(axis=0) + last[0] * last[1], [h, n], []
    for a in sym.split(x, 3, axis=0, squeeze_axis=True):
        output, states = step(a, *states)
        parts.append(output)
    values, found = arrays(x=(3, 2), h=(2,), w=(2,), n=(2,)), []
    for net in looped, sym.add_n(*parts) + states[0] * states[1]:
        executor = bind(net, values, values)
        executor.forward(is_train=True)
        executor.backward()
        found.append(np.concatenate([executor.grad_dict[k].asnumpy().ravel() for k in values]))
    assert_allclose(*found, 1e-12, 1e-12)
    assert abs(found[0]).max() > 0.01


@pytest.mark.parametrize("limit", [7, 300, 10**8])
@pytest.mark.parametrize("steps", [0, 3, 40])
def test_a_while_loop_and_its_gradient_cost_only_the_steps_taken(limit, steps):
    i, h, w = map(mx.sym.var, "ihw")
    loop = mx.sym.contrib.while_loop(
        lambda i, h: i < steps, lambda i, h: ([], [i + 1, h * w]), [i, h], max_iterations=limit
    )[1][1]
    arrays = {"i": mx.nd.zeros(1), "h": mx.nd.full(1000, 2), "w": mx.nd.full(1000, 1.1)}
    grads = {name: mx.nd.zeros(1000) for name in "hw"}
    executor, taken = loop.bind(mx.cpu(), arrays, grads), min(steps, limit)
    np.testing.assert_allclose(executor.forward(True)[0].asnumpy(), 2 * 1.1**taken, rtol=1e-5)
    executor.backward(mx.nd.ones(1000))
    np.testing.assert_allclose(grads["h"].asnumpy(), 1.1**taken, rtol=1e-5)
    np.testing.assert_allclose(grads["w"].asnumpy(), 2 * taken * 1.1 ** (taken - 1), rtol=1e-5)
