"""A kill or a full disk during any save leaves the earlier file whole."""

import itertools
import json
import signal

import pytest
import scripts
from faults.saves import SAVES, block, network

import glassnet as mx
from glassnet.gluon.contrib.estimator import CheckpointHandler, Estimator

# The limit on a file's size stands in for the disk's. A write that passes it fails or, if the
# signal is left to act, ends the process there and then, as a kill would.
SCRIPT = """
import json, os, resource, signal, sys
from pathlib import Path
import glassnet as mx
from faults.saves import SAVES, module

def contents(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if not p.name.startswith(".")}

def interrupted(save, folder, room, action):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGXFSZ, action)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        save(folder, 3)
    except mx.MXNetError as error:
        os._exit(10 if f"cannot write {folder}" in str(error) else 11)
    os._exit(0)

root, found = Path(sys.argv[1]), {}
for size in 2, 3:
    module(size).save_checkpoint(root / f"model{size}", 0)
for name, save in SAVES.items():
    (folder := root / name).mkdir()
    for size in 3, 2:  # so that nothing is compiled later, and so written to the cache
        save(folder, size)
    earlier, found[name] = contents(folder), []
    for action in signal.SIG_IGN, signal.SIG_DFL:
        for room in 0, min(map(len, earlier.values())) // 2:
            status = interrupted(save, folder, room, action)
            litter = len(list(folder.iterdir())) - len(earlier)
            for aside in folder.glob(".glassnet-*-a.*"):  # as the user of a record writer would
                aside.replace(folder / aside.name.rpartition("-")[2])
            found[name].append([status, contents(folder) == earlier, litter])
    save(folder, 3)
    found[name].append(contents(folder) != earlier)
(root / "found").write_text(json.dumps(found))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    scripts.run(SCRIPT, root := tmp_path_factory.mktemp("saves"), PYTHONDONTWRITEBYTECODE="1")
    return json.loads((root / "found").read_text())


@pytest.mark.parametrize("name", SAVES)
@pytest.mark.posix
def test_a_full_disk_is_an_error_that_leaves_the_earlier_file_and_nothing_else(outcomes, name):
    assert outcomes[name][:2] == [[10, True, 0]] * 2


@pytest.mark.parametrize("name", SAVES)
@pytest.mark.posix
def test_a_kill_leaves_the_earlier_file_and_the_next_save_works(outcomes, name):
    assert [each[:2] for each in outcomes[name][2:4]] == [[-signal.SIGXFSZ, True]] * 2
    assert outcomes[name][4]


def test_a_disk_that_is_found_full_only_at_the_sync(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    SAVES["indexed records"](tmp_path, 1)
    SAVES["arrays"](tmp_path, 1)
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr("os.fsync", fail)
    for name in "indexed records", "arrays":
        with pytest.raises(mx.MXNetError, match="No space left"):
            SAVES[name](tmp_path, 2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == earlier


def records_in(path):
    return list(iter(mx.recordio.MXRecordIO(path, "r").read, None))


WRITING = """
import multiprocessing, os, sys, glassnet as mx
def write():
    global writer
    writer = mx.recordio.MXIndexedRecordIO(sys.argv[1] + "/a.idx", sys.argv[1] + "/a.rec", "w")
    writer.write_idx(7, b"new")
fork = multiprocessing.get_context("fork")
"""


@pytest.mark.parametrize(
    ("ending", "status", "files"),
    [
        ("write()", 0, 2),
        ("write(); del writer", 0, 2),
        ("write(); write()", 0, 2),
        ("write(); raise KeyboardInterrupt", -signal.SIGINT, 2),
        ("child = fork.Process(target=write); child.start(); child.join()", 0, 2),
        ("with fork.Pool(1) as pool: pool.apply(write)", 0, None),
        ("write(); os._exit(0)", 0, 4),
        ("write(); os.kill(os.getpid(), 9)", -9, 4),
    ],
)
@pytest.mark.posix
def test_a_writer_that_is_never_closed_loses_nothing(tmp_path, ending, status, files):
    SAVES["indexed records"](tmp_path, 1)
    scripts.finish(scripts.start(WRITING + ending, tmp_path), status)
    reader = mx.recordio.MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "r")
    assert (reader.keys, reader.read_idx(7)) == ([7], b"new")
    assert files in (None, len(list(tmp_path.iterdir())))
    for earlier in tmp_path.glob(".glassnet-*-a.rec"):
        assert records_in(earlier) == [b"record"] * 10


def bucketing(folder, size):
    made = mx.mod.BucketingModule(lambda _: (network(size), ["data"], None), 1)
    made.bind([("data", (1, 2))])
    made.init_params()
    made.save_checkpoint(folder / "a", 0)


def estimator(folder, size):
    net, loss = block(size), mx.gluon.loss.L2Loss()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"wd": size})
    CheckpointHandler(folder).epoch_end(Estimator(net, loss, trainer=trainer, context=mx.cpu()))


WHOLES = {
    "checkpoint": SAVES["checkpoint"],
    "export": SAVES["export"],
    "indexed records": SAVES["indexed records"],
    "block with its tree": lambda folder, size: block(size).save(folder / "a"),
    "bucketing": bucketing,
    "estimator": estimator,
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", WHOLES)
def test_no_part_is_replaced_unless_all_are(tmp_path, monkeypatch, name):
    WHOLES[name](tmp_path, 1)
    earlier = contents(tmp_path)
    assert len(earlier) > 1
    for failing in range(len(earlier)):
        syncs = itertools.count()

        def sync(_, syncs=syncs, failing=failing):
            if next(syncs) == failing:
                raise OSError(28, "No space left on device")

        monkeypatch.setattr("os.fsync", sync)
        with pytest.raises(mx.MXNetError, match="No space left"):
            WHOLES[name](tmp_path, 2)
        assert contents(tmp_path) == earlier


PROTECTED = """
import os, sys, tempfile
from pathlib import Path
import pytest, glassnet as mx
from faults.test_saves import SAVES, WHOLES, contents

saves = [*WHOLES.values(), *map(SAVES.get, ["arrays", "npz", "symbol", "trainer states"])]
with tempfile.TemporaryDirectory() as root:
    for save in saves:  # imports and compiles, while the process may read everything
        save(Path(root), 1), save(Path(root), 2)
if os.getuid() == 0:
    os.setuid(65534)  # nothing is protected from root
for save in saves:
    with tempfile.TemporaryDirectory() as root:
        save(folder := Path(root), 1)
        earlier = contents(folder)
        for name in earlier:
            (folder / name).chmod(0o444)
            with pytest.raises(mx.MXNetError, match=f"{name}: Permission denied"):
                save(folder, 2)
            assert contents(folder) == earlier
            (folder / name).chmod(0o644)
print(len(saves))
"""


@pytest.mark.posix
def test_a_write_protected_file_stops_the_whole_save():
    assert scripts.run(PROTECTED) == "10\n"


def test_a_process_reads_what_it_has_written_but_not_closed(tmp_path):
    SAVES["records"](tmp_path, 1)
    writer = mx.recordio.MXRecordIO(path := tmp_path / "a.rec", "w")
    for count in 1, 2:
        writer.write(b"new")
        assert records_in(path) == [b"new"] * count
