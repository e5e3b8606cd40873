"""Jobs whose two ranks have a network namespace each, and nothing but a link between them."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from launching import finished, mpirun, remove_abandoned, shared_segments, start, succeeded

import glassnet as mx

pytestmark = pytest.mark.namespaces

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_distributed.py"
ADDRESSES = "10.0.0.1", "10.0.0.2"
EPOCHS = "--epochs=3"

STRUCK_IN_THE_SECOND_EPOCH = f"""
import itertools, os, sys, time
import glassnet as mx
sys.path.insert(0, {str(EXAMPLE.parent)!r})
import train_distributed

def update(self, update=mx.mod.Module.update, steps=itertools.count()):
    if next(steps) == 40 and mx.kv.create("dist_sync").rank == 1:
        exec(os.environ["FAULT"])
    update(self)

mx.mod.Module.update = update
train_distributed.main()
"""


def ip(*arguments):
    return subprocess.check_output(["ip", *arguments], text=True)


class Network:
    def __init__(self, folder):
        self.folder, self.prefix = folder, f"glassnet-{os.getpid()}-"
        self.hosts = [self.prefix + address for address in ADDRESSES]

    def connect(self):
        first, second = self.hosts
        for host in self.hosts:
            ip("netns", "add", host)
        ip("-n", first, "link", "add", "wire", "type", "veth", "peer", "wire", "netns", second)
        for host, address in zip(self.hosts, ADDRESSES):
            ip("-n", host, "address", "add", f"{address}/24", "dev", "wire")
            ip("-n", host, "link", "set", "wire", "up")
            ip("-n", host, "link", "set", "lo", "up")

    def processes(self):
        return [int(pid) for host in self.hosts for pid in ip("netns", "pids", host).split()]

    def remove(self):
        for process in self.processes():
            subprocess.run(["kill", "-9", str(process)], capture_output=True)
        for host in self.hosts:
            ip("netns", "delete", host)

    def start(self, *arguments, **variables):
        # This stands for ssh, whose first argument is an option and whose second is the host.
        (login := self.folder / "login").write_text(
            f'#!/bin/sh\nhost=$2\nshift 2\nexec ip netns exec {self.prefix}$host sh -c "$*"\n'
        )
        login.chmod(0o700)
        options = ["-launcher", "ssh", "-launcher-exec", login, "-hosts", ",".join(ADDRESSES)]
        return start(
            2,
            arguments,
            self.folder,
            variables | {"UCX_TLS": "tcp,self", "FI_PROVIDER": "tcp", "OMP_NUM_THREADS": "1"},
            within=["ip", "netns", "exec", self.hosts[0]],
            options=[*options, "-localhost", ADDRESSES[0]],
        )

    def received_bytes(self):
        counter = "/sys/class/net/wire/statistics/rx_bytes"
        return int(ip("netns", "exec", self.hosts[1], "cat", counter))


@pytest.fixture
def network(tmp_path):
    before = shared_segments()
    (made := Network(tmp_path)).connect()
    yield made
    made.remove()
    remove_abandoned(shared_segments() - before)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The folder of a job on one machine."""
    folder = tmp_path_factory.mktemp("unbroken")
    succeeded(mpirun(2, EXAMPLE, "model", EPOCHS, cwd=folder))
    return folder


def assert_same_checkpoint(folder, other, epoch):
    got, expected = (mx.nd.load(each / f"model-{epoch:04}.params") for each in (folder, other))
    assert got.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(got[name].asnumpy(), array.asnumpy(), err_msg=name)


def test_a_slow_rank_is_waited_for_and_the_bits_are_those_of_one_machine(network, unbroken):
    slow = {"FAULT": "time.sleep(15)", "GLASSNET_SILENCE_TIMEOUT": "5"}
    succeeded(finished(network.start("-c", STRUCK_IN_THE_SECOND_EPOCH, "model", EPOCHS, **slow)))
    assert_same_checkpoint(network.folder, unbroken, 3)
    assert network.received_bytes() > 80 * (unbroken / "model-0003.params").stat().st_size


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os.kill(os.getpid(), 9)", f"RUNNING AT {ADDRESSES[1]}\n=   EXIT CODE: 9"),
        ("os.system('ip link set wire down')", "rank 0 has heard nothing from rank 1 for 5 s"),
    ],
    ids=["a rank is killed", "the link is cut"],
)
def test_a_broken_job_ends_and_resumes_from_its_checkpoint(fault, message, network, unbroken):
    variables = {"FAULT": fault, "GLASSNET_SILENCE_TIMEOUT": "5"}
    job = finished(network.start("-c", STRUCK_IN_THE_SECOND_EPOCH, "model", EPOCHS, **variables))
    assert job.returncode != 0 and message in job.stdout, job.stdout
    assert_same_checkpoint(network.folder, unbroken, 1)

    ip("-n", network.hosts[1], "link", "set", "wire", "up")
    resumed = succeeded(finished(network.start(EXAMPLE, "model", EPOCHS)))
    assert "Resuming after epoch 1" in resumed
    assert_same_checkpoint(network.folder, unbroken, 3)
