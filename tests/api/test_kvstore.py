import pytest

import glassnet as mx


def number(value, device=0):
    return mx.nd.array([value], mx.cpu(device))


def pulled(store, key):
    out = number(0)
    store.pull(key, out)
    return out.asscalar()


@pytest.mark.parametrize("kind", ["local", "device"])
def test_pushes_are_summed_and_replace_the_value(kind):
    store, first = mx.kv.create(kind), number(1)
    store.init([3, "b"], [first, number(2)])
    store.push([3, "b", 3], [[number(1), number(2, 1)], number(5), number(4)])
    assert (pulled(store, 3), pulled(store, "b"), first.asscalar()) == (7, 5, 1)
    assert (store.type, store.rank, store.num_workers) == (kind, 0, 1)


def test_broadcast_and_pushpull_reach_every_device():
    store, arrays = mx.kv.create(), [number(0), number(0, 1)]
    store.broadcast(0, number(3), arrays)
    store.pushpull(0, arrays)
    assert [each.asscalar() for each in arrays] == [6, 6]


def test_an_updater_gets_the_sum_and_the_stored_array():
    store = mx.kv.create()
    store.init(2, number(10))
    store._set_updater(lambda key, total, stored: (stored + key * total).copyto(stored))
    store.push(2, [number(1), number(3)])
    assert pulled(store, 2) == 18


def test_an_optimizers_states_move_to_another_store(tmp_path):
    stores = [mx.kv.create(), mx.kv.create()]
    for store in stores:
        store.init("w", number(0))
        store.set_optimizer(mx.optimizer.SGD(momentum=0.5, learning_rate=1))
    stores[0].push("w", number(4))
    stores[0].save_optimizer_states(tmp_path / "s.states")
    stores[1].load_optimizer_states(tmp_path / "s.states")
    stores[1].push("w", number(1))
    assert [pulled(store, "w") for store in stores] == [-4, -3]


def test_row_sparse_pull():
    store, out = mx.kv.create(), mx.nd.sparse.zeros("row_sparse", (3, 1))
    store.init(0, mx.nd.array([[1], [2], [3]]))
    store.row_sparse_pull(0, out, row_ids=mx.nd.array([2, 0, 2]))
    assert out.asnumpy().tolist() == [[1], [0], [3]]


def test_mistakes_are_named(tmp_path):
    store = mx.kv.create()
    store.init(0, number(1))
    for call, message in [
        (lambda: store.init(0, number(1)), "already"),
        (lambda: store.push(1, number(1)), "call init first"),
        (lambda: store.push(0, mx.nd.ones(2)), r"shape \(1,\), not \(2,\)"),
        (lambda: store.save_optimizer_states(tmp_path / "s"), "call set_optimizer first"),
        (lambda: mx.kv.create("horovod"), "not supported yet"),
        (lambda: mx.kv.create("locl"), "no kvstore 'locl'"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            call()
