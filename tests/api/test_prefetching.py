import subprocess
import sys

import numpy as np
import pytest

import glassnet as mx


def counting(count):
    return mx.io.NDArrayIter(np.arange(count), batch_size=2)


def test_batches_are_joined_and_renamed():
    batches = mx.io.PrefetchingIter([counting(3), counting(3)], [{"data": "a"}, {"data": "b"}])
    assert [each.name for each in batches.provide_data] == ["a", "b"]
    batches.next()
    for _ in range(2):
        batches.reset()
        found = [([a.asnumpy().tolist() for a in batch.data], batch.pad) for batch in batches]
        assert found == [([[0, 1]] * 2, 0), ([[2, 0]] * 2, 1)]
    with pytest.raises(mx.MXNetError, match="differ in length"):
        list(mx.io.PrefetchingIter([counting(2), counting(4)]))


def test_a_workers_exception_reaches_the_caller():
    source = counting(4)
    source.getdata = lambda: 1 / 0
    batches = mx.io.PrefetchingIter(source)
    with pytest.raises(ZeroDivisionError):
        batches.next()
    del source.getdata
    batches.reset()
    assert len(list(batches)) == 2


def test_a_blocked_worker_does_not_hold_up_exit():
    script = (
        "import threading, glassnet as mx\n"
        "source = mx.io.DataIter(1)\n"
        "source.next = threading.Event().wait\n"
        "batches = mx.io.PrefetchingIter(source)"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
