"""The files that are damaged, as they are before that."""

import functools
import gzip
import io
import json
import pickle
import struct
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

import numpy as np

import glassnet as mx

RECORD_MAGIC = bytes.fromhex("0a23d7ce")
RECORDS = [b"a", b"", b"abcd" + RECORD_MAGIC * 2 + b"xy", bytes(range(40))]
PARAMETER_MAGIC = struct.pack("<QQ", 0x112, 0)
WEIGHT_SHAPE = (2,)


def _saved(save, name="file"):
    with tempfile.TemporaryDirectory() as folder:
        save(path := Path(folder, name))
        return path.read_bytes()


@functools.cache
def symbols():
    x = mx.sym.var("data", shape=(2, 3, 6, 6))
    features = mx.sym.Convolution(x, kernel=(3, 3), num_filter=4, pad=(1, 1), name="conv")
    features = mx.sym.BatchNorm(features, name="bn").relu(name="relu")
    features = mx.sym.Pooling(features, kernel=(2, 2), stride=(2, 2), pool_type="max", name="pool")
    left, right = mx.sym.split(features, num_outputs=2, name="split")
    scores = mx.sym.FullyConnected(mx.sym.concat(right, left, name="both"), num_hidden=3, name="fc")
    network = mx.sym.SoftmaxOutput(scores, name="softmax")

    state, rows = mx.sym.var("state", shape=(3,)), mx.sym.var("rows", shape=(4, 3))
    sums, _ = mx.sym.contrib.foreach(lambda row, total: (row + total,) * 2, rows, state, name="f")
    branch = mx.sym.contrib.cond(state.sum() > 0, lambda: state * 2, lambda: -state, name="c")
    steps, _ = mx.sym.contrib.while_loop(
        lambda x: x.sum() < 9, lambda x: (x, [x + 1]), [state], max_iterations=3, name="w"
    )
    old = json.loads(network.tojson().replace('"attrs"', '"param"'))
    del old["param"], old["node_row_ptr"]
    texts = [each.tojson() for each in (network, sums, branch, mx.sym.Group([steps]))]
    return [*(text.encode() for text in texts), json.dumps(old).encode(), texts[0].encode("utf-16")]


@functools.cache
def operators():
    """A symbol's JSON for each sample of each operator, with the types of its inputs."""
    import nn_samples
    import tensor_samples

    documents = []
    for sample in nn_samples.SAMPLES + tensor_samples.SAMPLES:
        network = sample.network()
        for name, array in sample.arrays.items():
            declared = mx.sym.var(name, shape=array.shape, dtype=array.dtype)
            network.variables[name].attrs.update(declared._heads[0].node.attrs)
        documents.append(mx.sym.Symbol(network.heads).tojson().encode())
    return documents


def arrays():
    values = np.arange(6).reshape(2, 3) % 4
    dtypes = "float32", "float16", "int64", "uint8", "bool"
    return {f"arg:{dtype}": values.astype(dtype) for dtype in dtypes}


@functools.cache
def parameters():
    named = {name: mx.nd.array(each, dtype=each.dtype) for name, each in arrays().items()}
    sparse = [named["arg:float32"].tostype(stype) for stype in ("csr", "row_sparse")]
    body = struct.pack("<iii", 1, 0, 0) + np.float32([1, 2]).tobytes()
    starts = struct.pack("<II", 1, 2), struct.pack("<Iiq", 0xF993FAC8, 1, 2)
    older = PARAMETER_MAGIC + struct.pack("<Q", 2) + body.join(starts) + body + bytes(8)
    groups = named, sparse, [mx.nd.ones(())]
    return [older, *(_saved(functools.partial(mx.nd.save, data=each)) for each in groups)]


def updater():
    scheduler = mx.lr_scheduler.FactorScheduler(2, 0.5)
    return mx.optimizer.get_updater(mx.optimizer.Adam(lr_scheduler=scheduler))


@functools.cache
def own_states():
    stepped = updater()
    stepped(0, mx.nd.ones(WEIGHT_SHAPE), mx.nd.ones(WEIGHT_SHAPE))
    mx.random.seed(0)
    return [stepped.get_states(whole) for whole in (False, True)]


@functools.cache
def pickled_states():
    """As MXNet writes them, made with stand-ins for its classes."""
    modules = {}

    def stand_in(module, name, methods=(), /, **attributes):
        klass = type(name, (), {"__module__": module, **dict(methods)})
        modules[module] = types.SimpleNamespace(**{name: klass})
        vars(instance := klass()).update(attributes)
        return instance

    handle = struct.pack("<Iiiqiii", 0xF993FAC9, 0, 1, 2, 1, 0, 0) + np.float32([1, 2]).tobytes()
    reduce = {"__reduce__": lambda self: (type(self), (None,), {"handle": bytearray(handle)})}
    array = stand_in("mxnet.ndarray.ndarray", "NDArray", reduce)
    scheduler = stand_in(
        "mxnet.lr_scheduler", "FactorScheduler",
        base_lr=0.5, warmup_steps=0, step=4, factor=0.5, stop_factor_lr=0, count=0,
    )  # fmt: skip
    adam = stand_in(
        "mxnet.optimizer.optimizer", "Adam",
        beta1=np.float32(0.5), num_update=5, _index_update_count={0: 5}, lr_scheduler=scheduler,
    )  # fmt: skip
    states = {0: (array, type(array)())}
    with mock.patch.dict(sys.modules, modules, mxnet=types.SimpleNamespace()):
        return [pickle.dumps(each, n) for each in (states, (states, adam)) for n in (0, 2, 4)]


def framed(records):
    def save(path):
        writer = mx.recordio.MXRecordIO(path, "w")
        for record in records:
            writer.write(record)
        writer.close()

    return _saved(save)


@functools.cache
def records():
    return [framed(RECORDS)]


@functools.cache
def image_records():
    pixels = np.arange(48, dtype="uint8").reshape(4, 4, 3)
    return [
        framed([mx.recordio.pack_img((0, n, n, 0), pixels, img_fmt=kind) for n in range(2)])
        for kind in (".png", ".bmp", ".jpg")
    ]


def indices():
    return [b"0\t0\n1\t12\n2\t20\n3\t52\n"]


def tables():
    plain = "1,2.5,-3\n4e2,5,6\n7,8,.9\n"
    texts = plain, f"a,b,c\r\n{plain}", "1;2,5;3\n4;5;6,25\n", '"1"\t"2"\t"3"\n\n4\t5\t6\n'
    return [*(text.encode() for text in texts), plain.encode("utf-16")]


def integer_tables():
    return [b"1,2,-3\n4,50,6\n", b"x y z\n1 2 3\n"]


def libsvm():
    text = "1 0:0.5 3:1.25\n-2 # nothing\n\n0.5 qid:7 2:-1e3 1:4\n"
    return [text.encode(), text.encode("utf-16")]


def mnist():
    images = b"\0\0\x08\x03" + struct.pack(">III", 2, 3, 2) + bytes(range(12))
    return [images, gzip.compress(images, mtime=0)]


def image_lists():
    return ["0\t1.0\tcats/a b.jpg\n1\t2\t0.5\tz\xfcrich.png\n".encode()]


@functools.cache
def recordings():
    files = [io.BytesIO(), io.BytesIO()]
    np.savez(files[0], **arrays())
    np.savez_compressed(files[1], **arrays())
    return [file.getvalue() for file in files]


@functools.cache
def safetensors():
    return [_saved(lambda path: mx.nd.save(path, arrays()), "file.safetensors")]
