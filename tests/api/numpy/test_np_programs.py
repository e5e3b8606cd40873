"""`mx.np` arrays as programs use them: in place, with NumPy, autograd and Gluon, and in files."""

import json
import pickle
import subprocess
import sys
import threading

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import autograd, gluon, np, npx


@pytest.fixture
def numpy_mode():
    npx.set_np()
    yield
    npx.reset_np()


def test_classic_programs_do_not_load_it():
    program = (
        "import sys, glassnet as mx; mx.nd.relu(mx.nd.ones(1)); mx.gluon.nn.Dense(1); dir(mx.sym);"
        "print([m for m in sys.modules if m.startswith('glassnet') and 'numpy.' in m])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_text():
    assert repr(np.array([[1, 2]], "int32")) == "array([[1, 2]], dtype=int32)"
    assert (repr(np.array(2)), repr(np.ones((0, 2)))) == ("array(2.)", "array([], shape=(0, 2))")
    assert f"{np.array(0.125):.2f} {np.ones(2)}" == "0.12 [1. 1.]"


def test_indexing_and_conversion_share_memory_but_reshape_copies():
    x = np.zeros((2, 2))
    x[0][1] = 1
    x.as_nd_ndarray()[1] += 2
    x.reshape(4)[:] = 9
    x[x > 1] *= 2
    x[np.array([0.0]), 0] = 7
    assert x.tolist() == [[7, 1], [4, 4]]
    assert np.shares_memory(x, x[1]) and not np.shares_memory(x[0], x[1])


def test_in_place_arithmetic_keeps_the_array_and_its_dtype():
    x = alias = np.array([1, 2], "int32")
    x += 1
    x *= np.array([2, 3], "int8")
    with pytest.raises(TypeError, match="float32 cannot be written"):
        x /= 2
    assert x is alias and repr(x) == "array([4, 9], dtype=int32)"
    assert int(np.array(2**60, "int64") + (2**60 + 1)) == 2**61 + 1


def test_numpys_functions_take_and_give_them():
    x = np.array([[1, 2], [3, 4]])
    for result in numpy.sum(x, 0), numpy.float32(2) * x, numpy.ones(2) + x, numpy.median(x, 0):
        assert type(result) is np.ndarray
    plain = numpy.ones((2, 2))
    plain += x
    assert type(plain) is numpy.ndarray and plain.tolist() == [[2, 3], [4, 5]]
    with pytest.raises(ValueError, match="read-only"):
        numpy.fill_diagonal(x, 0)
    with pytest.raises(TypeError, match="cannot change"):
        numpy.add.at(x, 0, 1)


def test_autograd_refuses_what_numpy_computes():
    x = np.ones(2)
    x.attach_grad()
    with autograd.record():
        assert np.allclose(x, x)
        with pytest.raises(mx.MXNetError, match="cannot record"):
            np.nanmax(x)


def test_gradients_cross_between_the_two_classes():
    x = np.array([1, 2])
    x.attach_grad()
    with autograd.record():
        y = mx.nd.square(x.as_nd_ndarray()).as_np_ndarray().sum()
    (slope,) = autograd.grad(y, [x], retain_graph=True)
    y.backward()
    assert repr(slope) == repr(x.grad) == "array([2., 4.])"


def test_the_switches_belong_to_a_thread():
    @mx.use_np
    class Probe:
        asked = property(lambda self: mx.is_np_array())
        shapes = staticmethod(lambda: mx.is_np_shape())

    seen = []
    with mx.np_shape(), mx.np_array():
        thread = threading.Thread(target=lambda: seen.append(mx.is_np_array()))
        thread.start()
        thread.join()
        assert mx.nd.ones(2)[0].shape == ()
        assert mx.sym.relu(mx.sym.var("x")).infer_shape_partial(x=(0, -1))[1] == [(0, -1)]
    assert (seen, Probe().asked, Probe.shapes(), mx.is_np_array()) == ([False], True, True, False)


class Scaled(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.body = gluon.nn.Dense(2)
        self.scale = self.params.get("scale", shape=(), init="ones")

    def hybrid_forward(self, F, x, shift, scale):
        return F.npx.softmax(self.body(x + shift) * scale)[:, 0].mean()


@pytest.mark.parametrize("hybrid", [False, True])
def test_gluon_trains_and_exports(numpy_mode, hybrid, tmp_path):
    net, inputs = Scaled(), (np.random.normal(size=(4, 3)), np.array(1))
    net.initialize(mx.init.Normal(1))
    net.hybridize(hybrid)
    assert net.body.weight.shape == (2, -1)
    trainer, losses = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1}), []
    for _ in range(3):
        with autograd.record():
            losses.append(net(*inputs))
        losses[-1].backward()
        trainer.step(1)
    assert losses[0].shape == () and losses[2] < losses[0]
    assert type(net.scale.data()) is type(net.body.weight.grad()) is np.ndarray
    if hybrid:
        net.export(tmp_path / "n")
        graph = json.loads((tmp_path / "n-symbol.json").read_text())
        assert {"_npi_add", "_npi_mean"} <= {node["op"] for node in graph["nodes"]}
        files = tmp_path / "n-symbol.json", ["data0", "data1"], tmp_path / "n-0000.params"
        assert_allclose(float(gluon.SymbolBlock.imports(*files)(*inputs)), float(net(*inputs)))


