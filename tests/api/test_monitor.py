import ctypes
import logging

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd, sym
from glassnet.runtime.programs.program import Program


def ready(**options):
    net = sym.Convolution(sym.var("data"), kernel=(1, 1), num_filter=1, name="conv")
    module = mx.mod.Module(sym.relu(net, name="act"), label_names=None, **options)
    module.bind([("data", (2, 1, 2, 10))], for_training=False)
    module.set_params({"conv_weight": nd.full((1, 1, 1, 1), -2), "conv_bias": nd.ones(1)}, {})
    return module


def run(module, value=1, width=10):
    module.forward(mx.io.DataBatch([nd.full((2, 1, 2, width), value)]))


def test_a_callback_hears_the_users_names_in_order_through_every_rebinding():
    module, heard = ready(), []

    def callback(name, array):
        same = nd.NDArray(ctypes.cast(array, mx.base.NDArrayHandle), writable=False)
        heard.append((name, nd.min(same).asscalar()))

    module._exec_group.execs[0].set_monitor_callback(callback, monitor_all=True)
    run(module)
    run(module, width=14)
    module.bind([("data", (1, 1, 1, 1))], force_rebind=True)
    run(module)
    module.set_context("cpu(1)")
    run(module)
    assert heard == 4 * [
        ("data", 1), ("conv_data", 1), ("conv_weight", -2), ("conv_weight", -2), ("conv_bias", 1),
        ("conv_bias", 1), ("conv_output", -1), ("act_input0", -1), ("act_output", 0),
    ]  # fmt: skip


def test_an_array_that_a_callback_keeps_keeps_its_value():
    module, kept = ready(), []
    module._exec_group.execs[0].set_monitor_callback(lambda *pair: kept.append(pair), True)
    run(module, -1)
    first = dict(kept)
    run(module, -5)
    assert_array_equal(first["data"], np.full((2, 1, 2, 10), -1))
    assert_array_equal(first["act_output"], np.full((2, 1, 2, 10), 3))


def test_an_exception_in_a_callback_reaches_the_caller_and_harms_nothing():
    module = ready()
    executor = module._exec_group.execs[0]
    executor.set_monitor_callback(lambda name, array: {}[name])
    with pytest.raises(KeyError, match="conv_output"):
        run(module, width=3)
    executor.set_monitor_callback(None)
    run(module, -1, width=3)
    assert_array_equal(module.get_outputs()[0], np.full((2, 1, 2, 3), 3))


def test_a_monitor_reports_tensors_and_then_the_current_arguments():
    module, monitor = ready(), mx.mon.Monitor(2)
    module.install_monitor(monitor)
    reports = []
    for step in range(3):
        monitor.tic()
        run(module, -4, width=4 + 6 * step)
        reports.append(monitor.toc())
    assert reports[1] == [] and [row[1:] for row in reports[0]] == [row[1:] for row in reports[2]]
    assert reports[2] == [
        (3, "conv_output", "9.0\t"), (3, "act_output", "9.0\t"), (3, "data", "4.0\t"),
        (3, "conv_weight", "2.0\t"), (3, "conv_bias", "1.0\t"),
    ]  # fmt: skip


def test_a_monitor_taps_only_what_matches_and_only_when_active(monkeypatch):
    module, monitor = ready(), mx.mon.Monitor(2, lambda array: 0, "act")
    module.install_monitor(monitor)
    watches, original = [], Program.run

    def spy(self, *args, **kwargs):
        watches.append(self.source.watch)
        return original(self, *args, **kwargs)

    monkeypatch.setattr(Program, "run", spy)
    for _ in range(2):
        monitor.tic()
        run(module)
        monitor.toc()
    active, idle = watches
    assert active.matches("act_output") and not active.matches("conv_output") and idle is None


def test_a_monitor_sorts_logs_and_follows_new_contexts(caplog):
    module = ready()
    monitor = mx.mon.Monitor(1, lambda a: [a.sum(), a.reshape(-1)[:2]], ".*output", sort=True)
    module.install_monitor(monitor)
    module.set_context(["cpu:0", "cpu:1"])
    monitor.tic()
    run(module)
    with caplog.at_level(logging.INFO):
        monitor.toc_print()
    assert [message.split()[2:] for message in caplog.messages] == [
        *[["act_output", "0.0", "[0.", "0.]"]] * 2,
        *[["conv_output", "-20.0", "[-1.", "-1.]"]] * 2,
    ]


@pytest.mark.parametrize("arguments", [{"interval": 0}, {"interval": 1, "pattern": "("}])
def test_wrong_arguments(arguments):
    with pytest.raises(mx.MXNetError, match=r"interval|regular expression"):
        mx.mon.Monitor(**arguments)
