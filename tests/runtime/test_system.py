"""What glassnet asks of the operating system, on whichever this is."""

import concurrent.futures
import math
import os
import time

import numpy as np
import pytest
import scripts

import glassnet as mx
from glassnet.runtime import system
from glassnet.runtime.watching import timing

VERSION_2 = {"proc/self/cgroup": "0::/jobs/mine\n"}
VERSION_1 = {"proc/self/cgroup": "5:memory:/other\n4:cpu,cpuacct:/jobs/mine\n0::/\n"}


def quota(group, microseconds):
    return {f"sys/fs/cgroup/{group}/cpu.max": f"{microseconds} 100000\n"}


def old_quota(group, microseconds):
    prefix = f"sys/fs/cgroup/cpu/{group}/cpu.cfs_"
    return {prefix + "quota_us": f"{microseconds}\n", prefix + "period_us": "100000\n"}


@pytest.mark.posix
@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, math.inf),
        (VERSION_2 | quota("", 250000), 3),  # a container sees only the top
        ({"proc/self/cgroup": "0::/\n"} | quota("", 250000), 3),
        (VERSION_2 | quota("jobs/mine", "max") | quota("jobs/other", 100000), math.inf),
        (VERSION_2 | quota("jobs/mine", 200000) | quota("jobs", 800000), 2),
        (VERSION_2 | quota("jobs/mine", 800000) | quota("jobs", 50000) | quota("", "max"), 1),
        (VERSION_1 | old_quota("", 100000), 1),
        (VERSION_1 | old_quota("jobs/mine", -1) | old_quota("jobs", 400000), 4),
        (VERSION_1 | old_quota("", -1) | old_quota("other", 100000), math.inf),
    ],
)
def test_the_tightest_cgroup_around_the_process_gives_its_quota(
    files, cores, tmp_path, monkeypatch
):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("glassnet.runtime.system.posix._ROOT", str(tmp_path))
    assert system.cpu_quota() == cores


def test_threads_read_one_descriptor_at_their_own_offsets(tmp_path):
    content = np.random.default_rng(0).bytes(10_000)
    (path := tmp_path / "данные 数据").write_bytes(content)
    offsets = [*range(0, 10_100, 10), 2**32 + 1]
    with (
        open(path, "rb", opener=system.renamable) as file,
        concurrent.futures.ThreadPoolExecutor(4) as pool,
    ):
        pieces = list(pool.map(lambda at: system.read_at(file.fileno(), 300, at), offsets))
    assert pieces == [content[at : at + 300] for at in offsets]


def test_an_open_file_can_be_renamed(tmp_path):
    with open(tmp_path / "old", "xb", opener=system.renamable) as file:
        os.replace(tmp_path / "old", tmp_path / "new")
        file.write(b"line\n\x1a")
    assert (tmp_path / "new").read_bytes() == b"line\n\x1a"
    with pytest.raises(FileExistsError):
        open(tmp_path / "new", "xb", opener=system.renamable).close()


def test_native_code_reads_the_same_clock_as_python():
    ones = mx.nd.ones(10**5)
    with timing.recording() as runs:
        before = system.now()
        time.sleep(0.001)
        ones.sum()
        time.sleep(0.001)
        after = system.now()
    spans = [span for run in runs for span in run.spans]
    assert spans and all(before < start <= end < after for _, start, end in spans)


def test_sleeping_threads_wake_and_give_the_same_bits():
    script = """
        import time, zlib, numpy as np, glassnet as mx
        from glassnet.runtime.native import pool
        a = mx.nd.array(np.random.default_rng(0).normal(size=(128, 128)))
        state = pool.shared()._state.read()
        for _ in range(3):
            while pool.shared().threads > 1 and not state[pool.Field.SLEEPING]:
                time.sleep(0.01)
            print(zlib.crc32(mx.nd.dot(a, a).asnumpy()))
    """
    alone, together = (scripts.run(script, OMP_NUM_THREADS=count).split() for count in "14")
    assert together == alone == alone[:1] * 3
