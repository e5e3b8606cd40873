import itertools
import pickle
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd
from glassnet.ndarray import sparse

WIDE = 2**40  # no dense copy of an array with such an axis could be made
A = np.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]], "float32")
B = np.array([[4, 1, 0], [0, 5, 0], [0, 0, 0]], "float32")
both_formats = pytest.mark.parametrize("stype", ["csr", "row_sparse"])


def made(values, stype):
    return nd.array(values).tostype(stype)


def check(array, stype, expected):
    assert array.stype == stype and array.shape == np.shape(expected)
    assert_allclose(array.asnumpy(), expected, rtol=1e-6)
    if stype != "default":
        array.check_format()


def test_every_way_to_make_a_csr_matrix():
    for source in (
        A,
        nd.array(A),
        made(A, "row_sparse"),
        scipy.sparse.coo_matrix(A),
        ([1, 2, 3], [1, 0, 2], [0, 1, 1, 3]),
        ([2, 1, 1, 2], ([2, 0, 2, 2], [0, 1, 2, 2])),
    ):
        matrix = sparse.csr_matrix(source)
        parts = [each.asnumpy().tolist() for each in (matrix.data, matrix.indices, matrix.indptr)]
        assert parts == [[1, 2, 3], [1, 0, 2], [0, 1, 1, 3]] and matrix.dtype == np.float32
    assert_array_equal(matrix.asscipy().toarray(), A)
    check(nd.array(scipy.sparse.csc_matrix(A)), "csr", A)
    assert repr(matrix) == "\n<CSRNDArray 3x3 @cpu(0)>"


def test_row_sparse_arrays():
    array = sparse.row_sparse_array((A[[0, 2]], [0, 2]))
    check(array, "row_sparse", A)
    kept = sparse.retain(array, nd.array([1, 2]))
    check(kept, "row_sparse", A * [[0], [1], [1]])
    assert_array_equal(kept.indices, [1, 2])
    assert sparse.zeros("row_sparse", (2**40, 2, 3)).data.shape == (0, 2, 3)


@both_formats
def test_copies_and_assignment(stype):
    array, target = nd.cast_storage(nd.array(A), stype), nd.zeros((3, 3), stype=stype)
    for copy in array.copy(), array.astype("float16"), pickle.loads(pickle.dumps(array)):
        check(copy, stype, A)
    check(array.copyto(target), stype, A)
    target += array
    check(target, stype, 2 * A)
    target[:] = B
    check(target, stype, B)
    check(nd.exp(nd.array(A), out=target), stype, np.exp(A))
    check(array.copyto(nd.ones((3, 3))), "default", A)


@both_formats
def test_arithmetic_stays_sparse(stype):
    a, b = made(A, stype), made(B, stype)
    for result, expected in (
        (a + b, A + B),
        (sparse.subtract(a, b), A - B),
        (a * b, A * B),
        (a * nd.array(B), A * B),
        (a * nd.array(B[:1]), A * B[:1]),
        (2 * a / 4, A / 2),
        (-nd.sqrt(a), -np.sqrt(A)),
        (nd.add_n(a, b, a), 2 * A + B),
        (a * nd.zeros_like(a), A * 0),
    ):
        check(result, stype, expected)


def test_slices_of_a_csr_matrix():
    matrix = made(A, "csr")
    check(matrix[-1], "csr", A[2:])
    check(matrix[1:], "csr", A[1:])
    check(matrix[::-2], "csr", A[::-2])
    check(matrix.slice((1, 1), (None, 3)), "csr", A[1:, 1:])


def test_products():
    csr, dense = made(A, "csr"), nd.array(B)
    check(nd.dot(csr, dense), "default", A @ B)
    check(nd.dot(csr, dense[0]), "default", A @ B[0])
    check(sparse.dot(rhs=made(B, "row_sparse"), lhs=csr), "default", A @ B)
    check(nd.dot(csr, dense, transpose_a=True), "row_sparse", A.T @ B)
    check(nd.dot(dense, csr, transpose_b=True), "csr", B @ A.T)
    check(nd.dot(dense, csr, forward_stype="default"), "default", B @ A)
    wide = sparse.csr_matrix(([2], [7], [0, 1]), shape=(1, 2**40))
    gradient = nd.dot(wide, nd.ones((1, 2)), transpose_a=True)
    assert (gradient.indices.asscalar(), gradient.data.asnumpy().tolist()) == (7, [[2, 2]])


@pytest.mark.parametrize("lhs", ["csr", "row_sparse", "default"])
@pytest.mark.parametrize("rhs", ["csr", "row_sparse", "default"])
def test_products_of_all_formats(lhs, rhs):
    for a, b, wanted in itertools.product((0, 1), (0, 1), ("csr", "row_sparse", "default")):
        options = {"transpose_a": a, "transpose_b": b, "forward_stype": wanted}
        expected = (A.T if a else A) @ (B.T if b else B)
        check(nd.dot(made(A, lhs), made(B, rhs), **options), wanted, expected)
    with pytest.raises(mx.MXNetError, match="dot"):
        nd.dot(made(A, lhs), made(B[:2], rhs))


