"""Large parameters are read by several threads, and shared with a Module until one is written."""

import weakref

import numpy as np
import pytest

import glassnet as mx
from glassnet.runtime import threads

WIDTH = 256


@pytest.fixture
def weights(monkeypatch):
    monkeypatch.setattr(threads, "threads_for_filling", lambda nbytes: 3)
    rng = np.random.default_rng(0)
    shapes = {"weight": (WIDTH, WIDTH), "bias": (WIDTH,)}
    return {
        f"fc{layer}_{kind}": rng.normal(size=shape).astype("float32")
        for layer in range(5)
        for kind, shape in shapes.items()
    }


@pytest.mark.parametrize("reads_fall_short", [False, True])
def test_a_file_loads_whole(weights, tmp_path, monkeypatch, reads_fall_short):
    mx.nd.save(tmp_path / "large.params", weights)
    if reads_fall_short:
        monkeypatch.setattr("glassnet.runtime.system.read_into", lambda *arguments: 7)
    loaded = mx.nd.load(tmp_path / "large.params")
    np.testing.assert_equal({name: array.asnumpy() for name, array in loaded.items()}, weights)


def layers():
    symbol = mx.sym.var("data")
    for layer in range(5):
        symbol = mx.sym.FullyConnected(symbol, num_hidden=WIDTH, name=f"fc{layer}")
    return symbol


def module_with(given, **options):
    module = mx.mod.Module(layers(), label_names=None, **options)
    module.bind([("data", (2, WIDTH))])
    module.set_params(given, {})
    return module


def values_of(arrays):
    return {name: array.asnumpy() for name, array in arrays.items()}


def bound(module, name="fc0_weight"):
    return module._exec_group.execs[0].arg_dict[name]


@pytest.fixture
def loaded(weights, tmp_path):
    mx.nd.save(tmp_path / "large.params", weights)
    return mx.nd.load(tmp_path / "large.params")


def test_a_module_gets_copies_in_its_own_dtype(weights, loaded):
    loaded["fc2_weight"] = loaded["fc2_weight"].astype("float64")
    np.testing.assert_equal(values_of(module_with(loaded).get_params()[0]), weights)


def test_loaded_weights_take_no_more_memory_in_a_module(loaded):
    ours, theirs = loaded["fc0_weight"], bound(module_with(loaded))
    assert ours._array.address == theirs._array.address
    assert not mx.test_utils.same_array(ours, theirs)


def through_executor(array):
    executor = (mx.sym.var("x") * 2).bind(mx.cpu(), [array.copy()], [array])
    executor.forward(is_train=True)
    executor.backward()


WRITES = {
    "assignment": lambda a: a.__setitem__(slice(None), 0),
    "view": lambda a: a[3].__setitem__(slice(None), np.ones(WIDTH)),
    "in place": lambda a: a.__iadd__(1),
    "out": lambda a: mx.nd.exp(mx.nd.zeros(a.shape), out=a),
    "copyto": lambda a: mx.nd.ones(a.shape).copyto(a),
    "optimizer": lambda a: mx.nd.sgd_update(a, mx.nd.ones(a.shape), lr=1, out=a),
    "state": lambda a: mx.nd.sgd_mom_update(a.copy(), mx.nd.ones(a.shape), a, lr=1),
    "gradient": through_executor,
    "DLPack": lambda a: np.from_dlpack(a).fill(1),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("written", range(3))
def test_a_write_reaches_one_of_the_arrays_that_share_memory(weights, loaded, write, written):
    arrays = [loaded["fc0_weight"], bound(module_with(loaded)), bound(module_with(loaded))]
    write(arrays[written])
    write(alone := mx.nd.array(weights["fc0_weight"]))
    for index, array in enumerate(arrays):
        wanted = alone.asnumpy() if index == written else weights["fc0_weight"]
        np.testing.assert_array_equal(array.asnumpy(), wanted)


def test_an_operand_is_not_taken_for_the_result_that_it_shares_memory_with(weights, loaded):
    source, copy = loaded["fc0_weight"], bound(module_with(loaded))
    mx.nd.broadcast_add(source, copy[:1], out=copy)
    values = weights["fc0_weight"]
    np.testing.assert_array_equal(source.asnumpy(), values)
    np.testing.assert_array_equal(copy.asnumpy(), values + values[:1])


def test_weights_that_another_library_can_write_are_copied(weights, loaded):
    view = np.from_dlpack(loaded["fc0_weight"])
    module = module_with(loaded)
    view.fill(0)
    np.testing.assert_array_equal(bound(module).asnumpy(), weights["fc0_weight"])


@pytest.mark.parametrize("contexts", [1, 2])
def test_training_leaves_the_loaded_weights_alone(weights, loaded, contexts):
    def trained(given):
        module = module_with(given, context=[mx.cpu(n) for n in range(contexts)])
        module.init_optimizer(optimizer_params={"learning_rate": 1e-9})
        for _ in range(2):
            module.forward_backward(mx.io.DataBatch([mx.nd.ones((2, WIDTH))]))
            module.update()
        return values_of(module.get_params()[0])

    found = trained(loaded)
    np.testing.assert_equal(values_of(loaded), weights)
    np.testing.assert_equal(found, trained({name: array + 0 for name, array in loaded.items()}))
    assert not np.array_equal(found["fc0_weight"], weights["fc0_weight"])


def test_memory_that_was_shared_is_freed_with_its_last_user(loaded):
    module, source = module_with(loaded), loaded.pop("fc0_weight")
    block = weakref.ref(source._array.storage.block)
    batch = mx.io.DataBatch([mx.nd.ones((2, WIDTH))])
    module.forward(batch, is_train=False)
    bound(module)[:] = 1
    module.forward(batch, is_train=False)
    del source
    assert block() is None


def test_a_running_plan_never_sees_a_write_to_the_source():
    source = mx.nd.array(np.ones((1, WIDTH**2), np.float32))
    scale = mx.sym.var("scale", shape=source.shape)
    module = mx.mod.Module(mx.sym.exp(mx.sym.var("data")) * scale, label_names=None)
    module.bind([("data", source.shape)], for_training=False)
    module.set_params({"scale": source}, {})

    def write_both(name, array):
        bound(module, "scale")[:] = 1
        source[:] = 99

    module._exec_group.execs[0].set_monitor_callback(write_both)
    module.forward(mx.io.DataBatch([mx.nd.zeros(source.shape)]))
    assert (module.get_outputs()[0].asnumpy() == 1).all()


def test_weights_that_were_prepared_during_a_write_are_prepared_again(loaded):
    executor = module_with(loaded)._exec_group.execs[0]
    executor.arg_dict["fc4_bias"][:] = 0

    def slow_write(view):
        executor.forward()  # as another thread may
        view.fill(0)

    executor.arg_dict["fc4_weight"]._array.change(slow_write)
    assert not executor.forward()[0].asnumpy().any()
