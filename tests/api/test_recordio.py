import multiprocessing
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassnet as mx
from glassnet.recordio import MXIndexedRecordIO, MXRecordIO

MAGIC = bytes.fromhex("0a23d7ce")


def written(folder, records):
    paths = folder / "zürich 1.idx", folder / "zürich 1.rec"
    writer = MXIndexedRecordIO(*paths, "w")
    for key, record in enumerate(records):
        writer.write_idx(key, record)
    writer.close()
    return paths


def test_a_record_is_cut_where_it_holds_the_magic_number(tmp_path):
    index, records = written(tmp_path, [b"a", b"abcd" + MAGIC + MAGIC + b"x"])
    parts = [(1, b"a\0\0\0"), (1 << 29 | 4, b"abcd"), (2 << 29, b""), (3 << 29 | 1, b"x\0\0\0")]
    assert records.read_bytes() == b"".join(MAGIC + struct.pack("<I", n) + s for n, s in parts)
    assert index.read_text() == "0\t0\n1\t12\n"


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([MAGIC, b"\0", b"abcd"])).map(b"".join), max_size=4))
def test_records_come_back(tmp_path_factory, records):
    reader = MXIndexedRecordIO(*written(tmp_path_factory.mktemp("records"), records), "r")
    assert list(iter(reader.read, None)) == records
    assert [reader.read_idx(key) for key in reversed(reader.keys)] == records[::-1]


def test_copies_and_threads_read_undisturbed(tmp_path):
    records = [bytes([n]) * 100 * n for n in range(50)]
    reader = MXIndexedRecordIO(*written(tmp_path, records), "r")
    reader.seek(3)
    copy = pickle.loads(pickle.dumps(reader))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reader.read_idx, reader.keys * 4)) == records * 4
    assert copy.read() == records[3]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.posix
def test_a_forked_process_has_its_own_position(tmp_path):
    records = [bytes([n]) * 10_000 for n in range(6)]
    reader = MXIndexedRecordIO(*written(tmp_path, records), "r")
    assert reader.read() == records[0]

    def read_the_rest():
        assert list(iter(reader.read, None)) == records[1:]

    child = multiprocessing.get_context("fork").Process(target=read_the_rest)
    child.start()
    child.join()
    assert child.exitcode == 0
    read_the_rest()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda good: good[:-6], "at byte 16: .*cut short"),
        (lambda good: good[:20], "at byte 16: .*cut short"),
        (lambda good: good[:20] + b"\xff\xff\xff\x1f", "at byte 16: .*536,870,911 bytes"),
        (lambda good: good[:16] + b"\0" + good[17:], "at byte 16: no record starts"),
        (lambda good: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_damage_is_reported_with_its_place(tmp_path, damage, message):
    _, path = written(tmp_path, [b"12345678"] * 2)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(mx.MXNetError, match=f"1.rec.*{message}"):
        list(iter(MXRecordIO(path, "r").read, None))


def test_an_index_is_read_however_it_was_saved(tmp_path):
    index, path = written(tmp_path, [b"a", b"b"])
    index.write_bytes("0\t0\r\n\r\n1\t12\r\n".encode("utf-16"))
    assert MXIndexedRecordIO(index, path, "r").read_idx(1) == b"b"
    index.write_text("0\t0\n1\t-4\n")
    with pytest.raises(mx.MXNetError, match=r"1\.idx, line 2"):
        MXIndexedRecordIO(index, path, "r")


def test_headers():
    assert mx.recordio.unpack(mx.recordio.pack((9, 1.5, 2, 3), b"x")) == ((0, 1.5, 2, 3), b"x")
    header, rest = mx.recordio.unpack(record := mx.recordio.pack((0, [4, 5], 2, 3), b"x"))
    assert (header.flag, header.label.tolist(), rest) == (2, [4, 5], b"x")
    with pytest.raises(mx.MXNetError, match="cannot hold its header"):
        mx.recordio.unpack(record[:28])


def test_packed_images_are_blue_green_red():
    pixels = np.arange(24, dtype="uint8").reshape(2, 4, 3)
    record = mx.recordio.pack_img((0, 1, 2, 3), pixels, img_fmt=".png")
    np.testing.assert_array_equal(mx.recordio.unpack_img(record)[1], pixels)
    decoded = mx.image.imdecode(mx.recordio.unpack(record)[1])
    np.testing.assert_array_equal(decoded, pixels[..., ::-1])
    assert mx.recordio.unpack_img(record, 0)[1].shape == (2, 4)
