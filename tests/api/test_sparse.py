import pickle
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd
from glassnet.ndarray import sparse

pytestmark = pytest.mark.filterwarnings("error")  # so nothing is made dense unnoticed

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


def test_a_lazy_update_leaves_the_other_rows_alone():
    weight, momentum = nd.ones((3, 3)), nd.ones((3, 3))
    nd.sgd_mom_update(weight, made(A, "row_sparse"), momentum, lr=1, momentum=0.5, out=weight)
    check(momentum, "default", np.where([[1], [0], [1]], 0.5 - A, 1))
    check(weight, "default", np.where([[1], [0], [1]], 1.5 - A, 1))
    with pytest.warns(UserWarning, match="dense copy"):
        eager = nd.sgd_update(nd.ones((3, 3)), made(A, "row_sparse"), 1, 1, lazy_update=False)
    check(eager, "default", -A)


@both_formats
def test_other_operators_warn_once(stype):
    array = made(A, stype)
    for compute, expected in (
        (lambda: nd.concat(array, array, dim=0), np.vstack([A, A])),
        (lambda: array + 1, A + 1),
        (lambda: nd.array(B) * array, B * A),
        (lambda: array.T, A.T),
        (lambda: mx.sym.relu(mx.sym.var("x")).eval(x=array)[0], A),
    ):
        with pytest.warns(UserWarning, match="dense copy") as caught:
            check(compute(), "default", expected)
        assert len(caught) == 1


def test_a_module_is_fed_csr_batches():
    batches = mx.io.NDArrayIter(made(A, "csr"), batch_size=2)
    assert [batch.data[0].stype for batch in batches] == ["csr", "csr"]
    module = mx.mod.Module(mx.sym.var("data") * 2, label_names=None)
    module.bind(batches.provide_data, for_training=False)
    module.init_params()
    with pytest.warns(UserWarning, match="dense copy"):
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
        nd.dot(made(A, "csr"), nd.array(B))
