"""The thread pool, the disk cache and the settings, mostly in processes of their own."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from compiling import random_array

import glassnet as mx
from glassnet.runtime import cache
from glassnet.runtime.native import host
from glassnet.runtime.threads import thread_count
from glassnet.runtime.watching import timing

PRODUCT = """
import hashlib, os, numpy as np, glassnet as mx
a = mx.nd.array(np.random.default_rng(0).normal(size=(300, 300)))
def digest():
    return hashlib.sha256(mx.nd.softmax(mx.nd.dot(a, a)).asnumpy().tobytes()).hexdigest()
print(digest(), flush=True)
"""


def python(script, **environment):
    command, env = [sys.executable, "-W", "ignore", "-c", script], {**os.environ, **environment}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_any_number_of_threads_gives_the_same_bits():
    assert len({python(PRODUCT, OMP_NUM_THREADS=count)[0] for count in ("1", "2", "7")}) == 1


@pytest.mark.posix
def test_a_forked_child_has_a_pool_of_its_own():
    script = (
        PRODUCT + "if (child := os.fork()):\n  assert not os.waitpid(child, 0)[1]\nprint(digest())"
    )
    digests = python(script, OMP_NUM_THREADS="3")
    assert len(digests) == 3 and len(set(digests)) == 1


def test_a_second_process_compiles_nothing_and_a_damaged_entry_is_compiled_again(tmp_path):
    first = python(PRODUCT, GLASSNET_CACHE_DIR=str(tmp_path))
    no_compiler = "from glassnet.runtime.native import jit\njit.compile_object = None\n"
    assert python(no_compiler + PRODUCT, GLASSNET_CACHE_DIR=str(tmp_path)) == first
    entries = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for index, (path, data) in enumerate(entries.items()):
        path.write_bytes([data[:100], b"", data[:-1] + b"?"][index % 3])
    assert python(PRODUCT, GLASSNET_CACHE_DIR=str(tmp_path)) == first
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == entries


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").write_text("not a folder")
    assert python(PRODUCT, GLASSNET_CACHE_DIR=str(tmp_path / "file")) == python(PRODUCT)


def test_trimming_the_cache_keeps_the_newest_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path))
    keys = list(map(cache.key_of, "abc"))
    for age, key in enumerate(keys):
        cache.save(key, bytes(1000))
        os.utime(tmp_path / f"{key}.kernel", (1000 - age, 1000 - age))
    cache.trim(2500)
    assert [cache.load(key) for key in keys] == [bytes(1000), bytes(1000), None]


def test_an_entry_that_cannot_be_deleted_does_not_keep_older_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path))
    old, stuck = map(cache.key_of, "ab")
    cache.save(old, bytes(1000))
    os.utime(tmp_path / f"{old}.kernel", (1000, 1000))
    (tmp_path / f"{stuck}.kernel").mkdir()
    cache.trim(0)
    assert cache.load(old) is None


def test_threads_that_share_one_program_get_their_own_answers():
    weight, wrong = mx.nd.array(random_array((200, 200))), []

    def work(rows):
        data = random_array((rows, 200))
        for _ in range(50):
            if not np.allclose(
                mx.nd.dot(mx.nd.array(data), weight).asnumpy(), data @ weight.asnumpy(), atol=1e-4
            ):
                wrong.append(rows)
        wrong.append(None)

    threads = [threading.Thread(target=work, args=(rows,)) for rows in (1, 50, 51, 200)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [None] * 4


@pytest.mark.posix
def test_an_interrupt_stops_a_long_run_and_leaves_the_executor_usable():
    script = """
import signal, glassnet as mx
net = mx.sym.RNN(mx.sym.var("data"), mode="rnn_tanh", state_size=1024, num_layers=1)
long = net.simple_bind(mx.cpu(), grad_req="null", data=(2, 1, 1))
long.forward()
short, long = long, long.reshape(partial_shaping=True, allow_up_sizing=True, data=(60000, 1, 1))
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.05)
long.outputs[0][-1] = 7
try:
    long.forward()
except KeyboardInterrupt:
    print(long.outputs[0][-1].max().asscalar(), short.forward()[0].max().asscalar())
"""
    assert python(script) == ["7.0", "0.0"]


def test_winograd_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("GLASSNET_WINOGRAD", "0")
    net = mx.sym.Convolution(
        mx.sym.var("x"), mx.sym.ones((16, 16, 3, 3)), kernel=(3, 3), num_filter=16, no_bias=True
    )
    with timing.recording() as runs:
        net.eval(x=mx.nd.ones((1, 16, 32, 32)))
    ran = {total.work.algorithm.split()[0] for run in runs for total in run.totals.values()}
    assert "direct" in ran and "winograd" not in ran
    monkeypatch.setenv("GLASSNET_WINOGRAD", "off")
    with pytest.raises(mx.MXNetError, match="GLASSNET_WINOGRAD=off"):
        host.allows_winograd()


def test_settings_are_checked(monkeypatch):
    least = host.runnable_targets()[-1]
    monkeypatch.setenv("GLASSNET_CPU", f" {least.name.upper()} ")
    assert host.target() == least
    monkeypatch.setenv("GLASSNET_CPU", "sse")
    with pytest.raises(mx.MXNetError, match=f"GLASSNET_CPU=sse.*{least.name}"):
        host.target()
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    with pytest.raises(mx.MXNetError, match="OMP_NUM_THREADS=many"):
        thread_count()
