import numpy as np
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd, sym
from glassnet.runtime.native import pool
from glassnet.runtime.plans import reports
from glassnet.runtime.watching import timing


def timed(call):
    with timing.recording() as runs:
        call()
    (run,) = runs
    return run


def test_work_follows_the_sizes_of_each_run():
    net = sym.FullyConnected(sym.var("data"), num_hidden=4, no_bias=True, name="fc")
    executor = net.simple_bind(mx.cpu(), grad_req="null", data=(6, 3))
    executor.forward()
    for rows in (6, 2):
        (total,) = timed(executor.reshape(data=(rows, 3)).forward).totals.values()
        assert total.work.flops == 2 * rows * 3 * 4
        assert total.work.bytes == 4 * (rows * 3 + 3 * 4 + rows * 4)
        assert total.work.main_node.name == "fc" and total.nanoseconds > 0


def test_packing_belongs_to_the_node_that_needs_it():
    net = sym.Convolution(sym.var("data"), num_filter=4, kernel=(2, 2), no_bias=True, name="conv")
    executor = net.simple_bind(mx.cpu(), grad_req="null", data=(1, 3, 5, 5))
    first, second = timed(executor.forward), timed(executor.forward)
    assert len(first.totals) > len(second.totals)
    assert {total.work.main_node.name for total in first.totals.values()} == {"conv"}
    assert sum(total.work.flops for total in second.totals.values()) == 2 * 4 * 16 * 3 * 4


def test_a_copy_counts_only_the_part_that_it_moves():
    net = sym.slice_axis(sym.var("data"), axis=1, begin=0, end=2, name="cut")
    (total,) = timed(net.bind(mx.cpu(), [nd.ones((3, 100))]).forward).totals.values()
    assert (total.work.bytes, total.work.main_node.name) == (2 * 3 * 2 * 4, "cut")


def test_a_loop_longer_than_the_log_loses_nothing(monkeypatch):
    monkeypatch.setattr(reports, "MOST_SPANS", 10)
    steps = 2 * pool.RECORDS_PER_CALL + 3
    _, total = sym.contrib.foreach(lambda x, s: ([], x + s), sym.var("data"), sym.var("state"))
    executor = total.bind(mx.cpu(), {"data": nd.ones((steps, 2)), "state": nd.zeros(2)})
    run = timed(executor.forward)
    assert max(total.launches for total in run.totals.values()) == steps
    assert len(run.spans) == 10
    assert_array_equal(executor.outputs[0].asnumpy(), np.full(2, steps))