def test_a_hybridized_block_has_a_graph_for_each_class():
    net = gluon.nn.HybridLambda(lambda F, x: x.sum())
    net.hybridize()
    assert (net(np.ones(3)).shape, net(mx.nd.ones(3)).shape) == ((), (1,))


@pytest.mark.parametrize("workers", [0, 1])
def test_loaders_and_recurrent_layers_give_them(numpy_mode, workers):
    data = gluon.data.ArrayDataset(np.ones((4, 2, 3)), np.arange(4))
    x, y = next(iter(gluon.data.DataLoader(data, 2, num_workers=workers, thread_pool=True)))
    layer = gluon.rnn.LSTM(5, layout="NTC")
    layer.initialize()
    output, states = layer(x, layer.begin_state(2))
    assert {type(each) for each in (x, y, output, *states)} == {np.ndarray}
    assert (y.shape, output.shape) == ((2,), (2, 2, 5))


def test_data_sets_and_images_give_them(numpy_mode, tmp_path):
    (tmp_path / "test_batch.bin").write_bytes(b"\7" + bytes(3072))
    image, label = gluon.data.vision.CIFAR10(tmp_path, train=False)[0]
    assert repr(label) == "array(7, dtype=int32)"
    assert type(image) is type(mx.image.imresize(image, 2, 2)) is np.ndarray


def test_files_and_pickles(tmp_path):
    npx.save(tmp_path / "a", {"row": np.arange(2)})
    assert (tmp_path / "a").read_bytes()[24:28] == (0xF993FACA).to_bytes(4, "little")
    assert repr(npx.load(tmp_path / "a")["row"]) == "array([0., 1.])"
    assert repr(pickle.loads(pickle.dumps(np.array(3, "int8")))) == "array(3, dtype=int8)"


@pytest.mark.parametrize(
    ("op", "attrs", "given", "wanted"),
    [
        ("_linalg_det", {}, [[2.0, 0], [0, 3]], 6),
        ("_npi_unique", {"axis": "None", "return_counts": "False"}, [3, 1, 3], [1, 3]),
        ("_npi_bincount", {"minlength": "3", "has_weights": "False"}, [1, 1], [0, 2, 0]),
        ("Custom", {"op_type": "resize_fallback", "new_shape": "(3,)"}, [1, 2], [1, 2, 1]),
        ("_npi_pad", {"pad_width": "(1, 0)"}, [5], [0, 5]),
        ("_npx_activation", {"act_type": "relu"}, [-1.0, 1], [0, 1]),
    ],
)
def test_nodes_as_mxnet_saves_them(op, attrs, given, wanted):
    nodes = [
        {"op": "null", "name": "x", "inputs": []},
        {"op": op, "name": "y", "attrs": attrs, "inputs": [[0, 0, 0]]},
    ]
    flags = {"mxnet_version": ["int", 10901], "is_np_shape": ["int", 1]}
    graph = mx.sym.load_json(json.dumps({"nodes": nodes, "heads": [[1, 0, 0]], "attrs": flags}))
    block = gluon.SymbolBlock(mx.sym.load_json(graph.tojson()), mx.sym.var("x"))
    assert block(np.array(numpy.array(given))).tolist() == wanted


def test_a_graph_is_saved_with_the_shapes_in_force():
    with mx.np_shape():
        saved = json.loads(mx.sym.var("w", shape=(10, 0)).tojson())
    assert saved["attrs"]["is_np_shape"] == ["int", 1]
    assert saved["nodes"][0]["attrs"]["__shape__"] == "(10, -1)"


