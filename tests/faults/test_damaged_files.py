"""A short run of the file fuzzer, and what its long runs have found."""

import json
import pickle
import re
import struct

import numpy as np
import pytest
import scripts
from fuzzing.files import clean

import glassnet as mx
from glassnet._formats import lines


@pytest.mark.posix
def test_damaged_files_load_rightly_or_are_refused_by_name_and_place():
    fuzz = "import runpy; runpy.run_module('fuzzing.files', run_name='__main__')"
    *formats, total = scripts.run(fuzz, "--count", 2000, OMP_NUM_THREADS="1").splitlines()
    assert total.startswith("2,000 files") and " 0 findings" in total
    assert all(re.search(r"[1-9]\d* (loaded|refused)", line) for line in formats)


def test_an_overwritten_first_row_is_not_taken_for_a_heading(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(
        b"1,2,3\n".replace(b"1,2,3", b"a\1\1\1\1") + b"4,5,6\n"
    )
    with pytest.raises(mx.MXNetError, match=r"a\.csv, line 1"):
        mx.io.CSVIter(data_csv=path, data_shape=(3,), batch_size=1)


def test_a_part_of_a_record_has_one_of_four_places(tmp_path):
    first, unknown = (clean.RECORD_MAGIC + struct.pack("<I", place << 29) for place in (1, 4))
    (path := tmp_path / "a.rec").write_bytes(first + unknown)
    with pytest.raises(mx.MXNetError, match="at byte 8: no record starts"):
        mx.recordio.MXRecordIO(path, "r").read()


@pytest.mark.parametrize("second", [1, 2])
def test_two_arrays_may_only_share_a_name_if_they_are_equal(tmp_path, second):
    mx.nd.save(path := tmp_path / "a", {"w1": mx.nd.ones(2), "w2": mx.nd.ones(2) * second})
    content = path.read_bytes().replace(b"w2", b"w1")
    if second == 1:
        assert mx.nd.load_frombuffer(content)["w1"].asnumpy().tolist() == [1, 1]
    else:
        with pytest.raises(mx.MXNetError, match="two different arrays are called 'w1'"):
            mx.nd.load_frombuffer(content)


def test_an_image_cannot_claim_more_pixels_than_its_bytes_could_hold():
    record = mx.recordio.pack_img((0, 0, 0, 0), np.zeros((4, 4, 3)), img_fmt=".bmp")
    content = bytearray(mx.recordio.unpack(record)[1])
    struct.pack_into("<i", content, 22, 2**24)
    with pytest.raises(mx.MXNetError, match="cannot hold 4 by 16,777,216 pixels"):
        mx.image.imdecode(bytes(content))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"stop_factor_lr", b"stop_factor_lq", "stop_factor_lr"),
        (b"I4\n", b"I0\n", "a step must be at least 1"),
        (b"F0.5\n", b"V0.5\n", "its base_lr is a str"),
        (b"I5\n", b"I-5\n", "a count of updates is negative"),
        (b"mxnet.lr_scheduler", b"os", r"before byte \d+.*not allowed"),
    ],
)
def test_a_pickled_optimizer_that_could_not_step_is_refused(old, new, message):
    content = clean.pickled_states()[3]
    assert old in content
    with pytest.raises(mx.MXNetError, match=message):
        clean.updater().set_states(content.replace(old, new, 1))


def test_a_scheduler_from_before_warm_ups_runs():
    updater = clean.updater()
    updater.set_states(clean.pickled_states()[3].replace(b"warmup_steps", b"other"))
    assert updater.optimizer.learning_rate == 0.25


def test_a_scheduler_catches_up_with_any_count_at_once():
    scheduler = mx.lr_scheduler.FactorScheduler(4, 0.5, stop_factor_lr=0.1, base_lr=1)
    assert (pickle.loads(pickle.dumps(scheduler))(9), scheduler(2**60 + 1)) == (0.25, 0.1)
    assert scheduler.count == 2**60


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "message"),
    [
        (
            "RNN",
            [(2, 1, 1), (), ()],
            {"mode": "gru", "state_size": 1, "num_layers": 2**40},
            "limit",
        ),
        ("LRN", [(1, 2, 2, 2)], {"nsize": 2**31 - 1}, "nsize is 2,147,483,647, but the limit"),
        ("im2col", [(1, 1, 2)], {"kernel": (2**30,), "pad": (2**30,)}, "limit"),
        ("scatter_nd", [(2,), (2, 2)], {"shape": (2**62, 2**62)}, "does not fit in 64 bits"),
    ],
)
def test_an_attribute_cannot_ask_for_endless_work(op, shapes, attrs, message):
    nodes = [
        {"op": "null", "name": f"x{i}", "inputs": [], "attrs": {"__shape__": str(shape)}}
        for i, shape in enumerate(shapes)
    ]
    inputs = [[i, 0] for i in range(len(nodes))]
    nodes.append(
        {"op": op, "name": "n", "inputs": inputs, "attrs": {k: str(attrs[k]) for k in attrs}}
    )
    symbol = mx.sym.load_json(json.dumps({"nodes": nodes, "heads": [[len(inputs), 0]]}))
    with pytest.raises(mx.MXNetError, match=message):
        symbol.infer_shape()


def test_inferring_a_triangles_shape_takes_no_memory():
    packed = mx.sym.linalg.extracttrian(mx.sym.var("x", shape=(2**20, 2**20)))
    assert packed.infer_shape()[1] == [(2**19 * (2**20 + 1),)]
    assert mx.sym.linalg.maketrian(packed, offset=2**20).infer_shape()[1] == [(2**21, 2**21)]


@pytest.mark.parametrize(
    "content",
    [
        b'"0"\t"1.5"\t"z\xc3\xbcrich, 1.png"\n',
        b"0;1.5;z\xc3\xbcrich, 1.png\r\n",
        b'key,label,path\n0,1.5,"z\xc3\xbcrich, 1.png"\n',
        "0\t1.5\tz\xfcrich, 1.png".encode("cp1252"),
        "\n0\t1.5\tz\xfcrich, 1.png\n\n".encode("utf-16"),
    ],
)
def test_an_image_list_is_read_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "a.lst").write_bytes(content)
    ((key, (labels, name)),) = lines.read_image_list(path).items()
    assert (key, labels.tolist(), name) == (0, [1.5], "z\xfcrich, 1.png")


def test_a_damaged_directory_cannot_hide_an_npz_files_later_arrays():
    content = bytearray(clean.recordings()[0])
    struct.pack_into("<H", content, content.index(b"PK\1\2") + 32, 1000)  # a comment's length
    with pytest.raises(mx.MXNetError, match="damaged after 1 of 5"):
        mx.nd.load_frombuffer(content)


def test_an_npz_file_with_a_zeroed_end_is_not_an_empty_one():
    with pytest.raises(mx.MXNetError, match="damaged after 0 of 1"):
        mx.nd.load_frombuffer(clean.recordings()[0][:-18] + bytes(18))
