"""`nd.load` and `nd.save` of .npz and safetensors files."""

import io
import json
import os
import struct
import sys
import zipfile

import numpy as np
import pytest
from every_dtype import BY_CODE
from numpy.testing import assert_array_equal
from safetensors import numpy as safetensors

import glassnet as mx
from glassnet import nd
from glassnet.graph.dtypes import holder

KEPT = [dtype for dtype in BY_CODE if holder(dtype) == dtype]
ARRAYS = {
    **{dtype.name: np.arange(6).reshape(2, 3).astype(dtype) for dtype in KEPT},
    "arg:scalar": np.array(2.5, "float32"),
    "file": np.zeros((0, 3), "float32"),
    "layer/größe.npy": np.array([True]),
}
READERS = {".npz": lambda path: dict(np.load(path)), ".safetensors": safetensors.load_file}
formats = pytest.mark.parametrize("suffix", READERS)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(np.asarray(found[name]), values, strict=True)


def safetensors_bytes(dtype, shape, data, header_bytes=0, indent=""):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}
    header = (indent + json.dumps({"w": entry})).ljust(header_bytes).encode()
    return struct.pack("<Q", len(header)) + header + data


def npz_bytes(save=np.savez, **arrays):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


@formats
def test_arrays_come_back_here_and_in_the_formats_own_library(suffix, tmp_path):
    path = tmp_path / f"a{suffix.upper()}"
    nd.save(path, {name: nd.array(each, dtype=each.dtype) for name, each in ARRAYS.items()})
    assert_same(READERS[suffix](path), ARRAYS)
    assert_same(nd.load(path.rename(tmp_path / "renamed.params")), ARRAYS)