def test_a_slice_may_have_no_step():
    assert npx.slice(np.eye(3), begin=(1, 1), end=(2, 3), step=None).tolist() == [[1, 0]]


def test_codes_of_reshape():
    x = np.zeros((2, 1, 6, 5))
    assert npx.reshape(x, (-2, -3, -6, -1, 3, -4)).shape == (2, 2, 3, 5)
    assert npx.reshape(x, (-1, -5), reverse=True).shape == (2, 30)


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "deviation"),
    [
        ("uniform", (1, 4), 2.5, 0.866), ("normal", (1, 2), 1, 2),
        ("gamma", (4, 2), 8, 4), ("beta", (2, 6), 0.25, 0.144),
        ("chisquare", (8,), 8, 4), ("gumbel", (1, 2), 2.154, 2.565),
        ("logistic", (1, 2), 1, 3.628), ("exponential", (2,), 2, 2),
        ("pareto", (9,), 0.125, 0.142), ("rayleigh", (2,), 2.507, 1.310),
        ("weibull", (2,), 0.886, 0.463), ("randint", (2, 6), 3.5, 1.118),
        ("power", (3,), 0.75, 0.194), ("lognormal", (0, 0.5), 1.133, 0.604),
    ],
)  # fmt: skip
def test_distributions(name, parameters, mean, deviation):
    npx.random.seed(0)
    draws = getattr(np.random, name)(*parameters, size=40000).asnumpy()
    assert abs(draws.mean() - mean) < 0.03 * deviation
    assert_allclose(draws.std(), deviation, rtol=0.05)


def test_choices():
    assert np.random.choice(2, p=[0, 1], ctx=mx.cpu(1)).ctx == mx.cpu(1)
    npx.random.seed(0)
    assert sorted(np.random.choice(np.arange(5), 5, replace=False).tolist()) == [0, 1, 2, 3, 4]
    assert_allclose(float(np.random.choice(2, 9000, p=[0.2, 0.8]).mean()), 0.8, atol=0.02)
    assert_allclose(np.random.multinomial(9000, [0.2, 0.8]).tolist(), [1800, 7200], atol=150)
    assert_array_equal(npx.random.bernoulli(np.array([0, 1]), size=(2, 2)).asnumpy(), [[0, 1]] * 2)
    draws = np.random.multivariate_normal([0, 1], [[2, 1], [1, 1]], 40000).asnumpy()
    assert_allclose(numpy.cov(draws.T), [[2, 1], [1, 1]], atol=0.05)


def test_astype_takes_numpys_arguments():
    x = np.array([1.5, 2.5])
    assert x.astype("int32", "C", "unsafe", True, True).tolist() == [1, 2]
    assert x.astype("float64", order="K", casting="safe").dtype == "float64"
    assert x.astype("float32", copy=False) is x.astype("float32", False) is x
    with pytest.raises(TypeError, match="'same_kind' forbids a cast from float32 to int32"):
        x.astype("int32", casting="same_kind")
    with pytest.raises(NotImplementedError, match="row-major"):
        x.astype("int32", order="F")


def test_reshape_view_shares_memory():
    x = np.zeros(4)
    view = x.reshape_view(2, -1)
    view[1, 0] = 5
    assert type(view) is np.ndarray and x.tolist() == [0, 0, 5, 0]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("value", [7.0, [[7]], [[7, 8, 9]], [[1, 2, 3], [4, 5, 6]]])
def test_a_masked_assignment_in_a_block(value, hybrid):
    class Assign(gluon.HybridBlock):
        def hybrid_forward(self, F, x, mask, new):
            if isinstance(value, float):
                return F.np._internal.boolean_mask_assign_scalar(x, mask, value, 1)
            return F.np._internal.boolean_mask_assign_tensor(x, mask, new, 1)

    x, mask = -numpy.arange(8, dtype="float32").reshape(2, 2, 2), numpy.array([[1, 0], [1, 1]]) > 0
    block = Assign()
    block.hybridize(hybrid)
    found = block(np.array(x), np.array(mask), np.array(value))
    x[:, mask] = value
    assert_array_equal(found.asnumpy(), x)


def test_a_masked_assignment_counts_its_values():
    with pytest.raises(ValueError, match="not as many as the mask's true elements"):
        np._internal.boolean_mask_assign_tensor(np.ones(3), np.ones(3) > 0, np.ones(2))
