import gzip
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx

CLEAN = "1.5,-2\n3,0.25\n"


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="dätä file"):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tmp_path / name

    return save


def one_pass(batches):
    found = [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches]
    batches.reset()
    return found


def table(path, shape=(2,), **kwargs):
    batches = mx.io.CSVIter(data_csv=path, data_shape=shape, batch_size=1, **kwargs)
    return [batch.data[0].asnumpy()[0].tolist() for batch in batches]


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")),
        gzip.compress(CLEAN.encode()),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", ",\n", "\n,\n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", "  ", ", ", ",\t")),
        "Größe,Höhe\n".encode("cp1252") + CLEAN.encode(),
        "Report 2024\n\n# a note\nx,y\n" + CLEAN,
        '"x","y"\n"1.5","-2"\n"3","0.25"',
        "sep=;\n1,5;-2\n3;0,25\n",
    ],
    ids=lambda contents: None if isinstance(contents, str) else "bytes",
)
def test_a_csv_reads_however_it_was_saved(contents, saved):
    assert table(saved(contents)) == [[1.5, -2], [3, 0.25]]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("1,2\n\n3\n", "line 3: it has 1 values, but the shape asks for 2"),
        ("1,2\n3,\n", "line 2: column 2: the value is missing"),
        ("NA,NA\n1,2\n", "line 1: column 1: 'NA' is not a number"),
        ("1,2\n#DIV/0!,2\n", "line 2: column 1: '#DIV/0!'"),
        ("1,234;5\n", "line 1: column 1: the comma in '1,234' may mark decimals or thousands"),
        ("1,1e50\n", "line 1: 1e[+]50 does not fit in float32"),
        ("x,y\n", "no rows of numbers"),
        ("<!DOCTYPE html><html>", "an HTML page"),
    ],
)
def test_a_doubtful_csv_is_refused(contents, message, saved):
    with pytest.raises(mx.MXNetError, match=f"dätä file.*{message}"):
        table(saved(contents))


def test_column_numbers_are_data_with_a_warning(saved):
    with pytest.warns(UserWarning, match="line 1.*header=False"):
        assert table(saved("0,1\n0.5,1.5\n")) == [[0, 1], [0.5, 1.5]]


def test_integers_are_exact(saved):
    assert table(saved(f"{2**62 + 1},2.0"), dtype="int64") == [[2**62 + 1, 2]]
    for wrong in "2.5", str(2**31), "nan":
        with pytest.raises(mx.MXNetError, match="does not fit in int32"):
            table(saved(f"1,{wrong}"), dtype="int32")


def test_a_folder_is_read_in_order(saved):
    saved("2", "b.csv")
    assert table(saved("x\n1", "a.csv").parent, (1, 1)) == [[[1]], [[2]]]


def test_the_last_batch_and_parts(saved):
    path = saved("0\n1\n2\n3\n4\n")
    arguments = {"data_csv": path, "data_shape": 1, "label_csv": path, "batch_size": 2}
    rounded = mx.io.CSVIter(**arguments)
    first = [([0, 1], 0), ([2, 3], 0), ([4, 0], 1)]
    assert [one_pass(rounded) for _ in range(3)] == [first, [([1, 2], 0), ([3, 4], 0)], first]
    padded = mx.io.CSVIter(**arguments, round_batch=False)
    assert one_pass(padded) == one_pass(padded) == [([0, 1], 0), ([2, 3], 0), ([4, 3], 1)]
    parts = [one_pass(mx.io.CSVIter(**arguments, num_parts=2, part_index=i)) for i in (0, 1)]
    assert parts == [[([0, 1], 0)], [([2, 3], 0), ([4, 2], 1)]]
    with pytest.raises(mx.MXNetError, match=r"has 5 examples, but .* has 1 labels"):
        mx.io.CSVIter(**{**arguments, "label_csv": saved("1", "short")})


def test_libsvm(saved):
    path = saved("\ufeff+1 qid:3 2:1.5 0:0.5 # a note\r\n\r\n-2\r\n")
    batch = mx.io.LibSVMIter(data_libsvm=path, data_shape=(3,), batch_size=2).next()
    assert batch.data[0].stype == "csr"
    assert_array_equal(batch.data[0], [[0.5, 0, 1.5], [0, 0, 0]])
    assert_array_equal(batch.label[0], [1, -2])
    labels = {"label_libsvm": saved("0 1:4\n0 0:5\n", "labels"), "label_shape": (2,)}
    batches = mx.io.LibSVMIter(data_libsvm=path, data_shape=(3,), batch_size=2, **labels)
    assert one_pass(batches) == [([[0, 4], [5, 0]], 0)]


def test_a_libsvm_label_may_have_a_weight(saved):
    path = saved("1:0.5 0:1 2:3\n0 1:2\n-1:2 qid:3 1:4\n")
    batch = mx.io.LibSVMIter(data_libsvm=path, data_shape=(3,), batch_size=3).next()
    assert_array_equal(batch.data[0], [[1, 0, 3], [0, 2, 0], [0, 4, 0]])
    assert_array_equal(batch.label[0], [1, 0, -1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3:1", "indices count from 0"),
        ("1 0:1 0:2", "given twice"),
        ("1 -1:2", "not of the form index:value"),
        ("a:1", "the label 'a' is not a number"),
        ("0:1:2", "the weight '1:2' is not a number"),
        ("1 0:1e99", "does not fit"),
    ],
)
def test_a_doubtful_libsvm_file_is_refused(line, message, saved):
    with pytest.raises(mx.MXNetError, match=f"dätä file, line 2: .*{message}"):
        mx.io.LibSVMIter(data_libsvm=saved(f"0\n{line}"), data_shape=3, batch_size=1)


def test_mnist(saved):
    pixels = struct.pack(">4I", 0x803, 7, 1, 2) + bytes(np.arange(7, dtype="uint8").repeat(2))
    image = saved(gzip.compress(pixels), "images.gz")
    label = saved(struct.pack(">2I", 0x801, 7) + bytes(range(7)), "labels")
    ordered = mx.io.MNISTIter(image=image, label=label, batch_size=3, shuffle=False)
    assert ordered.provide_data[0].shape == (3, 1, 1, 2)
    assert one_pass(ordered) == [([0, 1, 2], 0), ([3, 4, 5], 0)]
    batch = mx.io.MNISTIter(image=image, label=label, batch_size=7, flat=True).next()
    digits = batch.label[0].asnumpy()
    assert sorted(digits) == list(range(7)) != list(digits)
    assert_array_equal(batch.data[0], np.stack([digits, digits], 1) / 256)
    with pytest.raises(mx.MXNetError, match="holds labels, not images"):
        mx.io.MNISTIter(image=label, label=image)
    with pytest.raises(mx.MXNetError, match="cut short"):
        mx.io.MNISTIter(image=saved(pixels[:-1]), label=label)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("padding", range(6))
def test_lines_keep_their_numbers_across_the_pieces_of_a_long_file(ending, padding, tmp_path):
    rows = [f"#{' ' * padding}", *["1,2"] * 30_000, "3,x", ""]
    (path := tmp_path / "d.csv").write_bytes(ending.join(rows).encode())
    with pytest.raises(mx.MXNetError, match="line 30002: column 2"):
        mx.io.CSVIter(data_csv=path, data_shape=(2,), batch_size=1)
