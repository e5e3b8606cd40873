"""Memory that is shared with NumPy and PyTorch. `TORCH_PATH` may name a folder with the latter."""

import ctypes
import gc
import mmap
import os
import sys
import weakref

import numpy as np
import pytest
from every_dtype import BY_CODE
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd, sym

NUMPY = np.lib.NumpyVersion(np.__version__)
DTYPES = [dtype.name for dtype in BY_CODE[:-1] if dtype.kind != "b" or NUMPY >= "1.25.0"]
X = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture(scope="module")
def torch():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, *filter(None, [os.environ.get("TORCH_PATH")])])
        yield pytest.importorskip("torch")


def view_of(array):
    if NUMPY < "2.2.5":
        pytest.skip("this NumPy makes every DLPack view read-only")
    return np.from_dlpack(array)


def dense(weight, data=X):
    net = sym.FullyConnected(sym.var("data"), num_hidden=len(weight), no_bias=True, name="fc")
    return net.bind("cpu", [nd.array(data), weight])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(2, 3), (), (0, 2)])
def test_numpy_both_ways(dtype, shape):
    values = np.zeros(shape, dtype)
    borrowed = [nd.from_numpy(values), nd.from_dlpack(values), nd.from_dlpack(values.__dlpack__())]
    for number, array in enumerate(borrowed, 1):
        array[...] = number % 2
        assert_array_equal(values, np.full(shape, number % 2, dtype), strict=True)
    own = nd.zeros(shape, dtype=dtype)
    view = np.from_dlpack(own)
    own[...] = 1
    assert_array_equal(view, np.ones(shape, dtype), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_torch_both_ways(torch, dtype):
    array = nd.zeros((3, 2), dtype=dtype)
    tensor = torch.from_dlpack(array[1:])
    tensor[0] = 1
    nd.from_dlpack(tensor)[1, 1] = 1
    assert_array_equal(array.asnumpy(), np.array([[0, 0], [1, 1], [0, 1]], dtype), strict=True)


def test_capsules_to_and_from_torch(torch):
    array = nd.array(X)
    torch.from_dlpack(nd.to_dlpack_for_write(array)).mul_(2)
    tensor = torch.from_dlpack(array.to_dlpack_for_read())
    nd.from_dlpack(torch.utils.dlpack.to_dlpack(tensor))[:] += 1
    assert_array_equal(array.asnumpy(), 2 * X + 1)
    for tensor, message in (
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2, 3).T, "contiguous"),
        (torch.ones(2, dtype=torch.bfloat16), "dtype"),
    ):
        with pytest.raises(mx.MXNetError, match=message):
            nd.from_dlpack(tensor)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("way", ["lent", "borrowed"])
def test_a_weight_changed_through_a_view_is_seen(library, way, request):
    torch = request.getfixturevalue("torch") if library == "torch" else None
    if way == "borrowed":
        view = torch.ones(4, 3) if torch else np.ones((4, 3), "float32")
    weight = nd.ones((4, 3)) if way == "lent" else nd.from_dlpack(view)
    executor = dense(weight)
    first = executor.forward()[0].asnumpy()
    if way == "lent":
        view = (torch.from_dlpack if torch else view_of)(weight)
    for factor in (2, 3):
        view[...] = factor
        assert_array_equal(executor.forward()[0].asnumpy(), factor * first)


def test_a_hybridized_block_and_a_monitor_see_it_too():
    block = mx.gluon.nn.Dense(1, use_bias=False, in_units=3)
    block.initialize(mx.init.One())
    block.hybridize()
    view, executor = view_of(block.weight.data()), dense(block.weight.data())
    monitor = mx.mon.Monitor(1, pattern="fc_weight")
    monitor.install(executor)
    for factor in (1, 2):
        view[...] = factor
        assert_array_equal(block(X).asnumpy(), factor * X.sum(1, keepdims=True))
        monitor.tic(), executor.forward()
        assert float(monitor.toc()[-1][2]) == pytest.approx(factor)


def test_trust_returns_with_the_last_view():
    weight = nd.ones((4, 3))
    executor, storage = dense(weight), weight._array.storage
    first = executor.forward()[0].asnumpy()
    view, part = view_of(weight), view_of(weight[:1])[0]
    view[...] = 2
    del view
    assert storage.version != storage.version
    del part
    assert storage.version == storage.version
    assert_array_equal(executor.forward()[0].asnumpy(), 2 * first)


