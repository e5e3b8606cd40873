"""Making, copying, viewing and indexing arrays."""

import copy
import ctypes
import pickle

import numpy as np
import pytest
from every_dtype import BY_CODE
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd

CUBE = np.arange(24, dtype="float32").reshape(2, 3, 4)
at = np.s_


def same(array, values, dtype="float32"):
    assert_array_equal(array.asnumpy(), np.asarray(values, dtype), strict=True)


def writes_through(view, array):
    view[:] = -1
    return bool((array.asnumpy() == -1).any())


@pytest.mark.parametrize(
    "source", [[[1, 2]], range(3), np.arange(6).reshape(2, 3).T, np.ones(2, ">f8"), 3, [], ["1.5"]]
)
def test_array_is_float32_by_default(source):
    same(nd.array(source), source)


@pytest.mark.parametrize("dtype", BY_CODE)
def test_dtypes_are_kept(dtype):
    array = nd.array([0, 1], dtype=dtype)
    assert array.dtype is dtype.type
    for kept in nd.array(array), array.copy(), pickle.loads(pickle.dumps(array)), array[::-1][::-1]:
        same(kept, [0, 1], dtype)


@pytest.mark.parametrize("source", [[[1, 2], [3]], ["one"], [1j], None, [1, None], {1: 2}])
def test_array_refuses_what_is_not_numbers(source):
    with pytest.raises(TypeError, match=r"not an array of numbers|cannot hold"):
        nd.array(source)


def test_copies_share_nothing():
    source = np.zeros(2, "float32")
    array = nd.array(source)
    source[0] = array.asnumpy()[1] = np.asarray(array)[1] = 1
    for made in array.copy(), copy.copy(array), copy.deepcopy(array), array.astype("float32"):
        made[:] = 1
    same(array, [0, 0])


def test_filled_arrays():
    same(nd.zeros(2), [0, 0])
    same(nd.ones([1, np.int64(2)], dtype=np.int8), [[1, 1]], "int8")
    same(nd.full((2,), 2**40 + 1, dtype="int64"), [2**40 + 1] * 2, "int64")
    same(nd.zeros((0, 3)), np.zeros((0, 3)))
    out = nd.empty(2, dtype="int32")
    assert nd.full(2, 7, out=out) is out
    same(out, [7, 7], "int32")


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: nd.zeros((2, -1)), "negative"),
        (lambda: nd.zeros(2.5), "integer"),
        (lambda: nd.zeros((1,) * 33), "at most 32 axes"),
        (lambda: nd.zeros((2**40, 2**40)), "cannot allocate"),
        (lambda: nd.zeros(1, dtype="complex64"), "not supported"),
        (lambda: nd.zeros(2, out=nd.ones(3)), r"out has \(3,\)"),
        (lambda: nd.zeros(1, stype="csr"), "a csr array has two axes"),
        (lambda: nd.ones(2).copyto(nd.ones((1, 2))), "cannot copy"),
    ],
)
def test_refusals_name_their_cause(make, message):
    with pytest.raises(mx.MXNetError, match=message):
        make()


def test_printing():
    assert repr(nd.ones((1, 2), mx.cpu(1))) == "\n[[1. 1.]]\n<NDArray 1x2 @cpu(1)>"


def test_scalars_and_truth():
    assert type(nd.array([[2]]).asscalar()) is np.float32
    assert [bool(nd.array(each)) for each in ([2], [0], [])] == [True, False, False]
    for convert in bool, nd.NDArray.asscalar:
        with pytest.raises(ValueError, match=r"shape \(2,\)"):
            convert(nd.ones(2))


def test_contexts_and_conversions():
    array = nd.array([1.7, -1.7])
    assert array.as_in_context("cpu") is array.astype("float32", copy=False) is array
    assert array.as_in_context(mx.cpu(1))[0].context == mx.cpu(1)
    same(array.astype(np.int32), [1, -1], "int32")
    same(array.copyto(nd.zeros(2, dtype="uint8")), [1, 255], "uint8")


SHARED = [0, -1, at[1:], at[:], ..., None, (0, 1), at[0, 1:3], at[1:, 2], at[1, None, 1, 1:]]
COPIED = [at[:, 1], at[::-1], at[0, 0, ::2], at[..., 0], [1, 0], at[:, [0, 1], [1, 2]]]
COPIED += [at[0, :, [1, 2]], np.array([[-1], [0]])]


@pytest.mark.parametrize("key", SHARED + COPIED, ids=str)
def test_indexing_follows_numpy(key):
    array, expected = nd.array(CUBE), CUBE.copy()
    same(array[key], CUBE[key])
    array[key] = nd.array(-CUBE[key])
    expected[key] *= -1
    same(array, expected)