@both_formats
@pytest.mark.parametrize("name", ["sum", "mean", "norm", "_square_sum"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_reductions_equal_the_dense_ones(stype, name, dtype):
    reduce, dense = getattr(nd._internal if name[0] == "_" else nd, name), nd.array(A, dtype=dtype)
    variants = [{"ord": 1}, {"out_dtype": "float64"}] if name == "norm" else [{"exclude": True}]
    for options in [{}, {"axis": 0}, {"axis": -1, "keepdims": True}, *variants]:
        options = options if options not in variants else {"axis": 1, **options}
        found, expected = reduce(dense.tostype(stype), **options), reduce(dense, **options)
        assert found.dtype == expected.dtype
        assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=1e-6)


def test_no_operator_with_a_sparse_form_makes_a_dense_copy():
    x = sparse.csr_matrix(([3, -4, 1], [7, WIDE - 1, 7], [0, 2, 3]), shape=(2, WIDE))
    for result, expected in (
        (x.norm(axis=1), [5, 1]),
        (x.sum(), [0]),
        (nd.contrib.getnnz(x, axis=1), [2, 1]),
        (x.clip(-1, 2).data, [2, -1, 1]),
        ((x > 0).data, [1, 0, 1]),
        (nd.multiply(x, 2).data, [6, -8, 2]),
        ((x / nd.array([[1], [2]])).data, [3, -4, 0.5]),
        (nd.concat(x, x[:1], dim=0).indptr, [0, 2, 3, 5]),
        (nd.take(x, nd.array([1, 9, 0])).data, [1, 1, 3, -4]),
        (nd.dot(nd.ones((1, 2)), x).data, [4, -4]),
        (nd.dot(x, sparse.row_sparse_array(([[2]], [7]), shape=(WIDE, 1))), [[6], [2]]),
    ):
        assert_allclose(result.asnumpy(), expected)
    table = sparse.row_sparse_array(([[3, 4]], [7]), shape=(WIDE, 2))
    assert table.norm().asscalar() == 5
    check(nd.Embedding(nd.array([7, 8]), table, WIDE, 2), "default", [[3, 4], [0, 0]])


@both_formats
def test_writes_in_place(stype):
    array = made(A, stype)
    alias, copy = array.detach(), array.copy()
    array %= 2
    check(alias, stype, A % 2)
    array[:] = made(B, stype)
    assert_array_equal(array.indices, made(B, stype).indices)
    nd.sgd_update(array, nd.array(A), lr=1, out=array)
    check(alias, stype, B - A)
    check(copy, stype, A)


def test_adding_rows_in_place():
    dense = nd.ones((3, 3))
    assert nd.elemwise_sub(dense, made(A, "row_sparse"), out=dense) is dense
    check(dense, "default", 1 - A)


def test_a_lazy_update_leaves_the_other_rows_alone():
    weight, momentum = nd.ones((3, 3)), nd.ones((3, 3))
    nd.sgd_mom_update(weight, made(A, "row_sparse"), momentum, lr=1, momentum=0.5, out=weight)
    check(momentum, "default", np.where([[1], [0], [1]], 0.5 - A, 1))
    check(weight, "default", np.where([[1], [0], [1]], 1.5 - A, 1))
    eager = nd.sgd_update(nd.ones((3, 3)), made(A, "row_sparse"), 1, 1, lazy_update=False)
    check(eager, "default", -A)


@both_formats
def test_other_operators_work_on_dense_copies(stype):
    array = made(A, stype)
    for compute, expected in (
        (lambda: nd.concat(array, array, dim=1), np.hstack([A, A])),
        (lambda: array + 1, A + 1),
        (lambda: nd.array(B) * array, B * A),
        (lambda: array.T, A.T),
        (lambda: mx.sym.exp(mx.sym.var("x")).eval(x=array)[0], np.exp(A)),
    ):
        check(compute(), "default", expected)


def test_a_module_is_fed_csr_batches():
    batches = mx.io.NDArrayIter(made(A, "csr"), batch_size=2)
    assert [batch.data[0].stype for batch in batches] == ["csr", "csr"]
    module = mx.mod.Module(mx.sym.var("data") * 2, label_names=None)
    module.bind(batches.provide_data, for_training=False)
    module.init_params()
    check(module.predict(batches), "default", 2 * A)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (([1], [3], [0, 1, 1]), r"index 3 is not in range\(3\)"),
        (([1], [0], [0, 2, 1]), "indptr decreases"),
        (([1], [0], [0, 1, 9]), "indptr does not run from 0 to 1"),
        (([1, 2], [0], [0, 1, 1]), "data has shape"),
        (([1, 2], [0, 0], [0, 2, 2]), "do not ascend|repeated"),
    ],
)
def test_wrong_indices_are_never_followed(parts, message):
    matrix = sparse.csr_matrix(parts, shape=(2, 3))
    for use in matrix.check_format, matrix.asnumpy, lambda: nd.dot(matrix, nd.ones((3, 1))):
        with pytest.raises(mx.MXNetError, match=message):
            use()


def test_unsorted_indices_fail_the_check_but_compute():
    matrix = sparse.csr_matrix(([1, 2], [2, 0], [0, 2]))
    with pytest.raises(mx.MXNetError, match="do not ascend"):
        matrix.check_format()
    check(matrix + matrix, "csr", [[4, 0, 2]])


def test_without_scipy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.sparse", None)
    with pytest.raises(mx.MXNetError, match=r"glassnet\[sparse\]"):
        nd.dot(made(A, "csr"), made(B, "csr"))
    check(nd.dot(made(A, "csr"), nd.array(B)), "default", A @ B)
