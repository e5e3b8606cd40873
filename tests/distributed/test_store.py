import math
import os
import sys
from pathlib import Path

import pytest
from launching import mpirun, succeeded

import glassnet as mx
from glassnet.runtime import system
from glassnet.runtime.threads import thread_count


def test_three_ranks_exchange_arrays(tmp_path):
    job = mpirun(3, Path(__file__).with_name("exchanges.py"), 3, cwd=tmp_path)
    assert succeeded(job).count("is content") == 3


@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        ("dist_async", {}, "no parameter server.*use 'dist_sync'"),
        ("dist_snyc", {}, "there is no kvstore 'dist_snyc'"),
        ("dist_sync", {"DMLC_ROLE": "worker"}, "DMLC_ROLE is set.*mpirun"),
        ("dist_sync", {"GLASSNET_JOIN_TIMEOUT": "soon"}, "not a positive number of seconds"),
        ("dist_sync", {}, r"pip install 'glassnet\[dist\]'"),
    ],
)
def test_what_cannot_work_is_refused(name, variables, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setattr(os, "environ", os.environ | variables)
    with pytest.raises(mx.MXNetError, match=message):
        mx.kv.create(name)


@pytest.mark.parametrize(
    ("variables", "own", "quota", "threads"),
    [
        ({}, 16, None, 16),
        ({"MPI_LOCALNRANKS": "4"}, 16, None, 4),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 8, None, 4),  # bound to a socket
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, 1, None, 1),  # bound to a core
        ({"MPI_LOCALNRANKS": "2"}, 16, 6, 3),
        ({"MPI_LOCALNRANKS": "32"}, 16, None, 1),
        ({"MPI_LOCALNRANKS": "4", "OMP_NUM_THREADS": "9"}, 16, None, 9),
    ],
)
def test_ranks_divide_a_machine_of_16_cores(variables, own, quota, threads, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(system, "allowed_cores", lambda process: 16 if process else own)
    monkeypatch.setattr(system, "cpu_quota", lambda: quota or math.inf)
    assert thread_count() == threads
