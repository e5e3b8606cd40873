"""What libraries built on MXNet rely on, without the libraries."""

import json
import pickle
import struct

import pytest

import glassnet as mx
from glassnet import gluon, nd, sym


def test_an_exported_block_gets_its_nesting_back_from_json(tmp_path):
    class Net(gluon.HybridBlock):
        def hybrid_forward(self, F, x, others):
            return [x + others[0], None], x * others[1]

    net, inputs = Net(), (nd.array([2]), [nd.array([3]), nd.array([4])])
    net.hybridize()
    net(*inputs)
    net.export(tmp_path / "net")
    assert net._in_format == gluon.block._flatten(inputs, "input")[1] == [0, [0, 0]]
    twin = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", ["data0", "data1", "data2"])
    twin._in_format, twin._out_format = json.loads(json.dumps([net._in_format, net._out_format]))
    (total, nothing), product = twin(*inputs)
    assert (total.asscalar(), nothing, product.asscalar()) == (5, None, 8)


def test_a_subclass_of_parameter_may_change_what_a_layer_reads():
    class Doubled(gluon.Parameter):
        def data(self, ctx=None):
            return 2 * self._check_and_get(self._data, ctx)

    weight = Doubled("weight", shape=(1,), init="ones")
    with pytest.raises(mx.MXNetError, match="not been initialized"):
        weight.data()
    weight.initialize()
    assert weight.data().asscalar() == 2


@pytest.mark.parametrize("text", [mx.init.Xavier(), mx.init.Xavier().dumps()])
def test_a_symbol_block_heeds_the_init_of_a_variable_but_not_of_an_operator(text):
    x, shift = sym.var("x"), sym.var("shift", shape=(1, 2), init=mx.init.Constant(10))
    net = gluon.SymbolBlock(sym.FullyConnected(x, num_hidden=2, attr={"__init__": text}) + shift, x)
    net.initialize(mx.init.One())
    assert net(nd.ones((1, 3))).asnumpy().tolist() == [[14, 14]]


def test_a_cached_op_records_and_writes_to_out():
    op = nd.CachedOp(sym.var("x") * sym.var("y"))
    x, out = nd.array([2, 3]), nd.zeros(2)
    x.attach_grad()
    with mx.autograd.record():
        op(x, x).backward()
    assert x.grad.asnumpy().tolist() == [4, 6]
    assert op(x, x, out=out) is out and out.asnumpy().tolist() == [4, 9]
    with pytest.raises(mx.MXNetError, match="inputs x, y"):
        op(x)


def test_the_address_of_published_files_follows_the_environment(monkeypatch):
    monkeypatch.setenv("MXNET_GLUON_REPO", "file:///mirror")
    assert gluon.utils._get_repo_file_url("a/b", "c.zip") == "file:///mirror/a/b/c.zip"


def test_a_saved_block_loads_though_its_children_have_other_keys(tmp_path):
    def build():
        net, layer = gluon.nn.Sequential(), gluon.nn.Dense(2)
        net.register_child(layer, layer.name)
        return net

    net, twin = build(), build()
    net.initialize()
    expected = net(nd.ones((1, 3))).asnumpy().tolist()
    net.save(tmp_path / "net")
    twin.load(tmp_path / "net")
    assert twin(nd.ones((1, 3))).asnumpy().tolist() == expected
    assert list(twin._children) == [twin[0].name]


def test_an_array_that_mxnet_pickled_loads():
    class AsMXNetPickles:
        def __reduce__(self):
            # Version 2, dense, shape (2,), on gpu(0), int32.
            header = struct.pack("<IiIqiii", 0xF993FAC9, 0, 1, 2, 2, 0, 4)
            return nd.NDArray, (None,), {"handle": bytearray(header + struct.pack("<2i", 7, 8))}

    array = pickle.loads(pickle.dumps(AsMXNetPickles()))
    assert array.asnumpy().tolist() == [7, 8] and array.context == mx.cpu()


def test_there_is_one_table_of_features():
    features = mx.runtime.Features()
    assert features is mx.runtime.Features() and len(features) == len(mx.runtime.feature_list())


@pytest.mark.parametrize("contexts", ["cpu(0)", "cpu(0), cpu(1)"])
def test_several_contexts_have_a_store_with_the_weights_and_the_states(contexts):
    weight = gluon.Parameter("weight", shape=(1, 2), init="ones")
    weight.initialize(ctx=contexts)
    trainer = gluon.Trainer([weight], "sgd")
    module = mx.mod.Module(
        sym.FullyConnected(sym.var("data"), num_hidden=1), label_names=None, context=contexts
    )
    module.bind([("data", (2, 2))], grad_req="add")
    module.init_params(mx.init.One())
    module.init_optimizer()
    assert module._grad_req == "add" and module._total_exec_bytes == 0
    for owner in trainer, module:
        if contexts == "cpu(0)":
            assert owner._kvstore is None
        else:
            owner._kvstore.pull(0, pulled := nd.zeros((1, 2)))
            assert pulled.sum() == 2 and owner._kvstore._updater.optimizer is owner._optimizer
