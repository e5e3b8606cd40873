"""Writes a small file in each format that glassnet stores: `python tests/stored_files.py`.

They go to `tests/api/files/<version>/`, where `test_stored_files.py` opens them. A file that is
there already is never replaced, as it stands for those that users have saved.
"""

import os
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np

import glassnet as mx

FILES = Path(__file__).parents[1] / "api" / "files"
DATA = np.array([[1, 2], [3, -4]], "float32")
WEIGHT = np.array([[0.5, -1], [2, 0.25]], "float32")
DTYPES = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")
ARRAYS = {dtype: np.arange(6).reshape(2, 3).astype(dtype) for dtype in DTYPES}
ARRAYS |= {"scalar": np.array(2.5, "float32"), "größe": np.zeros((0, 2), "float32")}
OPTIMIZER = "sgd", {"learning_rate": 0.25, "momentum": 0.5}


def step_module(module):
    module.forward(mx.io.DataBatch([DATA]), is_train=True)
    module.backward([np.ones((2, 2), "float32")])
    module.update()


def new_block():
    return mx.gluon.nn.Dense(2, use_bias=False, in_units=2, prefix="fc_")


def step_block(block, trainer):
    with mx.autograd.record():
        output = block(DATA)
    output.backward()
    trainer.step(2)


def write_arrays():
    for suffix in ("params", "npz", "safetensors"):
        mx.nd.save(f"arrays.{suffix}", ARRAYS)
        mx.nd.save(f"list.{suffix}", [DATA, WEIGHT])
    sparse = {stype: mx.nd.array(np.triu(DATA)).tostype(stype) for stype in ("csr", "row_sparse")}
    mx.nd.save("sparse.params", sparse)


def write_module():
    """After one step from WEIGHT."""
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, no_bias=True, name="fc")
    module = mx.mod.Module(net, label_names=None)
    module.bind([("data", DATA.shape)])
    module.set_params({"fc_weight": WEIGHT}, {})
    with mx.debug.record(module, "recording.npz"):
        module.forward(mx.io.DataBatch([DATA]), is_train=False)
    module.init_optimizer(optimizer=OPTIMIZER[0], optimizer_params=OPTIMIZER[1])
    step_module(module)
    module.save_checkpoint("module", 1, save_optimizer_states=True)
    mx.onnx.export_model(net, module.get_params()[0], [DATA.shape], onnx_file_path="module.onnx")
    Path("objects.pickle").write_bytes(pickle.dumps((net, mx.nd.array(WEIGHT), mx.cpu(1)), 4))


def write_block():
    """After one step from WEIGHT."""
    block = new_block()
    block.collect_params().load_dict({"fc_weight": WEIGHT})
    block.hybridize()
    trainer = mx.gluon.Trainer(block.collect_params(), *OPTIMIZER)
    step_block(block, trainer)
    block.save_parameters("block.params")
    block.export("exported")
    trainer.save_states("trainer.states")


def write_loop():
    """A symbol with a subgraph."""
    sums, _ = mx.sym.contrib.foreach(lambda x, s: (x + s, x + s), mx.sym.var("x"), mx.sym.var("s"))
    sums.save("loop-symbol.json")


def write_imported():
    """A checkpoint with every operator that only the ONNX importer makes, and its outputs."""
    import importing

    path = importing.save_medley("imported.onnx")
    mx.model.save_checkpoint("imported-with-loops", 0, *mx.onnx.import_model(path))
    x = importing.medley_input()
    np.savez("imported-with-loops-results.npz", *importing.on_onnx_runtime(path, {"x": x}), x=x)
    os.remove(path)


def write_records():
    records = mx.recordio.MXIndexedRecordIO("records.idx", "records.rec", "w")
    for key, label in ((3, 1.5), (7, [1, 2])):
        header = mx.recordio.IRHeader(0, label, key, 0)
        records.write_idx(key, mx.recordio.pack(header, b"content"))
    records.close()


def main():
    target = FILES.resolve() / mx.__version__
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for write in (
            write_arrays,
            write_module,
            write_block,
            write_loop,
            write_imported,
            write_records,
        ):
            write()
        for name in set(os.listdir()) - set(os.listdir(target)):
            shutil.copy(name, target)


if __name__ == "__main__":
    main()
