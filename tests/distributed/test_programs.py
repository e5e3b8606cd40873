"""The guide's program and the example, as users start them."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from launching import mpirun, succeeded

import glassnet as mx

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "train_distributed.py"

KILLED_IN_THE_SECOND_EPOCH = f"""
import itertools, os, signal, sys
import glassnet as mx
sys.path.insert(0, {str(EXAMPLE.parent)!r})
import train_distributed

def update(self, update=mx.mod.Module.update, steps=itertools.count()):
    if next(steps) == 40 and mx.kv.create("dist_sync").rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    update(self)

mx.mod.Module.update = update
train_distributed.main()
"""


def test_the_guide_runs(tmp_path):
    page = (ROOT / "docs" / "several-machines.md").read_text("utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    _, _, ranks, _, program = shlex.split(blocks["sh"])
    (tmp_path / program).write_text(blocks["python"])
    output = succeeded(mpirun(ranks, program, cwd=tmp_path))
    assert float(re.search(r"'accuracy', \D*?(?:64\()?([01]\.\d+)", output)[1]) > 0.95
    assert (tmp_path / "model-0003.params").exists()


def test_a_job_that_loses_a_rank_resumes_with_the_bits_of_an_unbroken_one(tmp_path):
    pytest.importorskip("sklearn")
    unbroken = succeeded(mpirun(2, EXAMPLE, "unbroken", "--epochs=3", cwd=tmp_path))
    assert float(unbroken.partition("held-out accuracy:")[2].split()[0]) > 0.9

    killed = mpirun(2, "-c", KILLED_IN_THE_SECOND_EPOCH, "broken", "--epochs=3", cwd=tmp_path)
    assert killed.returncode != 0
    resumed = succeeded(mpirun(2, EXAMPLE, "broken", "--epochs=3", cwd=tmp_path))
    assert "Resuming after epoch 1" in resumed

    expected, got = (mx.nd.load(tmp_path / f"{run}-0003.params") for run in ("unbroken", "broken"))
    for name, array in expected.items():
        np.testing.assert_array_equal(got[name].asnumpy(), array.asnumpy(), err_msg=name)
