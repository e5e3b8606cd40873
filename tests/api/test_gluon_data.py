import gzip
import os
import random
import signal
import struct
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import glassnet as mx
from glassnet.gluon import data
from glassnet.gluon.data.vision import transforms

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

NUMBERS = data.SimpleDataset(range(10))
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 10, 3), "uint8")
FORKED = pytest.param({"num_workers": 2}, marks=pytest.mark.posix)  # only they can have lambdas
WORKERS = [{}, FORKED, {"num_workers": 2, "thread_pool": True}]


def test_views_of_a_data_set():
    assert [list(NUMBERS.shard(4, n)) for n in range(4)] == [[0, 1, 2], [3, 4, 5], [6, 7], [8, 9]]
    assert list(NUMBERS.filter(lambda n: n % 3).take(3)) == [1, 2, 4]
    pairs = data.ArrayDataset([1, 2], mx.nd.array([3, 4]))
    assert list(pairs.transform_first(str)) == [("1", 3), ("2", 4)]
    assert list(pairs.transform(max, lazy=False)) == [3, 4]
    with pytest.raises(mx.MXNetError, match=r"\[2, 1\]"):
        data.ArrayDataset([1, 2], [3])


@pytest.mark.parametrize(
    ("last", "second"),
    [("keep", [[0, 1], [2]]), ("discard", [[0, 1]]), ("rollover", [[2, 0], [1, 2]])],
)
def test_the_last_batch(last, second):
    batches = data.BatchSampler(data.SequentialSampler(3), 2, last)
    list(batches)
    assert (len(batches), list(batches)) == (len(second), second)


@pytest.mark.parametrize("workers", WORKERS)
def test_batches_arrive_in_order(tmp_path, workers):
    writer = mx.recordio.MXIndexedRecordIO(tmp_path / "a.idx", tmp_path / "a.rec", "w")
    for n in range(30):
        writer.write_idx(n, bytes([n]) * (n + 1))
    writer.close()
    samples = data.RecordFileDataset(tmp_path / "a.rec")
    pairs = samples.transform(lambda record: (mx.nd.ones(2) * record[-1], len(record)))
    loader = data.DataLoader(pairs, 4, **workers)
    for _ in range(2):
        values, lengths = map(np.concatenate, zip(*loader))
        assert_array_equal(values, np.arange(30)[:, None].repeat(2, 1))
        assert lengths.dtype == np.int64 and lengths.tolist() == list(range(1, 31))


@pytest.mark.parametrize("workers", WORKERS)
def test_an_exception_reaches_the_caller(workers):
    with pytest.raises(ZeroDivisionError):
        list(data.DataLoader(NUMBERS.transform(lambda n: 1 / (n - 7)), 2, **workers))


@pytest.mark.posix
def test_a_dead_worker_is_an_error():
    fatal = NUMBERS.transform(lambda n: n if n < 7 else os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(mx.MXNetError, match="worker died"):
        list(data.DataLoader(fatal, 2, num_workers=2))


@pytest.mark.posix
def test_a_stuck_worker_is_an_error():
    stuck = NUMBERS.transform(lambda n: threading.Event().wait())
    with pytest.raises(mx.MXNetError, match=r"timeout=0\.1"):
        list(data.DataLoader(stuck, 2, num_workers=1, timeout=0.1))


@pytest.mark.posix
def test_workers_draw_different_numbers_that_the_seed_fixes():
    def draw(_):
        return [random.random(), np.random.rand(), mx.nd.random.uniform().asscalar()]

    def epoch(workers):
        return np.concatenate(
            list(data.DataLoader(NUMBERS.transform(draw), 2, num_workers=workers))
        )

    mx.random.seed(1)
    first, second = epoch(2), epoch(2)
    assert len(np.unique([first, second])) == 60
    mx.random.seed(1)
    assert_array_equal(epoch(1), first)


def test_mnist_is_read_but_not_downloaded(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"does not download; put t10k-images.*t10k-labels"):
        data.vision.MNIST(tmp_path, train=False)
    images = struct.pack(">4I", 0x803, 2, 1, 3) + bytes(range(6))
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 2) + b"\7\4")
    image, label = data.vision.MNIST(tmp_path, train=False)[1]
    assert (image.asnumpy().tolist(), image.dtype, label) == ([[[3], [4], [5]]], np.uint8, 4)


def test_cifar_has_planes_of_colour(tmp_path):
    (tmp_path / "test.bin").write_bytes(b"\5\x63" + b"\1" * 1024 + b"\2" * 1024 + b"\3" * 1024)
    image, label = data.vision.CIFAR100(tmp_path, fine_label=True, train=False)[0]
    assert label == 99 and (image.asnumpy() == [1, 2, 3]).all()


def test_a_folder_for_each_class(tmp_path):
    for name in "dog", ".ipynb_checkpoints", "cat":
        (tmp_path / name).mkdir()
        Image.fromarray(PIXELS).save(tmp_path / name / "a.PNG")
    samples = data.vision.ImageFolderDataset(tmp_path)
    assert samples.synsets == ["cat", "dog"] and samples[1][1] == 1
    assert_array_equal(samples[1][0], PIXELS)


def test_preparing_an_image():
    steps = [transforms.CropResize(1, 0, 8, 8, 4, 0), transforms.CenterCrop(2)]
    steps += [transforms.ToTensor(), transforms.Normalize(0.5, (1, 2, 4))]
    prepared = transforms.Compose(steps)(mx.nd.array(PIXELS, dtype="uint8"))
    expected = (PIXELS[2:6:2, 3:7:2] / 255 - 0.5) / [1, 2, 4]
    assert_allclose(prepared, expected.transpose(2, 0, 1), atol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        transforms.RandomFlipLeftRight,
        transforms.RandomFlipTopBottom,
        lambda: transforms.RandomResizedCrop(4),
        lambda: transforms.RandomRotation((-30, 30)),
        lambda: transforms.RandomApply([transforms.RandomHue(0.2)]),
        lambda: transforms.RandomColorJitter(0.3, 0.3, 0.3, 0.1),
        lambda: transforms.RandomLighting(0.5),
    ],
)
def test_random_transforms_vary_with_the_seed(make):
    def results():
        mx.random.seed(0)
        return [transform(mx.nd.array(PIXELS)).asnumpy().tobytes() for _ in range(12)]

    transform = make()
    assert len(set(first := results())) > 1 and results() == first


@pytest.mark.parametrize("size", [(150, 225), (40, 100), (300, 450)])
def test_resize_rounds_halves_as_imresize_does(size):
    image = mx.nd.array(np.random.default_rng(0).integers(0, 256, (300, 200, 3)), dtype="uint8")
    assert_array_equal(transforms.Resize(size)(image), mx.image.imresize(image, *size))


def test_a_size_has_at_most_two_sides():
    with pytest.raises(mx.MXNetError, match="a width and a height, not"):
        transforms.Resize((4, 4, 3))(mx.nd.ones((8, 8, 3)))
