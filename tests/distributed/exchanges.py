"""Checks that every rank of a job makes, in the folder that it is started in."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import glassnet as mx
from glassnet import gluon
from glassnet._distributed import mpi
from glassnet.runtime.threads import thread_count

kv = mx.kv.create("dist_sync")
RANKS = int(sys.argv[1])
TOTAL = sum(range(1, RANKS + 1))


def everyones(value):
    return mpi.join().gather("a check", value)


def check_ranks_are_numbered():
    assert (kv.type, kv.num_workers) == ("dist_sync", RANKS)
    assert everyones(kv.rank) == list(range(RANKS))
    assert isinstance(kv, mx.kv.KVStore)
    assert mx.runtime.Features().is_enabled("DIST_KVSTORE")


def check_ranks_share_the_cores():
    os.environ.pop("OMP_NUM_THREADS", None)
    assert thread_count() <= max(1, os.cpu_count() // RANKS)


def check_every_size_and_dtype_is_broadcast_and_summed():
    dtypes = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64"]
    kinds = [(dtype, size) for dtype in dtypes for size in (0, 5, 300_000)]
    kinds += [("float32", 1_100_000), *[("float64", 30_000)] * 20]  # more than a message each
    keys, patterns = list(range(len(kinds))), [np.arange(size) % 7 for _, size in kinds]
    own = [mx.nd.array(p * (kv.rank + 1), dtype=dtype) for p, (dtype, _) in zip(patterns, kinds)]
    out = [each.copy() for each in own]

    def holds(arrays, factor):
        return all(np.array_equal(a.asnumpy(), p * factor) for a, p in zip(arrays, patterns))

    kv.init(keys, own)
    kv.pull(keys, out)
    assert holds(out, 1)
    kv.push(keys, own)
    kv.pull(keys, out)
    assert holds(out, TOTAL) and holds(own, kv.rank + 1)


def check_devices_are_summed_too():
    arrays = [mx.nd.full((2,), kv.rank + 1, mx.cpu(device)) for device in range(2)]
    kv.broadcast("devices", arrays[0], arrays)
    kv.pushpull("devices", arrays)
    assert [each.asnumpy().tolist() for each in arrays] == [[2 * RANKS] * 2] * 2


def check_rows_are_pushed_and_pulled():
    kv.init("rows", mx.nd.sparse.zeros("row_sparse", (RANKS + 1, 1)))
    kv.push("rows", mx.nd.sparse.row_sparse_array(([[5]], [kv.rank]), shape=(RANKS + 1, 1)))
    out = mx.nd.sparse.zeros("row_sparse", (RANKS + 1, 1))
    kv.row_sparse_pull("rows", out, row_ids=mx.nd.array([1, RANKS]))
    assert out.asnumpy().ravel().tolist() == [0, 5, *[0] * (RANKS - 1)]


def check_one_file_of_states_serves_all_ranks_which_keep_their_seeds():
    stores, out = [mx.kv.create("dist_sync") for _ in range(2)], mx.nd.zeros(1)
    for store in stores:
        store.init("w", mx.nd.zeros(1))
        store.set_optimizer(mx.optimizer.SGD(momentum=0.5, learning_rate=1))
    mx.random.seed(kv.rank)
    stores[0].push("w", mx.nd.ones(1))
    stores[0].save_optimizer_states("shared.states")
    unbroken = mx.nd.random.normal().asscalar()
    kv._barrier()
    stores[1].load_optimizer_states("shared.states")
    stores[1].pushpull("w", mx.nd.zeros(1), out)
    assert out.asscalar() == -RANKS / 2
    assert mx.nd.random.normal().asscalar() == unbroken


def check_all_ranks_save_one_checkpoint():
    net = mx.sym.BatchNorm(mx.sym.var("data"), momentum=0.5, name="norm")
    module = mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax"))
    batches = mx.io.NDArrayIter(np.full((4, 3), kv.rank + 1), np.zeros(4), 2)
    module.fit(batches, kvstore="dist_sync", num_epoch=1)
    for _ in range(10):
        module.save_checkpoint("model", 1, save_optimizer_states=True)
        _, _, states = mx.model.load_checkpoint("model", 1)
        assert states["norm_moving_mean"].asnumpy().tolist() == [0.75] * 3  # rank 0's
    kv._barrier()
    assert not list(Path().glob(".*"))


def check_parts_cover_the_file_in_as_many_batches():
    count = 4 * RANKS + 1
    Path(f"{kv.rank}.csv").write_text("\n".join(map(str, range(count))))
    for round_batch in (True, False):
        batches = mx.io.CSVIter(
            data_csv=f"{kv.rank}.csv", data_shape=(1,), batch_size=2, round_batch=round_batch,
            num_parts=kv.num_workers, part_index=kv.rank,
        )  # fmt: skip
        for epoch in range(3):
            rows = [each.data[0].asnumpy()[: 2 - each.pad, 0].tolist() for each in batches]
            assert len(set(everyones(len(rows)))) == 1
            seen = sorted(row for part in everyones(rows) for batch in part for row in batch)
            assert epoch or seen == list(range(count))
            batches.reset()


def check_parts_that_drop_their_last_batch_have_as_many():
    count = 4 * RANKS - 1
    for name, shape in [("images", (count, 1, 1)), ("labels", (count,))]:
        header = np.array([0x800 + len(shape), *shape], ">i4")
        Path(f"{name}{kv.rank}").write_bytes(header.tobytes() + bytes(count))
    batches = mx.io.MNISTIter(
        image=f"images{kv.rank}", label=f"labels{kv.rank}", batch_size=2,
        num_parts=kv.num_workers, part_index=kv.rank,
    )  # fmt: skip
    assert len(list(batches)) == 1


def stepped(weight, trainer, batch_size=1):
    with mx.autograd.record():
        loss = weight.data().sum()
    loss.backward()
    trainer.step(batch_size)
    return weight.data().asnumpy().tolist()


def with_trainer(size=1, rate=1):
    weight = gluon.Parameter("w", shape=(size,), init="zeros")
    weight.initialize()
    return weight, gluon.Trainer([weight], "sgd", {"learning_rate": rate}, "dist_sync")


def check_rank_0_overrules_other_writes():
    weight, trainer = with_trainer()
    assert stepped(weight, trainer) == [-RANKS]
    for writer, expected in [(0, 10 - RANKS), (1, 10 - 2 * RANKS)]:
        if kv.rank == writer:
            weight.set_data(mx.nd.array([10]))
        assert stepped(weight, trainer) == [expected]


def check_differences_are_named_on_every_rank():
    module = mx.mod.Module(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc"))
    module.bind([("data", (1, 3 + kv.rank))])
    module.init_params()
    for call, message in [
        (lambda: module.init_optimizer(kv), r"0 has fc_weight of float32 \(2, 3\), but rank 1 has"),
        (lambda: with_trainer(size=kv.rank + 1), r"but rank 1 has w of float32 \(2,\)"),
        (lambda: stepped(*with_trainer(rate=kv.rank)), "rank 0 has lr = 0, but rank 1 has lr = 1"),
        (lambda: stepped(*with_trainer(), kv.rank + 1), "rank 1 has rescale_grad = 0.5"),
        (lambda: kv.init(f"k{kv.rank}", mx.nd.ones(1)), "rank 1 has the key 'k1'"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            call()


def check_compression_is_refused():
    compression = {"type": "2bit", "threshold": 0.5}
    module = mx.mod.Module(mx.sym.var("data") * 2, compression_params=compression)
    module.bind([("data", (1, 1))])
    module.init_params()
    for call in [
        lambda: kv.set_gradient_compression(compression),
        lambda: module.init_optimizer("dist_sync"),
        lambda: gluon.Trainer([], "sgd", kvstore="dist_sync", compression_params=compression),
    ]:
        with pytest.raises(mx.MXNetError, match="gradients are summed exactly"):
            call()


def check_a_forked_child_is_no_rank():
    if (child := os.fork()) == 0:
        with pytest.raises(mx.MXNetError, match="a forked process"):
            kv._barrier()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    kv._barrier()


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
print(f"rank {kv.rank} is content")