@pytest.mark.parametrize("keys, shared", [(SHARED, True), (COPIED, False)])
def test_only_adjacent_elements_are_shared(keys, shared):
    for key in keys:
        array = nd.array(CUBE)
        assert writes_through(array[key], array) == shared, key


def test_one_element_keeps_an_axis():
    array = nd.array(CUBE)
    same(array[1, 2, 3], [23])
    same(array[1][2][-1], [23])
    assert [item.shape for item in array[0, 0]] == [(1,)] * 4
    assert writes_through(array[1, 2, 3], array)


def test_empty_selections():
    array = nd.array(CUBE)
    for key in at[5:], at[1:0], at[:, 3:], []:
        same(array[key], CUBE[key])


def test_float_arrays_are_positions():
    same(nd.array(CUBE)[nd.array([1.5, 0])], CUBE[[1, 0]])


@pytest.mark.parametrize("key", [2, -3, [2], (0, 0, 0, 0), at[:, 3]], ids=str)
def test_positions_outside_the_array_are_refused(key):
    array = nd.array(CUBE)
    with pytest.raises(IndexError):
        array[key]
    with pytest.raises(IndexError):
        array[key] = 0
    same(array, CUBE)


def test_masks_are_refused_as_ambiguous():
    with pytest.raises(ValueError, match="ambiguous"):
        nd.ones(2)[np.array([True, False])]


def test_assignment_broadcasts_converts_and_may_overlap():
    array = nd.array([0, 1, 2, 3], dtype="int32")
    array[1:] = array[:-1]
    same(array, [0, 0, 1, 2], "int32")
    array[:2] = nd.array([[7.9]])
    array.slice_assign_scalar(-1, (3,), (None,), ())
    same(array, [7, 7, 1, -1], "int32")


def test_a_write_through_any_view_changes_the_version():
    array = nd.array(CUBE)
    for view in array[1], array.reshape(-1), array.detach():
        before = array._array.storage.version
        view[0] = 1
        assert array._array.storage.version != before


@pytest.mark.parametrize(
    "args, kwargs, shape",
    [
        ((4, 6), {}, (4, 6)),
        (([-1, 2],), {}, (12, 2)),
        ((0, -1), {}, (2, 12)),
        ((), {"shape": (-3, -2)}, (6, 4)),
        ((-1, 0), {"reverse": True}, (6, 4)),
    ],
)
def test_reshape_is_a_view(args, kwargs, shape):
    array = nd.array(CUBE)
    view = array.reshape(*args, **kwargs)
    same(view, CUBE.reshape(shape))
    assert writes_through(view, array)


@pytest.mark.parametrize("shape", [(2, 2), (5, 5), (-1, 5), ()])
def test_reshape_keeps_the_number_of_elements(shape):
    with pytest.raises(ValueError, match="cannot reshape"):
        nd.array(CUBE).reshape(shape)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(
    "method, args, shape",
    [("flatten", (), (2, 3)), ("expand_dims", (-1,), (2, 1, 3, 1)), ("squeeze", (), (2, 3))],
)
def test_other_reshapes_share_on_request(method, args, shape, inplace):
    array = nd.ones((2, 1, 3))
    result = getattr(array, method)(*args, inplace=inplace)
    assert result.shape == shape
    assert writes_through(result, array) == inplace


def test_broadcast_methods_add_axes():
    row = nd.array([1, 2])
    same(row.broadcast_to((3, 0)), [[1, 2]] * 3)
    same(row.broadcast_like(nd.zeros((1, 2))), [[1, 2]])
    with pytest.raises(ValueError, match="cannot broadcast"):
        row.broadcast_to((2, 3))


def test_a_handle_gives_the_array_back():
    array = nd.ones(2, mx.cpu(1))
    again = nd.NDArray(ctypes.cast(array, mx.base.NDArrayHandle), writable=False)
    array[0] = 5
    same(again, [5, 1])
    assert again.context == mx.cpu(1)


def test_a_stale_or_invented_handle_is_refused():
    for handle in nd.ones(1).handle, mx.base.NDArrayHandle(2**40), mx.base.NDArrayHandle(), [1]:
        with pytest.raises(mx.MXNetError, match="not the handle of a live NDArray"):
            nd.NDArray(handle)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.__setitem__(0, 2),
        lambda x: x[:1].__setitem__(0, 2),
        lambda x: x.reshape(-1).__iadd__(1),
        lambda x: nd.zeros(2).copyto(x),
        lambda x: nd.negative(x, out=x),
        lambda x: nd.random.uniform(out=x),
        lambda x: nd.NDArray(x.handle).__setitem__(0, 2),
        lambda x: nd.sgd_mom_update(nd.ones(2), nd.ones(2), x, lr=1),
    ],
)
def test_a_read_only_array_cannot_be_changed(change):
    array = nd.ones(2)
    with pytest.raises(ValueError, match="read-only"):
        change(nd.NDArray(array.handle, writable=False))
    same(array, [1, 1])
