"""Whatever happens to one rank, the job ends with an error that says why."""

import subprocess
import sys

import pytest
from launching import PATIENCE, mpirun, succeeded

PROGRAM = """
import os, signal, sys, threading
import glassnet as mx

if os.environ["PMI_RANK"] == "1":
    {before}
kv = mx.kv.create("dist_sync")
if kv.rank == 1:
    {after}
kv._barrier()
print("went", "on")
"""

UNEVEN = """
import numpy as np
import glassnet as mx

kv = mx.kv.create("dist_sync")
net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2)
batches = mx.io.NDArrayIter(np.ones((3 - kv.rank, 2)), np.ones(3 - kv.rank))
mx.mod.Module(mx.sym.SoftmaxOutput(net, name="softmax")).fit(batches, kvstore=kv, num_epoch=2)
print("went", "on")
"""


def failure(program, **variables):
    job = mpirun(2, "-c", program, **variables)
    assert job.returncode != 0 and "went on" not in job.stdout, job.stdout
    return job.stdout


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("threading.Thread(target=threading.Event().wait).start(); 1 / 0", "ZeroDivisionError"),
        ("sys.excepthook = sys.__excepthook__; 1 / 0", "rank 1 is at the end of the program"),
        ("sys.exit(0)", "rank 0 is at a barrier, but rank 1 is at the end of the program"),
        ("print('last words', flush=True); os._exit(3)", "last words"),
    ],
)
def test_a_rank_that_leaves_ends_the_job(fault, message):
    assert message in failure(PROGRAM.format(before="pass", after=fault))


def test_a_rank_that_raises_before_it_joins_ends_the_job():
    assert "ZeroDivisionError" in failure(PROGRAM.format(before="1 / 0", after="pass"))


def test_a_rank_that_never_joins_is_given_up():
    program = PROGRAM.format(before="sys.exit(0)", after="pass")
    assert "not created its kvstore within 1 s" in failure(program, GLASSNET_JOIN_TIMEOUT="1")


def test_a_silent_rank_is_given_up():
    program = PROGRAM.format(before="pass", after="os.kill(os.getpid(), signal.SIGSTOP)")
    output = failure(program, GLASSNET_SILENCE_TIMEOUT="1")
    assert "at a barrier, rank 0 has heard nothing from rank 1 for 1 s" in output


def test_a_program_may_finalize_mpi_itself_and_go_on():
    ending = "from mpi4py import MPI; wait(1.5); MPI.Finalize(); wait(1.5); print('done')"
    program = PROGRAM.format(before="pass", after="pass") + "wait = threading.Event().wait\n"
    assert succeeded(mpirun(2, "-c", program + ending)).count("done") == 2


def test_a_rank_with_fewer_batches_ends_the_job():
    assert "rank 0 is at a training step, but rank 1 is at the end of epoch 0" in failure(UNEVEN)


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_without_a_launcher_there_is_one_rank_but_not_under_a_foreign_one(variable, monkeypatch):
    pytest.importorskip("mpi4py")
    command = [
        sys.executable,
        "-c",
        "import glassnet as mx; print(mx.kv.create('dist_sync').num_workers)",
    ]
    monkeypatch.setenv("SLURM_NTASKS", "2")  # as in a batch script, which is one process
    assert subprocess.check_output(command, text=True, timeout=PATIENCE) == "1\n"
    monkeypatch.setenv(variable, "2")
    refused = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert "2 ranks were launched, but MPI sees only this one" in refused.stderr