@formats
def test_a_list_stays_a_list_and_a_dict_a_dict(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    nd.save(path, [nd.full(1, number) for number in range(12)])
    assert [each.asscalar() for each in nd.load(path)] == list(range(12))
    for data in ({"arr_0": nd.ones(1)}, {}, []):
        nd.save(path, data)
        assert type(nd.load(path)) is type(data) and len(nd.load(path)) == len(data)


@formats
def test_mxnets_format_loads_under_any_name(suffix, tmp_path):
    nd.save(tmp_path / "a.params", ARRAYS)
    assert_same(nd.load((tmp_path / "a.params").rename(tmp_path / f"a{suffix}")), ARRAYS)


def test_a_header_whose_length_is_mxnets_magic_number():
    loaded = nd.load_frombuffer(safetensors_bytes("U8", [2], b"\1\2", header_bytes=0x112))
    assert loaded["w"].asnumpy().tolist() == [1, 2]


@pytest.mark.parametrize("indent", [" ", "\r\n\t  "])
@pytest.mark.parametrize("header_bytes", [0, 0x112])
def test_a_header_may_start_with_white_space(indent, header_bytes):
    loaded = nd.load_frombuffer(safetensors_bytes("U8", [2], b"\1\2", header_bytes, indent))
    assert loaded["w"].asnumpy().tolist() == [1, 2]


def test_other_layouts_and_narrow_types_are_converted_exactly():
    values = np.arange(6).reshape(2, 3)
    given = {"fortran": np.asfortranarray(values), "big": values.astype(">f4")}
    given |= {"short": -values.astype("i2"), "unsigned": np.array([2**32 - 1], "u4")}
    expected = {"fortran": values, "big": values.astype("f4")}
    expected |= {"short": -values.astype("i4"), "unsigned": np.array([2**32 - 1], "i8")}
    assert_same(nd.load_frombuffer(npz_bytes(np.savez_compressed, **given)), expected)


@pytest.mark.parametrize("suffix", [".params", *READERS])
def test_dtypes_that_mxnet_lacks_keep_their_values(suffix, tmp_path):
    arrays = {dtype.name: nd.array([0, 3, 200], dtype=dtype) for dtype in BY_CODE[8:]}
    nd.save(path := str(tmp_path / f"a{suffix}"), arrays)
    for name, array in nd.load(path).items():
        assert array.dtype == (np.dtype(name) if suffix == ".params" else holder(np.dtype(name)))
        assert array.asnumpy().tolist() == [0, 3, 200]


def test_bfloat16_is_widened():
    data = struct.pack("<4H", 0x3F80, 0xC049, 0x7F80, 0x0001)
    expected = np.array([[1, -3.140625], [np.inf, 2.0**-133]], "float32")
    assert_same(nd.load_frombuffer(safetensors_bytes("BF16", [2, 2], data)), {"w": expected})


def test_booleans_become_zeros_and_ones():
    loaded = nd.load_frombuffer(safetensors_bytes("BOOL", [2], b"\0\7"))["w"]
    assert loaded.asnumpy().view("uint8").tolist() == [0, 1]


BAD_FILES = {
    "allow_pickle": npz_bytes(w=np.array([{}])),
    "'w'.*complex64": npz_bytes(w=np.ones(1, "complex64")),
    "npz file is cut short": npz_bytes(w=np.ones(99))[:300],
    "CRC": npz_bytes(w=np.ones(9999)).replace(b"\xf0\x3f", b"\xf0\x40", 1),
    "'w'.*F8_E4M3": safetensors_bytes("F8_E4M3", [1], b"\0"),
    "safetensors file is cut short": safetensors_bytes("F32", [9], bytes(36))[:-1],
    "damaged": safetensors_bytes("F32", [2**40], bytes(4)),
    "'w'.*(axes|impossible)": safetensors_bytes("U8", [1] * 40, b"\0"),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_explained(message, tmp_path):
    (tmp_path / "bad").write_bytes(BAD_FILES[message])
    with pytest.raises(mx.MXNetError, match=f"cannot load .*bad: .*{message}"):
        nd.load(tmp_path / "bad")


@formats
def test_any_damage_gives_arrays_or_an_error(suffix, tmp_path):
    nd.save(tmp_path / f"a{suffix}", {"w": np.ones((2, 3), "float32")})
    whole, rng, refused = (tmp_path / f"a{suffix}").read_bytes(), np.random.default_rng(0), 0
    for position in range(len(whole)):
        changed = whole[:position] + rng.bytes(1) + whole[position + 1 :]
        for content in (whole[:position], changed):
            try:
                nd.load_frombuffer(content)
            except mx.MXNetError:
                refused += 1
    assert refused > len(whole)


def test_another_zip_archive_is_called_one():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model-0000.params", b"")
    with pytest.raises(mx.MXNetError, match="archive"):
        nd.load_frombuffer(file.getvalue())


@pytest.mark.parametrize(
    ("suffix", "data", "message"),
    [
        (".npz", lambda: {"a": nd.ones(1), "b\0c": nd.ones(1)}, "cannot hold the name"),
        (".safetensors", lambda: {"__metadata__": nd.ones(1)}, "cannot hold the name"),
        (".safetensors", lambda: {"\udc80": nd.ones(1)}, "cannot hold the name"),
    ],
)
def test_a_refused_save_leaves_the_earlier_file(suffix, data, message, tmp_path):
    nd.save(path := tmp_path / f"a{suffix}", ARRAYS)
    with pytest.raises(mx.MXNetError, match=message):
        nd.save(path, data())
    assert os.listdir(tmp_path) == [path.name]
    assert_same(nd.load(path), ARRAYS)


def test_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(mx.MXNetError, match=r"glassnet\[safetensors\]"):
        nd.save(tmp_path / "a.safetensors", ARRAYS)
    assert not os.listdir(tmp_path)


def test_a_sparse_array_keeps_mxnets_format_under_any_name(tmp_path):
    with pytest.warns(UserWarning, match="csr array, which only MXNet's format holds"):
        nd.save(tmp_path / "x.npz", [nd.ones((1, 1)).tostype("csr")])
    assert nd.load(tmp_path / "x.npz")[0].stype == "csr"
