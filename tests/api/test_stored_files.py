"""The files that each version has written still open. `tests/stored_files.py` writes them."""

import pickle

import numpy as np
import pytest
import stored_files
from numpy.testing import assert_array_equal
from stored_files import ARRAYS, DATA, FILES, OPTIMIZER, WEIGHT

import glassnet as mx

VERSIONS = sorted(path.name for path in FILES.glob("[0-9]*"))
STEP = -0.25 * DATA.mean(axis=0)
AFTER_ONE_STEP = WEIGHT + STEP
AFTER_TWO_STEPS = AFTER_ONE_STEP + 1.5 * STEP  # only with the saved momentum


@pytest.fixture(autouse=True, params=VERSIONS)
def version(request, monkeypatch):
    monkeypatch.chdir(FILES / request.param)


def assert_holds(array, expected):
    assert_array_equal(np.asarray(array), expected, strict=True)


def test_this_version_has_files():
    assert mx.__version__ in VERSIONS


@pytest.mark.parametrize("suffix", ["params", "npz", "safetensors"])
def test_arrays(suffix):
    loaded = mx.nd.load(f"arrays.{suffix}")
    assert loaded.keys() == ARRAYS.keys()
    for name, expected in ARRAYS.items():
        assert_holds(loaded[name], expected)
    for array, expected in zip(mx.nd.load(f"list.{suffix}"), (DATA, WEIGHT), strict=True):
        assert_holds(array, expected)


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_sparse_arrays(stype):
    array = mx.nd.load("sparse.params")[stype]
    assert array.stype == stype
    assert_holds(array.asnumpy(), np.triu(DATA))


@pytest.mark.parametrize("prefix", ["module", "exported"])
def test_checkpoints(prefix):
    assert_holds(mx.load(prefix)(DATA), DATA @ AFTER_ONE_STEP.T)


def test_an_onnx_file():
    pytest.importorskip("onnx")
    assert_holds(mx.load("module.onnx")(DATA), DATA @ AFTER_ONE_STEP.T)


def test_a_symbol_with_a_subgraph():
    assert_holds(mx.load("loop")(x=DATA, s=0 * DATA[0]), DATA.cumsum(axis=0))


def test_a_module_resumes_training():
    module = mx.mod.Module.load("module", 1, load_optimizer_states=True, label_names=None)
    module.bind([("data", DATA.shape)])
    module.init_optimizer(optimizer=OPTIMIZER[0], optimizer_params=OPTIMIZER[1])
    stored_files.step_module(module)
    assert_holds(module.get_params()[0]["fc_weight"], AFTER_TWO_STEPS)


def test_a_trainer_resumes_training():
    block = stored_files.new_block()
    block.load_parameters("block.params")
    trainer = mx.gluon.Trainer(block.collect_params(), *OPTIMIZER)
    trainer.load_states("trainer.states")
    stored_files.step_block(block, trainer)
    assert_holds(block.weight.data(), AFTER_TWO_STEPS)


def test_a_recording(tmp_path):
    np.savez(tmp_path / "other.npz", data=DATA, fc_weight=WEIGHT, fc_output=DATA @ WEIGHT.T + 1)
    (difference,) = mx.debug.compare("recording.npz", tmp_path / "other.npz")
    assert difference[:3] == ("fc_output", "fc", 1)


def test_records():
    records = mx.recordio.MXIndexedRecordIO("records.idx", "records.rec", "r")
    found = [mx.recordio.unpack(records.read_idx(key)) for key in records.keys]
    records.close()
    assert [(h.id, np.asarray(h.label).tolist(), content) for h, content in found] == [
        (3, 1.5, b"content"),
        (7, [1, 2], b"content"),
    ]


@pytest.mark.skipif(np.__version__ < "1.26", reason="it cannot read the pickles of NumPy 2")
def test_pickles():
    with open("objects.pickle", "rb") as file:
        net, weight, context = pickle.load(file)
    assert context == mx.cpu(1)
    assert_holds(net.eval(data=DATA, fc_weight=weight)[0], DATA @ WEIGHT.T)


@pytest.mark.parametrize("prefix", ["imported", "imported-with-loops"])
def test_imported_checkpoint(prefix):
    saved = np.load(f"{prefix}-results.npz")
    for index, result in enumerate(mx.load(prefix)(saved["x"])):
        np.testing.assert_allclose(result, saved[f"arr_{index}"], rtol=1e-4, atol=1e-5)
