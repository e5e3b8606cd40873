"""Ways to train, each of which must reach the same weights on any number of ranks.

`training.py KVSTORE FOLDER` runs them all, and saves each rank's weights as `NAME-RANK.npz`.
"""

import sys
from pathlib import Path

import numpy as np

import glassnet as mx
from glassnet import autograd, gluon

BATCH, STEPS, WIDTH = 8, 3, 300  # the first weight is too large for a bucket
_data = np.random.default_rng(0)
X = _data.normal(size=(STEPS, BATCH, WIDTH)).astype("float32")
Y = _data.integers(0, 4, (STEPS, BATCH)).astype("float32")
SGD = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}
TWO_CONTEXTS = [mx.cpu(0), mx.cpu(1)]

WAYS = {}


def way(function):
    WAYS[function.__name__] = function
    return function


def share(kv):
    """This rank's part of each batch."""
    mine = slice(kv.rank, None, kv.num_workers)
    return [(mx.nd.array(x[mine]), mx.nd.array(y[mine])) for x, y in zip(X, Y)]


def iterator(kv):
    x, y = (mx.nd.concat(*each, dim=0) for each in zip(*share(kv)))
    return mx.io.NDArrayIter(x, y, BATCH // kv.num_workers)


def symbol(is_deep=True):
    net = mx.sym.tanh(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=256, name="first"))
    if is_deep:
        net = net + mx.sym.FullyConnected(net, num_hidden=256, name="middle")
    net = mx.sym.FullyConnected(net, num_hidden=4, name="last")
    return mx.sym.SoftmaxOutput(net, name="softmax")


def fitted(kv, store, **options):
    module = mx.mod.Module(symbol(), **options)
    module.fit(iterator(kv), kvstore=store, optimizer_params=SGD, num_epoch=2)
    return module.get_params()[0]


def ready(module, kv, batches, **options):
    module.bind(batches.provide_data, batches.provide_label, **options)
    module.init_params()
    module.init_optimizer(kv, optimizer_params=SGD)
    return module


@way
def fit_with_a_name(kv):
    return fitted(kv, kv.type)


@way
def fit_with_a_store_on_two_contexts(kv):
    return fitted(kv, kv, context=TWO_CONTEXTS, fixed_param_names=["middle_weight"])


@way
def fit_with_unequal_batches(kv):
    sizes = {1: [8], 2: [5, 3], 4: [3, 1, 2, 2]}[kv.num_workers]
    mine = slice(sum(sizes[: kv.rank]), sum(sizes[: kv.rank + 1]))
    batches = mx.io.NDArrayIter(X[:, mine].reshape(-1, WIDTH), Y[:, mine].ravel(), sizes[kv.rank])
    module = mx.mod.Module(symbol())
    module.fit(batches, kvstore=kv.type, optimizer_params=SGD, num_epoch=1)
    return module.get_params()[0]


@way
def module_that_accumulates_and_updates_twice(kv):
    batches = iterator(kv)
    module = ready(mx.mod.Module(symbol()), kv.type, batches, grad_req={"last_weight": "add"})
    for batch in batches:
        module.forward_backward(batch)
        module.update()
        module.update()
    return module.get_params()[0]


@way
def buckets_that_differ_among_ranks(kv):
    """Odd examples skip a layer. One process adds up the two buckets' gradients."""
    module = mx.mod.BucketingModule(lambda key: (symbol(key), ["data"], ["softmax_label"]), True)
    ready(module, kv.type, iterator(kv), grad_req="add" if kv.num_workers == 1 else "write")
    for step, (x, y) in enumerate(zip(X, Y)):
        for part in range(kv.rank, max(2, kv.num_workers), kv.num_workers):
            mine = slice(part, None, max(2, kv.num_workers))
            batch = mx.io.DataBatch(
                [mx.nd.array(x[mine])], [mx.nd.array(y[mine])],
                bucket_key=step != 1 and part % 2 == 1,
                provide_data=[("data", x[mine].shape)],
                provide_label=[("softmax_label", y[mine].shape)],
            )  # fmt: skip
            module.forward_backward(batch)
        module.update()
        for (gradient,) in module._default._exec_group.grad_arrays if kv.num_workers == 1 else ():
            gradient[:] = 0
    return module.get_params()[0]


def block(contexts=None, in_units=0):
    net = gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(gluon.nn.Dense(256, "tanh", in_units=in_units), gluon.nn.Dense(4))
    net.initialize(ctx=contexts)
    return net


