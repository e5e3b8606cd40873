"""An NDArray on a GPU behaves as one on the CPU does, and its elements stay there."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx

pytestmark = pytest.mark.usefixtures("gpus")

VALUES = np.arange(4 * 5 * 6, dtype="float32").reshape(4, 5, 6)
KEYS = [
    2,
    slice(1, 3),
    (1, 2, 3),
    (slice(None), 1),
    (..., slice(None, None, -2)),
    (None, 3, slice(1, 4)),
    (slice(3, 1), 0),
    [3, 0, 3, -1],
    (slice(None), [0, 4, 0], [1, 2, 1]),
    ([[0], [2]], slice(1, 3), [1, 5]),
]


def on_both(function):
    """The same NumPy arrays come of `function(context)` on the CPU and on a GPU."""
    found, wanted = function(mx.gpu(0)), function(mx.cpu())
    for got, want in zip(found, wanted, strict=True):
        assert (got.context, got.dtype, got.shape) == (mx.gpu(0), want.dtype, want.shape)
        assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_reads_writes_and_differentiates(key):
    def use(context):
        x, y, z = (mx.nd.array(VALUES, context) for _ in range(3))
        x.attach_grad()
        with mx.autograd.record():
            part = x[key]
        part.backward(part + 1)
        y[key] = -part
        z[key] = 7
        z[key][...] = 9  # which shows in `z` if it is a view
        return part, x.grad, y, z

    on_both(use)


def test_assignment_broadcasts_converts_and_may_overlap():
    def use(context):
        x, whole = mx.nd.array(VALUES, context), mx.nd.zeros((4, 5, 6), context, "int32")
        x[1:] = x[:-1]
        x[:, :, 0] = x[0, :, 1]
        x[0, 0] = [1, 2, 3, 4, 5, 6]
        x[3] = mx.nd.ones((1, 1, 6), mx.cpu(), "int8")
        (x / 7).copyto(whole)
        return x, whole, x[0, :1].broadcast_to((2, 3, 6)), x.slice_axis(2, 1, 4)

    on_both(use)
    x = mx.nd.array(VALUES, mx.gpu(0))
    with pytest.raises(ValueError, match="broadcast"):
        x[:, 0] = mx.nd.ones(7, mx.gpu(0))
    with pytest.raises(IndexError):
        x[[4]]


def test_creation_random_numbers_and_sparse_arrays():
    def use(context):
        mx.random.seed(3)
        sparse = mx.nd.array(np.eye(3), context).tostype("csr")
        return (
            mx.nd.full((3, 2), 2.5, context, "float16"),
            mx.nd.arange(2, 9, ctx=context),
            mx.nd.eye(3, ctx=context),
            mx.nd.random.normal(shape=(300,), ctx=context),
            mx.nd.array(mx.nd.ones(3), context, "int64"),
            mx.sym.ones((2, 3)).bind(context, {}).forward()[0],
            mx.nd.dot(sparse, mx.nd.ones((3, 2), context)),
            sparse.data,
            (sparse * 2).tostype("default"),
        )

    on_both(use)


def test_host_calls_loops_and_branches():
    def use(context):
        x = mx.nd.array(np.sin(VALUES), context)
        data, start = mx.sym.var("data"), mx.sym.var("start")
        sums, _ = mx.sym.contrib.foreach(lambda item, total: (item + total,) * 2, data, start)
        either = mx.sym.contrib.cond(start.sum() > 0, lambda: sums * 2, lambda: sums - 1)
        executor = either.bind(context, {"data": x, "start": x[0].copy()})
        return (
            *(executor.forward(start=mx.nd.ones((5, 6)) * n)[0].copy() for n in (1, -1, 1, -1)),
            x.transpose().sort(axis=1),
            mx.nd.contrib.boolean_mask(x, x[:, 0, 0] > 0),
        )

    on_both(use)


def test_work_does_not_pass_through_the_host(emulated):
    before = emulated.counts["bytes downloaded"]
    x = mx.nd.array(VALUES, mx.gpu(0))
    x[1, ::2] = x[[0, 1], 1:4].sum(axis=0).astype("float16")
    x += mx.nd.ones(x.shape, mx.gpu(0)).as_in_context(mx.gpu(1)).copyto(mx.gpu(0))
    mx.nd.waitall()
    assert emulated.counts["bytes downloaded"] == before


def test_copies_between_all_devices_wait_for_the_work_before(two_gpus, tmp_path):
    x = mx.nd.array(VALUES, mx.gpu(0)) * 2
    y = x.as_in_context("gpu:1")
    x[:] = 0
    assert y.context == mx.gpu(1) and "@gpu(1)" in repr(y)
    assert_array_equal((y + 1).as_in_context(mx.cpu()).asnumpy(), VALUES * 2 + 1)
    mx.nd.save(tmp_path / "y.params", [y])
    for back in (mx.nd.load(tmp_path / "y.params")[0], pickle.loads(pickle.dumps(y)), y):
        assert_array_equal(np.asarray(back), VALUES * 2)


def test_a_transfer_in_many_pieces(monkeypatch):
    from glassnet.runtime.gpu import device

    monkeypatch.setattr(device, "STAGING_BYTES", 20)
    values = VALUES.copy()
    x = mx.nd.array(values, mx.gpu(0))
    values[:] = 0
    assert_array_equal(x.asnumpy(), VALUES)


def test_arrays_on_two_devices_do_not_mix():
    here, there = mx.nd.ones(3), mx.nd.ones(3, mx.gpu(0))
    with pytest.raises(mx.MXNetError, match=r"is on gpu\(0\), but lhs on cpu"):
        here + there
    with pytest.raises(mx.MXNetError, match=r"should be on gpu\(0\), but is on cpu"):
        mx.nd.relu(there, out=here)


def test_cupy_shares_memory_both_ways(gpus):
    cupy = gpus.cupy if gpus else pytest.importorskip("cupy")
    weight = mx.nd.ones((8, 8, 3, 3), mx.gpu(0))
    net = mx.sym.Convolution(mx.sym.var("x"), kernel=(3, 3), num_filter=8, no_bias=True, name="c")
    executor = net.bind(mx.gpu(0), {"x": mx.nd.ones((1, 8, 3, 3), mx.gpu(0)), "c_weight": weight})
    view = cupy.from_dlpack(weight)
    assert weight.__dlpack_device__() == (2, 0) and view.data.ptr == weight._array.address
    for value in (1, 2):
        view.fill(value)
        assert_array_equal(executor.forward()[0].asnumpy().ravel(), [72 * value] * 8)
    for source in (view, weight.to_dlpack_for_write()):
        again = mx.nd.from_dlpack(source)
        again += 1
        assert again.context == mx.gpu(0)
    assert_array_equal(executor.forward()[0].asnumpy().ravel(), [72 * 4] * 8)


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint8"])
@pytest.mark.parametrize("rows", [[2, 0], [3, 0, 3]])
def test_adding_at_positions_in_any_dtype(dtype, rows):
    def use(context):
        x, addends = (mx.nd.array(each, context, dtype) for each in (VALUES, VALUES[rows] // 2))
        context._device.assign(x._array, (np.array(rows), ...), addends._array, add=True)
        return [x]

    on_both(use)


def test_a_custom_operator_makes_its_arrays_beside_its_inputs():
    class Shift(mx.operator.CustomOp):
        def __init__(self):
            self.offset = mx.nd.ones(3)

        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * mx.nd.full(3, 2) + self.offset)

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] * mx.nd.full(3, 2))

    @mx.operator.register("shift_on_gpu")
    class Properties(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Shift()

    with mx.gpu(0):
        x = mx.nd.arange(3)
        x.attach_grad()
        with mx.autograd.record():
            y = mx.nd.Custom(x, op_type="shift_on_gpu")
        y.backward()
    assert y.context == x.grad.context == mx.gpu(0)
    assert_array_equal([y.asnumpy(), x.grad.asnumpy()], [[1, 3, 5], [2, 2, 2]])


def test_borrowed_memory_goes_back_only_after_the_work_on_it(emulated):
    theirs = emulated.cupy.from_dlpack(mx.nd.ones(3, mx.gpu(0)))
    result = mx.nd.from_dlpack(theirs) * 2
    theirs.fill(0)  # as the next user of that memory would, in a stream of its own
    assert_array_equal(result.asnumpy(), [2, 2, 2])


def test_read_only_memory_stays_read_only(emulated):
    theirs = emulated.cupy.from_dlpack(mx.nd.ones(3, mx.gpu(0)))
    theirs._view.flags.writeable = False
    for source in theirs, theirs.__dlpack__(max_version=(1, 0)):
        ours = mx.nd.from_dlpack(source)
        with pytest.raises((ValueError, mx.MXNetError), match=r"read-?only"):
            ours += 10
        assert_array_equal((ours * 2).asnumpy(), [2, 2, 2])


def test_managed_memory_is_borrowed(gpus):
    if gpus:
        theirs = gpus.cupy.from_dlpack(mx.nd.empty(3, mx.gpu(0)))
        theirs.kind = 13
    else:
        cupy = pytest.importorskip("cupy")
        theirs = cupy.ndarray(3, "float32", cupy.cuda.malloc_managed(12))
    theirs.fill(4)
    assert_array_equal(mx.nd.from_dlpack(theirs).sqrt().asnumpy(), [2, 2, 2])


def test_gpus_that_exchange_arrays_become_peers(new_machine):
    machine = new_machine(devices=3)
    mx.nd.ones(3, mx.gpu(0)).copyto(mx.gpu(2))
    assert machine.driver.peers == {(0, 2), (2, 0)}


def test_misaligned_memory_is_not_borrowed(emulated):
    kept = mx.nd.empty(4, mx.gpu(0))
    shifted = emulated.cupy.ndarray((2,), np.dtype("float32"), (kept._array.address + 1, kept))
    with pytest.raises(mx.MXNetError, match="not aligned"):
        mx.nd.from_dlpack(shifted)


@pytest.mark.parametrize("destination", ["cpu", "gpu(0)", "gpu(1)"])
def test_a_copy_waits_for_the_default_stream_of_its_source(emulated, destination):
    x = mx.nd.ones(3, mx.gpu(0))
    view = emulated.cupy.from_dlpack(x)
    emulated.default_streams[0].append(lambda: view.fill(5))
    assert_array_equal(x.copyto(mx.Context(destination)).asnumpy(), [5, 5, 5])


def test_a_copy_to_another_gpu_is_made_before_its_source_changes(two_gpus):
    x = mx.nd.ones(3, mx.gpu(0))
    y = x.as_in_context(mx.gpu(1))
    x[:] = 7
    x.wait_to_read()
    assert_array_equal(y.asnumpy(), [1, 1, 1])


@pytest.mark.parametrize("current", ["cpu", "gpu(0)"])
def test_normalizing_colours_follows_the_image(current):
    def use(context):
        with mx.Context(current):
            normalize = mx.image.ColorNormalizeAug([1, 2, 3], [2, 4, 8])
        return [normalize(mx.nd.array(VALUES[..., :3], context))]

    on_both(use)
