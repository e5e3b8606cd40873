"""A kill or a full disk during any save leaves the earlier file whole."""

import json
import signal

import pytest
import scripts
from faults.saves import SAVES

import glassnet as mx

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
def test_a_full_disk_is_an_error_that_leaves_the_earlier_file_and_nothing_else(outcomes, name):
    assert outcomes[name][:2] == [[10, True, 0]] * 2


@pytest.mark.parametrize("name", SAVES)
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


@pytest.mark.parametrize(
    ("ending", "status", "kept"),
    [("pass", 0, b"new"), ("del writer", 0, b"new"), ("raise ValueError", 1, bytes(100))],
    ids=["exit", "dropped", "exception"],
)
def test_a_writer_that_is_never_closed(tmp_path, ending, status, kept):
    SAVES["records"](tmp_path, 1)
    script = "import sys, glassnet as mx\nwriter = mx.recordio.MXRecordIO(sys.argv[1], 'w')\n"
    scripts.finish(
        scripts.start(f"{script}writer.write(b'new')\n{ending}", tmp_path / "a.rec"), status
    )
    assert (records_in(tmp_path / "a.rec"), len(list(tmp_path.iterdir()))) == ([kept], 1)


def test_a_process_reads_what_it_has_written_but_not_closed(tmp_path):
    SAVES["records"](tmp_path, 1)
    writer = mx.recordio.MXRecordIO(path := tmp_path / "a.rec", "w")
    for count in 1, 2:
        writer.write(b"new")
        assert records_in(path) == [b"new"] * count