def backward(net, x, y):
    with autograd.record():
        loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), y)
    loss.backward()


def values(net):
    return {name: each.list_data()[-1] for name, each in net.collect_params().items()}


def trained(kv, net, trainer):
    for x, y in share(kv):
        backward(net, x, y)
        trainer.step(BATCH)
    return values(net)


@way
def trainer_with_deferred_shapes(kv):
    net = block()
    return trained(kv, net, gluon.Trainer(net.collect_params(), "sgd", SGD, kv.type))


@way
def hybrid_trainer_with_a_store(kv):
    net = block(in_units=WIDTH)
    net.hybridize()
    return trained(kv, net, gluon.Trainer(net.collect_params(), "adam", {"epsilon": 1e-3}, kv))


@way
def trainer_whose_first_rank_alone_has_values(kv):
    net = block()
    if kv.rank == 0:
        net(mx.nd.array(X[0]))
    return trained(kv, net, gluon.Trainer(net.collect_params(), "sgd", SGD, kv))


@way
def trainer_that_accumulates(kv):
    net = block()
    net.collect_params().setattr("grad_req", "add")
    return trained(kv, net, gluon.Trainer(net.collect_params(), "sgd", SGD, kv))


@way
def trainer_that_clips_on_two_contexts(kv):
    net = block(TWO_CONTEXTS)
    params = net.collect_params()
    trainer = gluon.Trainer(params, "sgd", SGD, kv, update_on_kvstore=False)
    for batch in share(kv):
        for x, y in zip(*(gluon.utils.split_and_load(each, TWO_CONTEXTS) for each in batch)):
            backward(net, x, y)
        trainer.allreduce_grads()
        for context in TWO_CONTEXTS:
            gluon.utils.clip_global_norm([each.grad(context) for each in params.values()], 1)
        trainer.update(BATCH)
    return values(net)


@way
def trainer_with_stale_and_sparse_gradients(kv):
    """Only the last example uses `extra`, and only in the first two steps."""
    table = gluon.nn.Embedding(6, WIDTH, sparse_grad=True, prefix="table_")
    extra = gluon.Parameter("extra", shape=(WIDTH,))
    params = [table.weight, extra]
    for each in params:
        each.initialize()
    trainer = gluon.Trainer(params, "sgd", SGD, kv)
    for step, (x, y) in enumerate(share(kv)):
        with autograd.record():
            loss = (table(y + step) * x).sum()
            if kv.rank == kv.num_workers - 1 and step < 2:
                loss = loss + (extra.data() * x[-1]).sum()
        loss.backward()
        trainer.step(BATCH, ignore_stale_grad=True)
    return {each.name: each.data() for each in params}


@way
def module_whose_rows_decay_although_their_gradients_are_zero(kv):
    rows = mx.sym.Embedding(mx.sym.var("data"), None, 9, WIDTH, sparse_grad=True, name="table")
    module = mx.mod.Module(mx.sym.MakeLoss(mx.sym.relu(rows)), label_names=None)
    module.bind([("data", (BATCH // kv.num_workers,))])
    module.init_params(mx.init.Constant(-1))
    module.init_optimizer(kv, "sgd", {"learning_rate": 0.1, "wd": 0.5})
    for _, y in share(kv):
        module.forward_backward(mx.io.DataBatch([y]))
        module.update()
    return module.get_params()[0]


@way
def optimizer_in_the_store(kv):
    store, weight = mx.kv.create(kv.type), mx.nd.random.normal(shape=(WIDTH,))
    store.broadcast("w", weight, weight)
    store.set_optimizer(mx.optimizer.SGD(**SGD))
    for x, _ in share(kv):
        store.pushpull("w", (x * weight).sum(axis=0), out=weight)
    return {"w": weight}


@way
def optimizer_that_draws_random_numbers(kv):
    net = block()
    return trained(kv, net, gluon.Trainer(net.collect_params(), "sgld", {}, kv))


def run(name, kind):
    kv = mx.kv.create(kind)
    mx.random.seed(kv.rank)  # only a broadcast makes the ranks' first weights equal
    return {key: array.asnumpy() for key, array in WAYS[name](kv).items()}


if __name__ == "__main__":
    kind, folder = sys.argv[1:]
    for name in WAYS:
        np.savez(Path(folder, f"{name}-{mx.kv.create(kind).rank}.npz"), **run(name, kind))
