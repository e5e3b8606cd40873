"""Optimizer states that MXNet kept for each of several contexts."""

import os
import subprocess

import numpy as np
import pytest

import glassnet as mx

PROGRAM = """
import mxnet as mx, numpy as np
net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="a")
net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=2, name="b"), name="softmax")
module = mx.mod.Module(net, context=[mx.cpu(i) for i in range(3)], fixed_param_names=["a_bias"])
batches = mx.io.NDArrayIter(np.random.RandomState(0).rand(6, 4), np.arange(6) % 2, 6)
module.fit(batches, num_epoch=2, kvstore=None, optimizer="adam")
module.save_checkpoint("model", 1, save_optimizer_states=True)
states = module._updater.states
np.savez("states.npz", **{str(key): [part.asnumpy() for part in states[key]] for key in states})
"""


@pytest.mark.skipif(not os.environ.get("MXNET_PYTHON"), reason="MXNET_PYTHON is not set")
def test_they_are_averaged(tmp_path):
    subprocess.run([os.environ["MXNET_PYTHON"], "-c", PROGRAM], cwd=tmp_path, check=True)

    def resumed(**options):
        module = mx.mod.Module.load(tmp_path / "model", 1, load_optimizer_states=True, **options)
        module.bind([("data", (6, 4))], [("softmax_label", (6,))])
        module.init_optimizer(optimizer="adam")
        return module

    states, saved = (
        resumed(fixed_param_names=["a_bias"])._updater.states,
        np.load(tmp_path / "states.npz"),
    )
    assert states.keys() == {0, 2, 3}
    for position, parts in states.items():
        expected = np.mean([saved[str(3 * position + place)] for place in range(3)], 0)
        np.testing.assert_allclose([part.asnumpy() for part in parts], expected, 1e-4, 1e-9)
    with pytest.raises(mx.MXNetError, match="which the module lacks"):
        resumed()
