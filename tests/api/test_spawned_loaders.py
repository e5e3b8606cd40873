"""A DataLoader whose workers cannot inherit anything, as on Windows."""

import math
import os
import subprocess
import sys
import time

import pytest
import scripts

from glassnet import MXNetError
from glassnet.gluon import data
from glassnet.runtime import system

PROGRAM = """
import numpy as np
import mxnet as mx
from glassnet.runtime import system
from mxnet.gluon import data

system.START_METHOD = "spawn"
np.random.seed(0)

class Noisy(data.RecordFileDataset):
    def __getitem__(self, index):
        pixels = np.frombuffer(super().__getitem__(index), "uint8").reshape(1, 1, 3)
        return mx.nd.array(pixels, dtype="uint8"), np.random.uniform()

def batches(samples, workers):
    mx.random.seed(0)
    loader = data.DataLoader(samples, 2, num_workers=workers)
    return [np.concatenate([each.asnumpy() for each in part]) for part in zip(*loader)]

def main():
    writer = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w")
    for index in range(7):
        writer.write_idx(index, bytes([index, 51, 255]))
    writer.close()
    (transform := data.vision.transforms.ToTensor()).hybridize()
    samples = Noisy("a.rec").transform_first(transform)
    (plain, _), (_, noise), (images, same_noise) = (batches(samples, n) for n in range(3))
    np.testing.assert_allclose(plain.reshape(7, 3), [[n / 255, 0.2, 1] for n in range(7)], 1e-6)
    np.testing.assert_array_equal(images, plain)
    np.testing.assert_array_equal(noise, same_noise)
    assert len(list(data.DataLoader([1], 1, num_workers=2))) == 1  # one gets no job
    print(len(set(noise)))

"""


def run(program, folder):
    (folder / "program.py").write_text(program)
    command = [sys.executable, "-m", "glassnet.tools.cli", "script", "program.py"]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=scripts.PATIENCE
    )


def test_an_mxnet_program_gets_the_same_batches_from_any_number_of_workers(tmp_path):
    done = run(PROGRAM + "if __name__ == '__main__': main()", tmp_path)
    assert (done.stderr, done.returncode, done.stdout) == ("", 0, "7\n")


def test_a_program_without_a_main_guard_is_told_so(tmp_path):
    done = run(PROGRAM + "list(data.DataLoader(np.zeros(10**6), 2, num_workers=1))", tmp_path)
    assert done.returncode == 1 and "lacks `if __name__" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("transform", "timeout", "error", "message"),
    [
        (lambda n: n, None, MXNetError, "pickled, or else pass thread_pool=True.*lambda"),
        (math.asin, None, ValueError, None),
        (os._exit, None, MXNetError, "worker died"),
        (time.sleep, 0.1, MXNetError, "timeout=0.1"),
    ],
)
def test_what_goes_wrong_is_an_error(transform, timeout, error, message, monkeypatch):
    monkeypatch.setattr(system, "START_METHOD", "spawn")
    samples = data.SimpleDataset([10**4]).transform(transform)
    with pytest.raises(error, match=message):
        list(data.DataLoader(samples, 1, num_workers=1, timeout=timeout))
