"""`glassnet info` and `glassnet cache clear`."""

import re

import numpy as np
import pytest

import glassnet as mx
from glassnet.runtime import cache
from glassnet.runtime.native import host
from glassnet.tools import cli


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSNET_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def info(capsys, status=0):
    assert cli.main(["info"]) == status
    return dict(re.findall(r"(.+?)  +(.*)", capsys.readouterr().out))


def test_info_tells_what_is_in_effect(folder, monkeypatch, capsys):
    least = host.runnable_targets()[-1].name
    monkeypatch.setenv("GLASSNET_CPU", least)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    cache.save(cache.key_of("a"), bytes(2**20))
    facts = info(capsys)
    assert (facts["glassnet"], facts["NumPy"]) == (mx.__version__, np.__version__)
    assert (facts["threads"], facts["GPUs"].split()[0]) == ("3", str(mx.context.num_gpus()))
    assert facts["instruction set"].startswith(least)
    assert facts["cache"] == f"{folder} (1 file, 1.0 MB)"


def test_info_goes_on_after_a_wrong_setting(folder, monkeypatch, capsys):
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    facts = info(capsys, status=1)
    assert "OMP_NUM_THREADS=many" in facts["threads"] and "0 files" in facts["cache"]


def test_clearing_deletes_only_kernels(folder, capsys):
    assert cli.main(["cache", "clear"]) == 0 and not folder.exists()
    cache.save(key := cache.key_of("a"), b"code")
    others = {"notes.txt", "linux.kernel", f"{key}.kernel.bak"}
    for name in (*others, f"{key}.12.34.kernel"):
        (folder / name).touch()
    assert cli.main(["cache", "clear"]) == 0
    assert "deleted 2 files" in capsys.readouterr().out
    assert {path.name for path in folder.iterdir()} == others
