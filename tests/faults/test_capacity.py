"""What cannot fit in memory is refused at once. The machines here are made of files."""

import gzip
import sys

import pytest
import scripts

import glassnet as mx
from glassnet.runtime.memory import capacity

MIB = 2**20
MACHINE = {"proc/meminfo": "MemTotal: 1024000 kB\nAnonPages: 102400 kB\nSwapFree: 0 kB\n"}
SWAP = {"proc/meminfo": "MemTotal: 1024000 kB\nAnonPages: 102400 kB\nSwapFree: 51200 kB\n"}
GROUP = "sys/fs/cgroup/"
VERSION_2 = {
    "proc/self/cgroup": "0::/jobs/mine\n",
    GROUP + "jobs/mine/memory.max": "max\n",
    GROUP + "jobs/memory.max": f"{300 * MIB}\n",
    GROUP + "jobs/memory.stat": f"anon {20 * MIB}\nfile {250 * MIB}\nshmem {10 * MIB}\n",
}
VERSION_1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/hidden\n0::/\n",
    GROUP + "memory/memory.limit_in_bytes": f"{300 * MIB}\n",
    GROUP + "memory/memory.stat": f"total_cache {200 * MIB}\ntotal_rss {50 * MIB}\n",
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def become(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr("glassnet.runtime.system.posix._ROOT", str(tmp_path))
        monkeypatch.setattr(capacity, "_granted", {})

    return become


@pytest.mark.parametrize(
    ("files", "mebibytes", "owner"),
    [
        ({}, 2**27, "address space"),
        (MACHINE, 900, "machine"),
        (SWAP, 950, "machine"),
        (MACHINE | VERSION_2, 270, "cgroup"),
        (SWAP | VERSION_2, 320, "cgroup"),
        (SWAP | VERSION_2 | {GROUP + "jobs/memory.swap.max": "0\n"}, 270, "cgroup"),
        (MACHINE | VERSION_1, 250, "cgroup"),
        (
            SWAP | VERSION_1 | {GROUP + "memory/memory.memsw.limit_in_bytes": str(310 * MIB)},
            260,
            "",
        ),
        (
            MACHINE | VERSION_1 | {GROUP + "memory/memory.limit_in_bytes": str(2**63)},
            900,
            "machine",
        ),
    ],
)
@pytest.mark.posix
def test_room(machine, files, mebibytes, owner):
    machine(files)
    assert capacity.room()[0] == mebibytes * MIB and owner in capacity.room()[1]


@pytest.mark.posix
def test_arrays_count_before_they_are_touched(machine):
    machine(MACHINE | VERSION_2)
    first = mx.nd.empty(200 * MIB, dtype="uint8")
    with pytest.raises(mx.MXNetError, match="209,715,200 bytes: this process's cgroup has room"):
        mx.nd.empty(200 * MIB, dtype="uint8")
    del first
    assert mx.nd.empty(200 * MIB, dtype="uint8").size == 200 * MIB


@pytest.mark.posix
def test_results_and_scratch_memory_count(machine):
    machine(MACHINE | VERSION_2)
    column = mx.nd.ones((2**14, 1))
    with pytest.raises(mx.MXNetError, match="cannot allocate"):
        column + column.T
    x = mx.sym.var("x")
    with pytest.raises(mx.MXNetError, match="cannot allocate"):
        mx.sym.dot(mx.sym.dot(x, x, transpose_b=True), x).eval(x=column)


@pytest.mark.posix
def test_a_bind_is_refused_before_its_first_array_is_made(machine, monkeypatch):
    machine(MACHINE | VERSION_2)
    shapes = {f"x{n}": (MIB,) for n in range(100)}
    monkeypatch.setattr(
        "glassnet.runtime.memory.devices.Host.allocate", lambda *_: pytest.fail("made")
    )
    with pytest.raises(mx.MXNetError, match="419,430,400 bytes for the arguments"):
        mx.sym.add_n(*map(mx.sym.var, shapes)).simple_bind(mx.cpu(), **shapes)


@pytest.mark.posix
def test_files_that_cannot_fit(machine, tmp_path, monkeypatch):
    mx.nd.save(parameters := tmp_path / "a.params", [mx.nd.ones(MIB // 8)] * 5)
    (packed := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1\n" * 2 * MIB))
    (plain := tmp_path / "a.json").write_bytes(b" " * 3 * MIB)
    machine({"proc/meminfo": "MemTotal: 2048 kB\n"})
    monkeypatch.setattr(capacity, "LARGE", MIB)
    for path, load in {
        parameters: mx.nd.load,
        packed: lambda path: mx.io.CSVIter(data_csv=path, data_shape=1, batch_size=1),
        plain: mx.sym.load,
        "/dev/zero": mx.sym.load,
    }.items():
        with pytest.raises(mx.MXNetError, match="cannot allocate") as raised:
            load(path)
        assert str(path) in str(raised.value)


def test_this_machine_cannot_hold_a_petabyte():
    with pytest.raises(mx.MXNetError, match=r"cannot allocate .* has room for"):
        mx.nd.empty(2**50, dtype="uint8")


LITTLE_ADDRESS_SPACE = """
import os, resource, sys, glassnet as mx

data, limit = mx.nd.array([1, 2]), getattr(resource, sys.argv[1])
field, most = {"RLIMIT_AS": 0, "RLIMIT_DATA": 5}[sys.argv[1]], resource.getrlimit(limit)[1]
for megabytes in 4, 14, 24, 44, 100:
    used = int(open("/proc/self/statm").read().split()[field]) * resource.getpagesize()
    resource.setrlimit(limit, (used + megabytes * 2**20, most))
    try:
        print((data * data).asnumpy().tolist())
    except mx.MXNetError as error:
        print("address space" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_compiling_with_little_address_space_is_an_error_that_spoils_nothing(tmp_path, limit):
    lines = scripts.run(LITTLE_ADDRESS_SPACE, limit, GLASSNET_CACHE_DIR=str(tmp_path)).splitlines()
    assert (lines[:3], lines[-1]) == (["True"] * 3, "[1.0, 4.0]")
