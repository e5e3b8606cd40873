import copy
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import autograd, gluon, nd
from glassnet.gluon import nn


class Net(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.body = nn.HybridSequential(prefix="")
            with self.body.name_scope():
                self.body.add(nn.Dense(3), nn.BatchNorm())
            self.head = nn.Dense(2, use_bias=False)
            self.shift = self.params.get_constant("shift", [[1, 2]])

    def hybrid_forward(self, F, x, shift):
        return F.broadcast_add(self.head(F.tanh(self.body(x))), shift)


def data(rows=4, seed=0):
    return nd.array(np.random.RandomState(seed).randn(rows, 5))


def made(seed=0, **kwargs):
    mx.random.seed(seed)
    net = Net(**kwargs)
    net.initialize(mx.init.Normal(1))
    net(data())
    return net


def close(got, wanted, tolerance=1e-4):
    assert_allclose(got.asnumpy(), wanted.asnumpy(), tolerance, tolerance)


def test_names_follow_scopes_and_sharing():
    net = Net(prefix="a_")
    statistics = [f"a_batchnorm0_{x}" for x in ("gamma", "beta", "running_mean", "running_var")]
    names = ["a_shift", "a_dense0_weight", "a_dense0_bias", *statistics, "a_dense1_weight"]
    assert list(net.collect_params()) == names
    assert list(net.collect_params(".*weight")) == ["a_dense0_weight", "a_dense1_weight"]
    twin = Net(prefix="b_", params=net.collect_params())
    assert twin.head.name == "b_dense1" and twin.head.weight is net.head.weight
    with mx.name.NameManager():
        assert [Net().prefix, Net().prefix] == ["net0_", "net1_"]


def test_parameters_say_why_they_have_no_value():
    layer = nn.Dense(2, prefix="d_")
    with pytest.raises(mx.MXNetError, match=r"d_weight.*not been initialized"):
        layer(data())
    layer.initialize(ctx="cpu(1), cpu(2)")
    with pytest.raises(gluon.DeferredInitializationError):
        layer.weight.data()
    layer.weight.set_data(nd.ones((2, 5)))
    close(layer(data().as_in_context("cpu:2"))[:, 0], data().sum(axis=1))
    with pytest.raises(mx.MXNetError, match=r"not on cpu\(0\)"):
        layer(data())
    with pytest.raises(AssertionError, match="has shape"):
        layer.weight.shape = (2, 6)


def test_initializers_go_by_precedence_and_may_be_mixed():
    params = gluon.ParameterDict()
    own, plain = params.get("own", shape=1, init="ones"), params.get("x_weight", shape=1)
    params.initialize(mx.init.Constant(3))
    assert (own.data().asscalar(), plain.data().asscalar()) == (1, 3)
    params.initialize(mx.init.Mixed([".*"], [mx.init.Constant(4)]), force_reinit=True)
    assert (own.data().asscalar(), plain.data().asscalar()) == (1, 4)


@pytest.mark.parametrize("hybridize", [False, True])
def test_threads_that_make_the_first_call_together_agree(hybridize):
    net, gate, results = Net(), threading.Barrier(4), []
    net.initialize(mx.init.Normal(1))
    net.hybridize(hybridize)

    def call():
        gate.wait()
        results.append(net(data()).asnumpy())

    threads = [threading.Thread(target=call) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(results, [net(data()).asnumpy()] * 4)


def test_hybridized_training_follows_eager_training_with_two_calls_before_backward():
    eager, hybrid = made(), made()
    hybrid.hybridize()
    for net in (eager, hybrid):
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
        for step in range(3):
            with autograd.record():
                loss = (net(data(4, step)) ** 2).sum() + net(data(6, step + 9)).abs().sum()
            loss.backward()
            trainer.step(10)
    for a, b in zip(eager.collect_params().values(), hybrid.collect_params().values()):
        close(a.data(), b.data())
    close(eager(data()), hybrid(data()))


def test_a_gradient_penalty_is_the_same_hybridized():
    found = []
    for hybridize in (False, True):
        net, x = made(), data()
        net.hybridize(hybridize)
        x.attach_grad()
        with autograd.record():
            penalty = (autograd.grad(net(x), x, create_graph=True)[0] ** 2).sum()
        penalty.backward()
        found.append(net.head.weight.grad())
    assert found[0].asnumpy().all()
    close(*found, 1e-3)


def test_a_hybridized_block_notices_an_update_before_backward():
    net = made()
    net.hybridize()
    with autograd.record():
        y = net(data())
    net.head.weight.set_data(nd.ones((2, 3)))
    with pytest.raises(mx.MXNetError, match=r"dense1_weight.*overwritten"):
        y.backward()


def test_nested_unused_and_plain_arguments():
    class Nested(gluon.HybridBlock):
        def hybrid_forward(self, F, x, pair, factor):
            return x, [pair[1] * (factor or 1), F.split(x, 2, axis=0)]

    block, x = Nested(), nd.arange(2)
    block.hybridize()
    for factor in (None, 3):
        same, (scaled, (_, second)) = block(x, (nd.ones(7), x + 1), factor)
        close(same, x)
        close(scaled, (x + 1) * (factor or 1))
        assert second.asscalar() == 1
    with pytest.raises(ValueError, match="dict"):
        block(x, (x, x), {})


@pytest.mark.parametrize("request_kind", ["write", "add", "null"])
def test_setattr_reaches_all_but_states_and_constants(request_kind):
    net = made()
    net.collect_params().setattr("grad_req", request_kind)
    for name, parameter in net.collect_params().items():
        is_state = "running" in name or "shift" in name
        assert parameter.grad_req == ("null" if is_state else request_kind)


@pytest.mark.parametrize("form", ["save_parameters", "save_params", "export"])
@pytest.mark.filterwarnings("ignore:save_params")
def test_every_saved_form_loads(form, tmp_path):
    net, path = made(prefix="a_"), tmp_path / "net-0000.params"
    net.hybridize()
    wanted = net(data())
    getattr(net, form)(tmp_path / "net" if form == "export" else path)
    other = Net(prefix="a_" if form == "export" else "b_")
    other.load_parameters(path)
    close(other(data()), wanted)


def test_a_file_that_does_not_fit_changes_nothing(tmp_path):
    path, net = tmp_path / "net.params", made()
    made(1).save_parameters(path)
    saved, before = nd.load(path), net(data())
    for change, complaint in [
        ({"head.weight": nd.ones((2, 9))}, "has shape"),
        ({"head.weight": nd.ones((2, 3), dtype="float64")}, "cast_dtype"),
        ({"tail.weight": nd.ones(1)}, "ignore_extra"),
    ]:
        nd.save(path, saved | change)
        with pytest.raises(mx.MXNetError, match=complaint):
            net.load_parameters(path)
    nd.save(path, {"head.weight": nd.ones((2, 3), dtype="float64")})
    with pytest.raises(mx.MXNetError, match="allow_missing"):
        net.load_parameters(path)
    close(net(data()), before, 0)
    net.load_parameters(path, allow_missing=True, cast_dtype=True, dtype_source="saved")
    assert net.head.weight.data().dtype is np.float64


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_export_and_imports_keep_values_and_dtypes(dtype, tmp_path):
    net, x = made(), data().astype(dtype)
    net.cast(dtype)
    net.hybridize()
    wanted = net(x)
    net.export(tmp_path / "net", 3)
    files = tmp_path / "net-symbol.json", "data", tmp_path / "net-0003.params"
    block = gluon.SymbolBlock.imports(*files)
    close(block(x), wanted, 0)
    for name, parameter in net.collect_params().items():
        assert block.params[name].data().dtype is parameter.data().dtype


def test_symbol_block_inside_a_hybridized_block_trains_and_casts():
    inputs = mx.sym.var("pixels")
    inner = gluon.SymbolBlock(mx.sym.BatchNorm(mx.sym.FullyConnected(inputs, num_hidden=3)), inputs)
    net = nn.HybridSequential()
    net.add(inner, nn.Dense(1))
    net.initialize()
    net.collect_params().setattr("grad_req", "write")
    assert [p.grad_req for p in inner.params.values()] == ["write"] * 4 + ["null"] * 2
    wanted = net(data())
    net.hybridize()
    close(net(data()), wanted)
    net.cast("float16")
    assert [p.data().dtype for p in inner.params.values()] == [np.float16] * 2 + [np.float32] * 4
    close(net(data().astype("float16")), wanted, 1e-2)


def test_symbol_block_takes_dtypes_from_its_inputs_and_shares_parameters():
    x = mx.sym.var("x", dtype="float64")
    block = gluon.SymbolBlock(mx.sym.FullyConnected(x, num_hidden=1), x)
    assert [p.dtype for p in block.params.values()] == [np.float64] * 2
    net, x = made(), mx.sym.var("x")
    close(gluon.SymbolBlock(net.body(x), x, net.collect_params())(data()), net.body(data()))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_on_its_own(duplicate):
    net = made()
    net.hybridize()
    wanted = net(data())
    twin = duplicate(net)
    close(twin(data()), wanted)
    with autograd.record():
        loss = twin(data()) ** 2
    loss.backward()
    assert twin.head.weight.grad().asnumpy().all() and not net.head.weight.grad().asnumpy().any()


def test_hooks():
    layer, seen = nn.Dense(2, prefix="d_"), []
    layer.initialize()
    layer.hybridize()
    layer.register_op_hook(lambda name, op, array: seen.append((name, op, array.shape)))
    layer.register_forward_pre_hook(lambda block, inputs: seen.append(len(inputs)))
    with layer.register_forward_hook(lambda block, inputs, output: seen.append(output.shape)):
        layer(data())
    with autograd.record():
        layer(data(1)).backward()
    tap = "d_fwd_output", "FullyConnected"
    assert seen == [1, (*tap, (4, 2)), (4, 2), 1, (*tap, (1, 2))]


def test_apply_and_summary(capsys):
    net, order = made(), []
    net.apply(lambda block: order.append(type(block).__name__))
    assert order == ["Dense", "BatchNorm", "HybridSequential", "Dense", "Net"]
    net.hybridize()
    net.summary(data())
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["BatchNorm-2", "(4,", "3)", "12"] in lines
    assert ["Total", "params:", "38"] in lines and ["Trainable", "params:", "30"] in lines


def test_blocks_in_a_plain_list_are_pointed_out():
    block = gluon.Block()
    block.layers = [nn.Dense(1)]
    with pytest.warns(UserWarning, match="Block.layers"):
        block.collect_params()


@pytest.mark.parametrize("backend", [None, "MKLDNN", "fold_batch_norm"])
def test_optimize_for_follows_the_parameters_and_is_exported(backend, tmp_path):
    net, plain = made(), made()
    net.optimize_for(data(), backend=backend)
    net.export(tmp_path / "net")
    text = (tmp_path / "net-symbol.json").read_text()
    assert ('"BatchNorm"' in text) == (backend != "fold_batch_norm")
    files = tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params"
    close(gluon.SymbolBlock.imports(*files)(data()), plain(data()))
    for each in net, plain:
        each.body[1].running_mean.set_data(nd.array([1, 2, 3]))
    for each in net, copy.deepcopy(net):
        close(each(data(7)), plain(data(7)))


def test_a_folded_block_trains_only_without_its_backend():
    net = made()
    with pytest.raises(mx.MXNetError, match="no pass or back end is called 'fold'"):
        net.hybridize(backend="fold")
    net.hybridize(backend="fold_batch_norm")
    with autograd.record(), pytest.raises(ValueError, match="gradients would not reach"):
        net(data())
    net.hybridize()
    with autograd.record():
        net(data()).backward()
    assert net.head.weight.grad().norm() > 0


@pytest.mark.parametrize("active", [False, True])
def test_save_and_load(active, tmp_path):
    net, twin, other = made(), Net(), nn.HybridSequential()
    net.hybridize(active)
    expected = net(data())
    net.save(prefix := tmp_path / "net")
    twin.load(prefix)
    assert_array_equal(twin(data()), expected)
    assert twin._active == active
    with pytest.raises(ValueError, match=r"net-model\.json: it has no hybridsequential0"):
        other.load(prefix)
    (tmp_path / "net-model.json").write_text("<html>")
    with pytest.raises(ValueError, match="HTML page"):
        twin.load(prefix)


@pytest.mark.parametrize("active", [False, True])
@pytest.mark.parametrize(("frozen", "moves"), [("body", False), ("0", True), ("1", True)])
def test_statistics_move_only_if_a_gradient_passes(active, frozen, moves):
    net = made()
    net.hybridize(active)
    part = net.body if frozen == "body" else net.body[int(frozen)]
    part.collect_params().setattr("grad_req", "null")
    with autograd.record():
        net(data()).backward()
    assert net.body[1].running_mean.data().asnumpy().any() == moves


def test_a_pickled_block_keeps_its_contexts():
    net = made()
    net.collect_params().reset_ctx(contexts := [mx.cpu(2), mx.cpu(1)])
    twin = pickle.loads(pickle.dumps(net.head))
    assert twin.weight.list_ctx() == contexts
    with autograd.record():
        twin(nd.ones((1, 3), "cpu(1)")).backward()
    assert [each.sum().asscalar() for each in twin.weight.list_grad()] == [0, 6]


def test_moving_what_is_not_initialized_is_the_error_that_gluoncv_catches():
    with pytest.raises(ValueError, match="has not been initialized"):
        Net().collect_params().reset_ctx("cpu")


def test_a_sequential_of_hybrid_blocks_is_told_that_they_could_fuse():
    net = nn.Sequential()
    net.add(nn.Dense(2), nn.Dense(2))
    with pytest.warns(UserWarning, match="a HybridSequential would fuse them"):
        net.hybridize()
    assert net[0]._active and net[1]._active
