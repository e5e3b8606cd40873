"""Every reader against the ways in which files are saved, named and mixed up."""

import io
import tarfile
import zipfile

import pytest
from fuzzing.files import clean

import glassnet as mx
from glassnet._formats import lines
from glassnet.tools._options import _parse_sizes


def rows(batches):
    return [[each.asnumpy().tolist() for each in (*b.data, *b.label)] for b in batches]


def read_index(path):
    (records := path.with_name("records")).write_bytes(clean.records()[0])
    return mx.recordio.MXIndexedRecordIO(path, records, "r").idx


def read_mnist(path):
    (labels := path.with_name("labels")).write_bytes(b"\0\0\x08\x01\0\0\0\x02\x07\x09")
    return rows(mx.io.MNISTIter(image=path, label=labels, batch_size=2))


def read_states(path):
    (store := mx.kv.create()).set_optimizer(mx.optimizer.Adam())
    store.load_optimizer_states(path)
    return list(store._updater.states)


TEXT = {
    "symbol": (clean.symbols, lambda path: mx.sym.load(path).tojson()),
    "CSV": (clean.tables, lambda p: rows(mx.io.CSVIter(data_csv=p, data_shape=3, batch_size=1))),
    "LibSVM": (
        clean.libsvm,
        lambda path: rows(mx.io.LibSVMIter(data_libsvm=path, data_shape=4, batch_size=1)),
    ),
    "image list": (clean.image_lists, lambda path: repr(lines.read_image_list(path))),
    "record index": (clean.indices, read_index),
}
READERS = TEXT | {
    "parameters": (clean.parameters, lambda path: repr(mx.nd.load(path))),
    "states": (clean.own_states, read_states),
    "records": (clean.records, lambda path: mx.recordio.MXRecordIO(path, "r").read()),
    "MNIST": (clean.mnist, read_mnist),
}
SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "big-endian UTF-16": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no last line break": lambda text: text.rstrip().encode(),
}


def archive(kind):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w") as opened:
            opened.writestr("model", "text")
    else:
        with tarfile.open(fileobj=file, mode=f"w:{kind}") as opened:
            opened.addfile(tarfile.TarInfo("model"))
    return file.getvalue()


def written(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXT)
def test_a_variation_reads_as_the_clean_file_does(tmp_path, name, saved):
    samples, read = TEXT[name]
    varied = written(tmp_path / "varied", SAVED[saved](samples()[0].decode()))
    assert read(varied) == read(written(tmp_path / "clean", samples()[0]))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_csv_may_have_a_header_and_other_delimiters(tmp_path, delimiter):
    content = "a,b,c\n1,2.5,3\n".replace(",", delimiter).encode()
    assert TEXT["CSV"][1](written(tmp_path / "a.csv", content)) == [[[[1, 2.5, 3]], [0]]]


@pytest.mark.parametrize("name", READERS)
def test_a_path_may_have_spaces_and_any_letters(tmp_path, name):
    samples, read = READERS[name]
    (folder := tmp_path / "my mod\xe8les").mkdir()
    odd = written(folder / "\u6a21\u578b (1)", samples()[0])
    assert read(odd) == read(written(tmp_path / "plain", samples()[0]))


@pytest.mark.parametrize("text", ["1x3x224x224", "(1, 3, 224, 224)", "[1,3,224,224]"])
def test_a_shape_is_typed_in_several_ways(text):
    assert _parse_sizes(text) == (1, 3, 224, 224)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", "Git LFS"),
        (b"\n<!DOCTYPE html>\n<html><title>404</title></html>", "HTML page"),
        ("<html><title>404</title></html>".encode("utf-16"), "HTML page"),
        (b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "XML"),
        *((archive(kind), "archive") for kind in ("zip", "", "gz", "bz2", "xz")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", READERS)
def test_what_a_download_leaves_is_named(tmp_path, name, content, message):
    with pytest.raises(mx.MXNetError, match=f"download.*{message}"):
        READERS[name][1](written(tmp_path / "download", content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_symbol_and_parameters_swapped(tmp_path, encoding):
    written(tmp_path / "m-symbol.json", clean.parameters()[1])
    written(tmp_path / "m-0000.params", clean.symbols()[0].decode().encode(encoding))
    with pytest.raises(mx.MXNetError, match=r"m-symbol\.json.*a parameter file"):
        mx.sym.load(tmp_path / "m-symbol.json")
    with pytest.raises(mx.MXNetError, match=r"m-0000\.params.*symbol file"):
        mx.nd.load(tmp_path / "m-0000.params")