def test_memory_lives_as_long_as_either_side_needs_it():
    values = X.copy()
    alive, array = weakref.ref(values), nd.from_dlpack(values.__dlpack__())
    view = np.from_dlpack(array[1])
    del values, array
    gc.collect()
    assert alive() is not None and view.tolist() == [3, 4, 5]
    del view
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("own", ["neither", "input", "output"])
def test_overlap_between_storages_is_noticed(own):
    whole = nd.arange(1000)
    source, target = (nd.from_dlpack(whole.to_dlpack_for_write()) for _ in range(2))
    source, target = whole if own == "input" else source, whole if own == "output" else target
    nd.negative(source[:-100], out=target[100:])
    assert_array_equal(whole.asnumpy()[100:], -np.arange(900))
    whole[:] = np.arange(1000)
    nd.reverse(source, axis=0, out=target)
    assert_array_equal(whole.asnumpy(), np.arange(1000)[::-1])


def test_two_results_in_one_memory_are_refused():
    values = np.zeros(3, "float32")
    with pytest.raises(mx.MXNetError, match="same memory"):
        nd.moments(nd.ones((2, 2)), axes=0, out=[*map(nd.from_numpy, (values[1:], values[:2]))])


def test_autograd_tells_a_write_from_a_loan():
    x = nd.from_numpy(X.copy())
    x.attach_grad()
    with mx.autograd.record():
        y = x * x
        z = y * y
    np.from_dlpack(y)
    z.backward(retain_graph=True)
    assert_array_equal(x.grad.asnumpy(), 4 * X**3)
    x[:] = 0
    with pytest.raises(mx.MXNetError, match="overwritten"):
        z.backward()


def test_read_only_memory_is_never_written():
    values = np.frombuffer(X.tobytes(), "float32").reshape(2, 3)
    array = nd.from_numpy(values)
    assert_array_equal((array + 1).asnumpy(), X + 1)
    executor = sym.negative(sym.var("x")).bind("cpu", [array], [array.detach()])
    executor.forward(is_train=True)
    for write in (
        lambda: array.__iadd__(1),
        lambda: nd.ones_like(array, out=array),
        lambda: executor.forward(x=X),
        executor.backward,
        array.to_dlpack_for_write,
    ):
        with pytest.raises((ValueError, mx.MXNetError), match="read-only"):
            write()
    assert_array_equal(values, X)
    if NUMPY >= "2.2.5":
        assert not np.from_dlpack(array).flags.writeable and not nd.from_dlpack(array).writable
    assert_array_equal(nd.from_dlpack(array.to_dlpack_for_read()).asnumpy(), X)


def between_guards(values, at_end):
    """A copy that is next to a page which cannot be touched, and so is not on a cache line."""
    page, size = mmap.PAGESIZE, -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), "uint8")
    for start in (0, page + size):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    first = page + (size - values.nbytes if at_end else 0)
    copy = memory[first : first + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return nd.from_numpy(copy)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.posix
def test_kernels_need_no_alignment_and_no_room_around_an_array(at_end):
    rng = np.random.default_rng(0)
    image, weight, matrix = (
        rng.normal(size=shape).astype("float32")
        for shape in ((1, 17, 9, 9), (19, 17, 3, 3), (7, 7))
    )
    for function, operands in (
        (nd.exp, [image]),
        (nd.softmax, [image]),
        (nd.transpose, [image]),
        (nd.dot, [matrix, matrix]),
        (lambda x, out: nd.Pooling(x, kernel=(3, 3), pad=(1, 1), out=out), [image]),
        (
            lambda *x, out: nd.Convolution(*x, kernel=(3, 3), num_filter=19, no_bias=True, out=out),
            [image, weight],
        ),
    ):
        expected = function(*map(nd.array, operands), out=None).asnumpy()
        out = between_guards(np.zeros_like(expected), at_end)
        function(*(between_guards(each, at_end) for each in operands), out=out)
        assert_allclose(out.asnumpy(), expected, rtol=0, atol=0)


def test_a_copy_keeps_the_dtype_and_shares_nothing():
    values = np.arange(6).reshape(2, 3).T
    array = nd.from_numpy(values, zero_copy=False)
    array[:] += 1
    assert_array_equal(array.asnumpy(), values + 1, strict=True)


def used_capsule():
    nd.from_dlpack(capsule := X.copy().__dlpack__())
    return capsule


MISTAKES = {
    "not contiguous": lambda: nd.from_numpy(X.T),
    "not aligned": lambda: nd.from_numpy(np.zeros(9, "uint8")[1:].view("float32")),
    "dtype >f4 is not supported": lambda: nd.from_numpy(X.astype(">f4")),
    "dtype complex64 is not supported": lambda: nd.from_dlpack(X.astype("complex64").__dlpack__()),
    "this list: it is neither": lambda: nd.from_dlpack([1]),
    "unused DLPack capsule": lambda: nd.from_dlpack(used_capsule()),
    "no csr arrays": lambda: np.from_dlpack(nd.array(X).tostype("csr")),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_what_cannot_be_shared_is_refused(message):
    with pytest.raises(mx.MXNetError, match=message):
        MISTAKES[message]()
