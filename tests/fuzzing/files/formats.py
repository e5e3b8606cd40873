"""Each format's reader, which asserts that what loads is what the file says.

What a file says is found by the plainest code that works for files that load. It shares nothing
with the parsers.
"""

import contextlib
import gzip
import json
import math
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet._formats import lines
from glassnet._support.text import decode
from glassnet.graph.operators import registry

from . import clean, damage

MOST_ELEMENTS_RUN = 10_000
SHARE_RUN = 0.1
"""Of the symbols that load. Compiling takes far longer than all the rest."""


class Format(NamedTuple):
    samples: Callable
    damage: Callable
    read: Callable
    """Takes the path, the bytes and the random generator."""
    place: str
    """What an error must say besides the file's name."""


def by(ways):
    return lambda content, draw: damage.damaged(content, ways, draw)


def unpacked(content):
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def lines_of(content):
    text = decode(unpacked(content)).rstrip("\x1a").replace("\xa0", " ")
    lines = re.split("[\r\n]", text.replace("\ufeff", ""))
    return [line for line in lines if line.strip() and not line.lstrip().startswith("#")]


def read_symbol(path, content, draw):
    symbol = mx.sym.load(path)
    text = symbol.tojson()
    symbol.save(again := path.with_name("again"))
    assert mx.sym.load(again).tojson() == text
    try:
        said = json.loads(content, strict=False)
    except ValueError:  # it has bytes that are not UTF-8, or something after its end
        pass
    else:
        written = json.loads(text)
        heads = [
            [(each["nodes"][head[0]]["op"], head[1]) for head in each["heads"]]
            for each in (said, written)
        ]
        assert heads[0] == heads[1]
    use(symbol, run=draw.random() < SHARE_RUN)


def use(symbol, run):
    """A node that makes no sense may load, so that the graph above it can be cut out."""
    try:
        internals = symbol.get_internals()
        internals.list_outputs(), symbol.attr_dict(), symbol.infer_type_partial()
        shapes = internals.infer_shape_partial()[1] or []
        if run and sum(math.prod(shape or ()) for shape in shapes) < MOST_ELEMENTS_RUN:
            executor = symbol.simple_bind(mx.cpu())
            for output in executor.forward(is_train=True):
                output.asnumpy()
            executor.backward()
    except mx.MXNetError:
        pass


def change_an_attribute(content, draw):
    document = json.loads(content)
    node = document["nodes"][-1]
    attrs = node.setdefault("attrs", {})
    if names := list(registry.find(node["op"]).signature.attributes):
        name = draw.choice(draw.choice([names, list(attrs) or names]))
    else:
        attrs, name = document["nodes"][0]["attrs"], draw.choice(["__shape__", "__dtype__"])
    attrs[name] = damage.changed_attribute(attrs.get(name, "1"), draw)
    return json.dumps(document).encode()


def read_parameters(path, content, draw):
    loaded = mx.nd.load(path)
    position = 0
    for array in loaded.values() if isinstance(loaded, dict) else loaded:
        if array.stype != "default":
            array.check_format()
        elif array.size:  # the elements follow the device and the dtype
            elements = array.asnumpy().tobytes()
            position = content.index(elements, position + 12) + len(elements)
    if isinstance(loaded, dict):
        assert len(loaded) == struct.unpack_from("<Q", content, 16)[0]
        assert all(name.encode(errors="surrogateescape") in content for name in loaded)


def read_npz(path, content, draw):
    loaded = mx.nd.load(path)
    assert loaded.keys() == clean.arrays().keys()  # the checksums let no damage through
    for name, values in clean.arrays().items():
        assert_array_equal(loaded[name].asnumpy(), values, strict=True)


def read_safetensors(path, content, draw):
    loaded, start = mx.nd.load(path), 8 + int.from_bytes(content[:8], "little")
    for name, entry in json.loads(content[8:start]).items():
        values = loaded[name].asnumpy()
        stored = np.frombuffer(content[start:][slice(*entry["data_offsets"])], "uint8")
        if entry["dtype"][0] != "U" and entry["dtype"] != "I16":  # those are widened
            assert values.tobytes() == (stored != 0 if values.dtype == bool else stored).tobytes()
        assert list(values.shape) == entry["shape"]


def take_a_step(path):
    updater = clean.updater()
    before = updater.get_states(True)
    try:
        updater._load(path)
    except mx.MXNetError:
        assert updater.get_states(True) == before
        raise
    try:
        updater(0, mx.nd.ones(clean.WEIGHT_SHAPE), mx.nd.ones(clean.WEIGHT_SHAPE))
    except mx.MXNetError as error:
        assert "the loaded state" in str(error)


def read_own_states(path, content, draw):
    take_a_step(path)
    assert content in clean.own_states()  # the checksum lets no damage through


def read_pickled_states(path, content, draw):
    take_a_step(path)


def read_records(path, content, draw):
    records = list(iter(mx.recordio.MXRecordIO(path, "r").read, None))
    parts, position = [], 0
    while position < len(content):
        magic, word = struct.unpack_from("<4sI", content, position)
        assert magic == clean.RECORD_MAGIC and word >> 29 < 4
        part = content[position + 8 :][: word % 2**29]
        parts.append(parts.pop() + magic + part if word >> 29 > 1 else part)
        position += 8 + len(part) + -len(part) % 4
    assert records == parts


