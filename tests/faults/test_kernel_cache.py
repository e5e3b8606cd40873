"""Whatever is wrong with the kernel cache costs only time. See also runtime/test_host.py."""

import os
import threading

import pytest
import scripts

from glassnet.runtime import cache

RUN = "from faults import work\nwork.check(work.bind(), 0)\nprint('right')"
KEY = cache.key_of("a kernel")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_every_damaged_entry_is_a_miss(folder):
    cache.save(KEY, b"some code")
    cache.save(other := cache.key_of("another"), b"more code")
    whole = (path := folder / f"{KEY}.kernel").read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole))]
    cut = [whole[:n] for n in range(len(whole))]
    for content in *flipped, *cut, (folder / f"{other}.kernel").read_bytes():
        path.write_bytes(content)
        assert cache.load(KEY) is None
    path.unlink()
    path.mkdir()
    cache.save(KEY, b"some code")
    assert cache.load(KEY) is None and len(cache.entries()) == 2


@pytest.mark.posix
def test_a_read_only_cache(folder):
    """The superuser may write anywhere, so the refusal is the audit hook's."""
    refuse = f"""
import os, sys
def refuse(event, arguments):
    is_write = event == "open" and arguments[2] & os.O_WRONLY or event in ("os.rename", "os.remove")
    if is_write and str(arguments[0]).startswith({str(folder)!r}):
        raise OSError(30, "Read-only file system")
sys.addaudithook(refuse)
"""
    assert scripts.run(refuse + RUN) == "right\n" and not cache.entries()


@pytest.mark.posix
def test_a_cache_on_a_full_disk_is_left_without_litter(folder):
    full = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert scripts.run(full + RUN, PYTHONDONTWRITEBYTECODE="1") == "right\n"
    assert not list(folder.iterdir())


def test_processes_that_fill_one_cache_while_it_is_emptied(folder):
    processes, done = [scripts.start(RUN) for _ in range(3)], threading.Event()

    def empty():
        while not done.wait(0.02):
            cache.trim(0)

    (thread := threading.Thread(target=empty)).start()
    try:
        assert list(map(scripts.finish, processes)) == ["right\n"] * 3
    finally:
        done.set()
        thread.join()


def test_saving_keeps_the_cache_near_its_limit(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 50_000)
    (folder / "notes.txt").write_text("the user's own")
    keys = [cache.key_of(str(number)) for number in range(2000)]
    last = max(index for index, key in enumerate(keys) if key.startswith("00"))
    for key in keys[: last + 1]:
        cache.save(key, bytes(1000))
    assert 40_000 < sum(each.st_size for each in cache.entries().values()) <= 50_000
    assert os.path.exists(folder / "notes.txt")
