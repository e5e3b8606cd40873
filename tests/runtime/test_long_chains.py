"""The compiler's work grows linearly with a graph, and none of it recurses over the depth."""

import gc
import itertools
import sys
import threading

import numpy as np
import pytest
from compiling import inference_of

import glassnet as mx

LINKS = {
    "elementwise": [lambda x: x + 0.5, mx.sym.tanh, lambda x: x * 1.5, mx.sym.relu],
    "dense": [lambda x: mx.sym.FullyConnected(x, num_hidden=4), mx.sym.tanh],
    "stateful": [
        mx.sym.BatchNorm,
        lambda x: x + mx.sym.Dropout(x),
        mx.sym.transpose,
        mx.sym.transpose,
    ],
}


def chain(kind, length):
    symbol = mx.sym.var("data")
    for link in itertools.islice(itertools.cycle(LINKS[kind]), length):
        symbol = link(symbol)
    return symbol


def live(kind, length):
    executor = mx.sym.load_json(chain(kind, length).tojson()).simple_bind(mx.cpu(), data=(2, 4))
    executor.forward()
    executor.forward(is_train=True)
    executor.backward()


def calls_and_depth(action):
    calls = depth = deepest = 0

    def count(frame, event, argument):
        nonlocal calls, depth, deepest
        calls += event in ("call", "c_call")
        depth += (event == "call") - (event == "return")
        deepest = max(deepest, depth)

    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
    return calls, deepest


@pytest.mark.parametrize("kind", LINKS)
def test_work_grows_linearly_and_the_stack_does_not(kind):
    lengths = 64, 128, 512
    for length in lengths:
        live(kind, length)  # compiles the kernels
    (short, _), (middle, depth), (long, deepest) = (
        calls_and_depth(lambda n=length: live(kind, n)) for length in lengths
    )
    assert (long - middle) / (512 - 128) < 1.15 * (middle - short) / (128 - 64)
    assert deepest <= depth + 5


def joined(count, lengths=(3,)):
    parts = {f"x{i}": mx.nd.full((2, lengths[i % len(lengths)]), i) for i in range(count)}
    symbol = mx.sym.square(mx.sym.concat(*map(mx.sym.var, parts), dim=1))
    gradients = {name: mx.nd.empty(part.shape) for name, part in parts.items()}
    executor = symbol.bind(mx.cpu(), parts, gradients)
    executor.forward(is_train=True)
    executor.backward()
    return executor


def test_the_work_for_a_concatenation_grows_linearly_with_its_inputs():
    joined(300)
    (few, _), (many, _) = (calls_and_depth(lambda n=n: joined(n)) for n in (300, 1200))
    assert many < 1.1 * 4 * few


def test_a_concatenation_of_very_many_inputs_follows_their_sizes():
    executor = joined(300, lengths=(1, 3, 0))
    values = np.repeat(np.arange(300), [1, 3, 0] * 100)
    np.testing.assert_array_equal(executor.outputs[0].asnumpy(), [values**2] * 2)
    np.testing.assert_array_equal(executor.grad_dict["x7"].asnumpy(), np.full((2, 3), 14))
    wider = executor.reshape(allow_up_sizing=True, x0=(2, 2))
    (output,) = wider.forward(x0=np.full((2, 2), 5, np.float32))
    np.testing.assert_array_equal(output.asnumpy()[0], [25, 25, *values[1:] ** 2])


def test_more_random_layers_need_no_more_kernels():
    def kernels(layers):
        executor = chain("stateful", 4 * layers).simple_bind(mx.cpu(), data=(2, 4))
        plan = inference_of(executor, training=True).plan
        return set(plan.kernels)

    assert kernels(9) == kernels(3)


def test_a_deep_graph_and_its_trace_are_freed_on_a_small_stack():
    executors = [chain("elementwise", 4000).simple_bind(mx.cpu(), data=(2, 4), grad_req="null")]
    worker = threading.Thread(target=lambda: (executors.clear(), gc.collect()))
    usual = threading.stack_size(256 * 1024)
    try:
        worker.start()
    finally:
        threading.stack_size(usual)
    worker.join()
    assert not executors


def test_nodes_that_are_alike_keep_their_own_operands_and_random_numbers():
    a, b = mx.sym.var("a"), mx.sym.var("b")
    noise = [mx.sym.Dropout(a, mode="always") for _ in range(2)]
    group = mx.sym.Group([a - a, a - b, b - a, b - b, *noise])
    arrays = {"a": mx.nd.ones(64), "b": mx.nd.full(64, 3)}
    *differences, first, second = (o.asnumpy() for o in group.bind(mx.cpu(), arrays).forward())
    assert [set(each) for each in differences] == [{0}, {-2}, {2}, {0}]
    assert not np.array_equal(first, second)


def test_a_variable_in_two_roles_is_checked_although_a_like_node_came_before():
    shared = mx.sym.var("shared")
    first = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4)
    second = mx.sym.FullyConnected(first, weight=shared, bias=shared, num_hidden=4)
    with pytest.raises(mx.MXNetError, match="bias should have shape"):
        second.infer_shape(data=(2, 4))