def read_index(path, content, draw):
    records = path.with_suffix(".rec")
    records.write_bytes(clean.records()[0])
    reader = mx.recordio.MXIndexedRecordIO(path, records, "r")
    at = dict(zip([0, 12, 20, 52], clean.RECORDS))
    said = dict(map(int, line.split()) for line in lines_of(content))
    assert {key: reader.read_idx(key) for key in reader.keys} == {k: at[said[k]] for k in said}


def read_image_records(path, content, draw):
    options = {"data_shape": (3, 4, 4), "batch_size": 1, "preprocess_threads": 1}
    for batch in mx.io.ImageRecordIter(path_imgrec=path, **options):
        assert batch.label[0].asnumpy().tobytes() in content
        assert batch.data[0].shape == (1, 3, 4, 4)


def read_table(path, content, draw, dtype="float32"):
    loaded = mx.io.CSVIter(data_csv=path, data_shape=(3,), batch_size=1, dtype=dtype)
    rows = [batch.data[0].asnumpy()[0] for batch in loaded]
    lines = [line for line in lines_of(content) if line.strip(';\t|, "')][-len(rows) :]
    for row, line in zip(rows, lines, strict=True):
        readings = []
        for comma in " .":  # it separates fields, or marks decimals
            with contextlib.suppress(ValueError):
                fields = re.findall(r"""[^\s;|"']+""", line.replace(",", comma))
                readings.append(np.array(list(map(float, fields))).astype(dtype))
        assert any(np.array_equal(row, each, equal_nan=True) for each in readings)


def read_libsvm(path, content, draw):
    loaded = mx.io.LibSVMIter(data_libsvm=path, data_shape=(4,), batch_size=1)
    for batch, line in zip(loaded, lines_of(content), strict=True):
        label, *pairs = line.partition("#")[0].split()
        row = np.zeros(4, "float32")
        for index, value in (pair.split(":") for pair in pairs if pair.split(":")[0] != "qid"):
            row[int(index)] = float(value)
        assert_array_equal(batch.data[0].asnumpy()[0], row)
        assert_array_equal(batch.label[0].asnumpy(), np.float32(float(label)))


def read_mnist(path, content, draw):
    labels = path.with_suffix(".labels")
    labels.write_bytes(b"\0\0\x08\x01\0\0\0\x02\x07\x09")
    (batch,) = mx.io.MNISTIter(image=path, label=labels, batch_size=2, shuffle=False)
    assert (batch.data[0].asnumpy() * 256).astype("uint8").tobytes() == unpacked(content)[16:]


def read_image_list(path, content, draw):
    entries = lines.read_image_list(path).items()
    typed = [line.strip() for line in lines_of(content) if re.search(r"\d", line)]
    for (key, (labels, name)), line in zip(entries, typed, strict=True):
        fields = line.split("\t" if "\t" in line else ";" if ";" in line else ",")
        if line.startswith('"'):  # quotes are the csv module's business
            continue
        assert (key, name) == (int(fields[0]), fields[-1])
        assert_array_equal(labels, list(map(float, fields[1:-1])))


def read_recording(path, content, draw):
    assert not mx.debug.compare(path, path)


WHOLE_FILE = r"it is |no rows|no examples|no records|cannot unpack"
LINE = rf"line \d|{WHOLE_FILE}"
IN_JSON = r"line \d|byte \d|node \d|head|nodes|attrs|mxnet_version|JSON|it is "

FORMATS = {
    "symbol": Format(clean.symbols, by(damage.JSON), read_symbol, IN_JSON),
    "attribute": Format(clean.operators, change_an_attribute, read_symbol, r"node \d|head \d"),
    "parameters": Format(clean.parameters, by(damage.BINARY), read_parameters, "header|array|name"),
    "npz": Format(clean.recordings, by(damage.BINARY), read_npz, "array|npz|header"),
    "safetensors": Format(
        clean.safetensors,
        by(damage.BINARY + damage.TEXT),
        read_safetensors,
        "array|header|deserializing",
    ),
    "states": Format(clean.own_states, by(damage.BINARY), read_own_states, "it is |it has "),
    "pickled states": Format(
        clean.pickled_states, by(damage.BINARY), read_pickled_states, r"byte \d|it is "
    ),
    "records": Format(clean.records, by(damage.BINARY), read_records, r"byte \d|it is "),
    "record index": Format(clean.indices, by(damage.TEXT), read_index, rf"byte \d|{LINE}"),
    "image records": Format(
        clean.image_records, by(damage.BINARY), read_image_records, rf"byte \d|{WHOLE_FILE}"
    ),
    "CSV": Format(clean.tables, by(damage.TEXT), read_table, LINE),
    "integer CSV": Format(
        clean.integer_tables, by(damage.TEXT), lambda *given: read_table(*given, "int32"), LINE
    ),
    "LibSVM": Format(clean.libsvm, by(damage.TEXT), read_libsvm, LINE),
    "MNIST": Format(clean.mnist, by(damage.BINARY), read_mnist, rf"shape|holds|{WHOLE_FILE}"),
    "image list": Format(clean.image_lists, by(damage.TEXT), read_image_list, LINE),
    "recording": Format(
        clean.recordings, by(damage.BINARY), read_recording, "npz|array|holds|no tensor"
    ),
}
