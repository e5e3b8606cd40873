"""New input sizes cost neither a trace nor a compilation."""

import numpy as np
import pytest
from compiling import assert_close, random_array
from interpreting import interpreted
from resnet import resnet

import glassnet as mx


def test_a_resnet_takes_fifty_new_sizes_without_tracing_or_compiling(forbid_compiling, monkeypatch):
    net = resnet(18, classes=10, width=16)
    module = mx.mod.Module(net, label_names=None)
    module.bind([("data", (1, 3, 64, 64))], for_training=False)
    module.init_params(mx.init.Xavier())

    def answer(shape):
        module.forward(mx.io.DataBatch([mx.nd.array(random_array(shape))]), is_train=False)
        return module.get_outputs()[0].asnumpy()

    # Between them these take every convolution through each of its algorithms.
    for shape in [(1, 3, 16, 16), (1, 3, 40, 40), (1, 3, 64, 64), (2, 3, 96, 96), (4, 3, 200, 200)]:
        answer(shape)
    forbid_compiling()
    shapes = [(1 + i % 4, 3, 17 + i * 7 % 131, 20 + i * 11 % 127) for i in range(50)]
    answers = {shape: answer(shape) for shape in shapes}
    assert len(answers) == 50

    monkeypatch.undo()
    weights = {
        name: array.asnumpy() for each in module.get_params() for name, array in each.items()
    }
    for shape in shapes[::10]:
        (want,) = interpreted(net, {"data": random_array(shape), **weights})
        assert_close(answers[shape], want, scale=5)


def test_only_a_change_of_meaning_traces_again(forbid_compiling, monkeypatch):
    net = mx.sym.broadcast_add(mx.sym.var("a"), mx.sym.var("b"))
    executor = net.simple_bind(mx.cpu(), grad_req="null", a=(3, 4), b=(3, 4))

    def check(left, right):
        a, b = random_array(left), random_array(right, seed=1)
        resized = executor.reshape(allow_up_sizing=True, a=left, b=right)
        np.testing.assert_array_equal(resized.forward(a=a, b=b)[0].asnumpy(), a + b)

    check((2, 5), (2, 5))
    check((2, 5), (1, 5))
    forbid_compiling()
    for left, right in [((1, 1), (1, 1)), ((7, 40), (7, 40)), ((9, 3), (1, 3)), ((0, 3), (0, 3))]:
        check(left, right)
    monkeypatch.undo()
    with pytest.raises(mx.MXNetError, match="do not broadcast"):
        check((2, 5), (3, 5))
