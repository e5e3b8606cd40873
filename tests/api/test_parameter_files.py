import gzip
import os
import stat
import threading
import tracemalloc
from struct import pack

import numpy as np
import pytest
from every_dtype import BY_CODE
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd
from glassnet._formats import files

V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
VALUES = np.array([[0, 1, 0], [2, 0, 3]], "float32")
FLOATS_ON_A_GPU = pack("<iii", 2, 1, 0)


def shape(*sizes):
    return pack(f"<i{len(sizes)}q", len(sizes), *sizes)


def file_of(*arrays, names=()):
    labels = b"".join(pack("<Q", len(name)) + name for name in names)
    return pack("<QQQ", 0x112, 0, len(arrays)) + b"".join(arrays) + pack("<Q", len(names)) + labels


def dense(header):
    return header + FLOATS_ON_A_GPU + VALUES.tobytes()


def sparse(format, values, *indices):
    values = np.array(values, "float32")
    head = pack("<Ii", V2, format) + shape(*values.shape) + shape(2, 3) + FLOATS_ON_A_GPU
    types = b"".join(pack("<i", 6) + shape(len(each)) for each in indices)
    return head + types + values.tobytes() + np.concatenate(indices).astype("int64").tobytes()


AGES = [
    dense(pack("<III", 2, 2, 3)),
    dense(pack("<I", V1) + shape(2, 3)),
    dense(pack("<Ii", V2, 0) + shape(2, 3)),
    dense(pack("<Ii", V3, 0) + shape(2, 3)),
]
CSR = sparse(2, [1, 2, 3], [0, 1, 3], [1, 0, 2])
ROWS = sparse(1, [[2, 0, 3]], [1])


@pytest.mark.parametrize("array", AGES, ids=range(4))
def test_every_age_loads_on_the_cpu(array):
    (loaded,) = nd.load_frombuffer(file_of(array))
    assert_array_equal(loaded.asnumpy(), VALUES, strict=True)
    assert loaded.context == mx.cpu()


def test_sparse_arrays_load_and_save_in_their_formats(tmp_path):
    nothing = sparse(1, np.zeros((0, 3)), [])
    contents = file_of(CSR, ROWS, nothing, names=[b"a", b"b", b"c"])
    loaded = nd.load_frombuffer(contents)
    assert [array.stype for array in loaded.values()] == ["csr", "row_sparse", "row_sparse"]
    assert_array_equal(list(loaded.values()), [VALUES, VALUES * [[0], [1]], VALUES * 0])
    nd.save(tmp_path / "a", loaded)
    on_the_cpu = contents.replace(
        shape(2, 3) + FLOATS_ON_A_GPU, shape(2, 3) + pack("<iii", 1, 0, 0)
    )
    assert (tmp_path / "a").read_bytes() == on_the_cpu


def test_unused_room_after_the_last_row_is_dropped():
    (loaded,) = nd.load_frombuffer(file_of(sparse(2, [7, 9], [0, 1, 1], [2, 512])))
    assert_array_equal(loaded, [[0, 0, 7], [0, 0, 0]])


def test_a_sparse_array_takes_no_memory_for_the_shape_it_claims():
    (loaded,) = nd.load_frombuffer(file_of(ROWS.replace(shape(2, 3), shape(2**50, 3))))
    assert loaded.shape == (2**50, 3) and loaded.data.shape == (1, 3)


def test_a_sparse_array_saved_while_it_was_computed():
    stale = ROWS.replace(shape(1, 3), shape(0, 3))
    assert stale != ROWS
    assert_array_equal(nd.load_frombuffer(file_of(stale))[0], VALUES * [[0], [1]])


@pytest.mark.parametrize(
    "array",
    [
        sparse(1, [[1, 1, 1]], [2]),
        sparse(1, [[1, 1, 1]], [-1]),
        sparse(2, [1], [0, 1, 1], [3]),
        sparse(2, [1], [0, 2, 1], [0]),
        sparse(2, [1], [0, 1], [0]),
    ],
    ids=range(5),
)
def test_bad_sparse_indices_name_the_array(array):
    with pytest.raises(mx.MXNetError, match="array 'w': not a valid"):
        nd.load_frombuffer(file_of(array, names=[b"w"]))


