"""Copies that are put off or shared among threads give what a plain copy gives."""

import threading

import numpy as np
import pytest

import glassnet as mx
from glassnet.runtime.memory.devices import HOST, LARGE_COPY
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import jit
from glassnet.runtime.native.pool import Pool

SHAPE = 64, 128


@pytest.fixture(scope="module")
def pool():
    return Pool(3)


@pytest.fixture
def pooled(pool, monkeypatch):
    """The sizes of the copies that the pool makes."""
    made = []
    mx.nd.ones(1).exp()  # the shared pool would replace the function when it starts

    def copy(destination, source, nbytes):
        made.append(nbytes)
        pool.copy(destination, source, nbytes)

    monkeypatch.setattr(HOST, "copy_in_threads", copy)
    return made


@pytest.mark.parametrize("nbytes", [LARGE_COPY, LARGE_COPY + 1, 3 * LARGE_COPY - 7])
def test_the_pool_copies_exactly_the_bytes(pool, nbytes):
    source = np.random.default_rng(0).integers(1, 256, nbytes, np.uint8)
    destination = np.zeros(nbytes + 2, np.uint8)
    pool.copy(destination.ctypes.data + 1, source.ctypes.data, nbytes)
    np.testing.assert_array_equal(destination, np.pad(source, 1))


def test_the_first_large_copy_compiles_nothing(pool, monkeypatch):
    monkeypatch.setattr(jit, "load", lambda *_: pytest.fail("a larger shape would compile"))
    source, destination = np.ones(LARGE_COPY, np.uint8), np.zeros(LARGE_COPY, np.uint8)
    pool.copy(destination.ctypes.data, source.ctypes.data, LARGE_COPY)
    assert destination.all()


def test_large_arrays_come_and_go_through_the_pool(pooled):
    values = np.arange(LARGE_COPY, dtype=np.float32).reshape(1024, -1)
    np.testing.assert_array_equal(mx.nd.array(values).copy().asnumpy(), values)
    assert pooled == [values.nbytes] * 3
    np.testing.assert_array_equal(mx.nd.array(values.T).asnumpy(), values.T)


def test_a_large_copy_onto_itself_reads_before_it_writes(pooled):
    values = np.arange(LARGE_COPY, dtype=np.float32)
    array = mx.nd.array(values)
    array[: LARGE_COPY - 5].copyto(array[5:])
    np.testing.assert_array_equal(array.asnumpy()[5:], values[:-5])


def test_threads_copy_at_the_same_time(pooled):
    def round_trips(number):
        values = np.full(LARGE_COPY // 2, number, np.float32)
        agreed[number] = all((mx.nd.array(values).asnumpy() == number).all() for _ in range(20))

    agreed = {}
    threads = [threading.Thread(target=round_trips, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert agreed == dict.fromkeys(range(4), True)


def squaring_module():
    module = mx.mod.Module(mx.sym.square(mx.sym.var("data")), label_names=None)
    module.bind([("data", SHAPE)], inputs_need_grad=True)
    module.init_params()
    return module


def batch_of(number, shape=SHAPE):
    return mx.nd.array(np.full(shape, number, np.float32))


def test_a_batch_is_read_in_place_and_may_change_before_backward():
    module, batch = squaring_module(), batch_of(3)
    module.forward(mx.io.DataBatch([batch]), is_train=True)
    (bound,) = module._exec_group.execs[0].arg_arrays
    assert bound._array.address == batch._array.address
    batch[:] = 100
    module.backward([mx.nd.ones(SHAPE)])
    assert set(module.get_input_grads()[0].asnumpy().flat) == {6}


def test_later_batches_leave_the_earlier_ones_alone():
    module, shapes = squaring_module(), [SHAPE, (40, 128), SHAPE, (1, 128), SHAPE, SHAPE]
    batches = [batch_of(number, shape) for number, shape in enumerate(shapes)]
    batches[-1] += 0  # one that has been written is copied
    for number, batch in [*enumerate(batches)] * 2:
        module.forward(mx.io.DataBatch([batch]))
        assert set(module.get_outputs()[0].asnumpy().flat) == {number**2}
    assert [set(each.asnumpy().flat) for each in batches] == [{n} for n in range(len(shapes))]


def test_a_write_to_the_bound_array_does_not_reach_what_it_was_given():
    executor, given = (mx.sym.var("data") + 1).simple_bind(mx.cpu(), data=SHAPE), batch_of(3)
    executor.forward(data=given)
    executor.arg_dict["data"][:2] = 7
    assert set(executor.forward()[0].asnumpy().flat) == {4, 8}
    assert set(given.asnumpy().flat) == {3}


@pytest.mark.parametrize("width, dtype", [(1, "float32"), (3, "float16"), (300, "float64")])
def test_scattered_rows_are_taken_and_put_on_all_threads(pool, monkeypatch, width, dtype):
    monkeypatch.setattr(HOST, "copy_rows", pool.copy_rows)
    values = np.random.default_rng(0).random((15_000, width)).astype(dtype)
    table, rows = Array.from_numpy(values), np.arange(15_000, dtype="int32")[2::3]
    np.testing.assert_array_equal(HOST.take_rows(table, rows).read(), values[rows])
    HOST.put_rows(table, rows, table.view((len(rows), width)))
    values[rows] = values[: len(rows)].copy()
    np.testing.assert_array_equal(table.read(), values)
    with pytest.raises(mx.MXNetError, match="outside"):
        pool.copy_rows(table, rows + 1, table.view((len(rows), width)), True)