def test_saved_bytes_are_mxnets(tmp_path):
    nd.save(tmp_path / "a", {"é": nd.array(VALUES, mx.cpu(1))})
    array = pack("<Ii", V2, 0) + shape(2, 3) + pack("<iii", 1, 1, 0) + VALUES.tobytes()
    assert (tmp_path / "a").read_bytes() == file_of(array, names=["é".encode()])


@pytest.mark.parametrize("sizes", [(2, 3), (0, 2), ()])
def test_round_trip(sizes, tmp_path):
    path = tmp_path / "naïve model.params"
    nd.save(path, {f"arg:{dtype}": nd.ones(sizes, dtype=dtype) for dtype in BY_CODE})
    loaded = nd.load(path)
    assert list(loaded) == [f"arg:{dtype}" for dtype in BY_CODE]
    for dtype, array in zip(BY_CODE, loaded.values()):
        assert_array_equal(array.asnumpy(), np.ones(sizes, dtype), strict=True)


def test_arrays_without_names_load_as_a_list(tmp_path):
    view = nd.array(VALUES)[1]
    for data, count in (view, 1), ([view, view], 2), ([], 0), ({}, 0):
        nd.save(str(tmp_path / "a"), data)
        assert [each.asnumpy().tolist() for each in nd.load(tmp_path / "a")] == [[2, 0, 3]] * count


def test_a_file_cut_anywhere_is_refused_by_name(tmp_path):
    whole, path = file_of(AGES[2], CSR, names=[b"a", b"b"]), tmp_path / "cut.params"
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(mx.MXNetError, match=r"cut\.params"):
            nd.load(path)


def test_the_error_says_which_array_is_cut():
    with pytest.raises(mx.MXNetError, match=r"array 2 of 2: float32 data of shape \(2, 3\) needs"):
        nd.load_frombuffer(file_of(*AGES[:2])[:-12])


def test_no_flipped_bit_escapes_as_another_error_or_allocates_much():
    whole, refused = file_of(*AGES[:3], names=[b"a", b"b", b"c"]), 0
    tracemalloc.start()
    try:
        for bit in range(8 * len(whole)):
            damaged = bytearray(whole)
            damaged[bit // 8] ^= 1 << bit % 8
            try:
                nd.load_frombuffer(damaged)
            except mx.MXNetError:
                refused += 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refused > 500 and peak < 2**20


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML page"),
        (gzip.compress(b"weights"), "archive"),
        (b'\xef\xbb\xbf {"nodes": []}', "symbol file"),
        (b"something else entirely", "not an MXNet parameter file"),
    ],
    ids=range(6),
)
def test_other_kinds_of_file_are_recognised(content, message, tmp_path):
    (tmp_path / "model.params").write_bytes(content)
    with pytest.raises(mx.MXNetError, match=rf"model\.params.*{message}"):
        nd.load(tmp_path / "model.params")


def test_system_errors_name_the_file(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"cannot read .*absent: No such file"):
        nd.load(tmp_path / "absent")
    with pytest.raises(mx.MXNetError, match=r"cannot write .*absent.a: (No such file|.*[Pp]ath)"):
        nd.save(tmp_path / "absent" / "a", [])


@pytest.mark.parametrize("data", [{"w": VALUES.tolist()}, {1: None}, [None], "w"], ids=range(4))
def test_only_arrays_are_saved(data, tmp_path):
    with pytest.raises(TypeError, match="saved"):
        nd.save(tmp_path / "a", data)
    assert not os.listdir(tmp_path)


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), files.atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"earlier" and os.listdir(tmp_path) == ["a"]


@pytest.mark.posix
def test_saving_keeps_permissions_and_links(tmp_path):
    plain, saved, link = tmp_path / "plain", tmp_path / "saved", tmp_path / "link"
    plain.touch()
    nd.save(saved, [])
    assert saved.stat().st_mode == plain.stat().st_mode
    saved.chmod(0o600)
    link.symlink_to(saved)
    nd.save(link, nd.ones(1))
    assert link.is_symlink() and stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert len(nd.load(saved)) == 1


@pytest.mark.posix
def test_a_pipe_carries_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=nd.save, args=(pipe, nd.array(VALUES)), daemon=True).start()
    assert_array_equal(nd.load(pipe)[0], VALUES)
