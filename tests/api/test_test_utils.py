import bz2
import gzip
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import glassnet as mx
from glassnet import test_utils as utils

X, Y = mx.sym.var("x"), mx.sym.var("y")
GRID = np.arange(1.0, 7).reshape(2, 3)


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def test_tolerances_follow_the_coarser_dtype():
    assert utils.get_tols(GRID, GRID.astype("float16"), None, None) == (0.01, 0.1)
    assert utils.get_tols(GRID, 1.0, {np.float64: 3}, 0.5) == (3, 0.5)
    assert utils.almost_equal(mx.nd.array(GRID), GRID + 5e-4)
    assert not utils.almost_equal(GRID, GRID + 5e-4)


def test_a_difference_is_located():
    other = GRID.copy()
    other[1, 2] = 9
    with pytest.raises(AssertionError, match=r"differ in 1 of 6 .*\n  at \(1, 2\): 6.0 and 9.0"):
        utils.assert_almost_equal(mx.nd.array(GRID), other)
    utils.assert_almost_equal_with_err(GRID, other, etol=0.2)
    other[1, 2] = np.nan
    utils.assert_almost_equal_ignore_nan(GRID, other)
    with pytest.raises(AssertionError, match="differ"):
        utils.assert_almost_equal(other, other)
    with pytest.raises(AssertionError, match=r"a has shape \(2, 3\), but b has \(3,\)"):
        utils.assert_almost_equal(GRID * 0, np.zeros(3), use_broadcast=False)


def test_sameness():
    array = mx.nd.array(GRID)
    assert utils.same(array, GRID) and not utils.same(array, GRID[0])
    assert utils.same_array(array, array.reshape(2, 3))
    assert not utils.same_array(array, array.copy())
    assert utils.same_symbol_structure(X + Y, Y + X)
    assert not utils.same_symbol_structure(X + Y, X * Y)


def test_forward_checker():
    np.testing.assert_array_equal(utils.simple_forward(X * 2, x=GRID), GRID * 2)
    (output,) = utils.check_symbolic_forward(X - Y, [GRID * 3, GRID], [GRID * 2], dtype="asnumpy")
    assert output.dtype == np.float64
    with pytest.raises(AssertionError, match="_output and its expectation differ"):
        utils.check_symbolic_forward(X - Y, {"x": GRID, "y": GRID}, [GRID])


@pytest.mark.parametrize("request_", ["write", "add", {"x": "add", "y": "null"}])
def test_backward_checker(request_):
    location, heads = [GRID, GRID + 1], [GRID]
    right = [GRID * (GRID + 1), GRID * GRID]
    assert "x" in utils.check_symbolic_backward(X * Y, location, heads, right, grad_req=request_)
    with pytest.raises(AssertionError, match="the gradient of x"):
        utils.check_symbolic_backward(X * Y, location, heads, right[::-1], grad_req=request_)


def test_numeric_gradients_tell_right_from_wrong():
    utils.check_numeric_gradient(mx.sym.Group([mx.sym.tanh(X / 4) * Y, X]), [GRID, GRID])
    wrong = X * mx.sym.BlockGrad(Y)
    utils.check_numeric_gradient(wrong, [GRID, GRID], grad_nodes=["x"], dtype=np.float64)
    with pytest.raises(AssertionError, match="the gradient of y and its finite differences"):
        utils.check_numeric_gradient(wrong, [GRID, GRID])
    slopes = utils.numeric_grad((X * X).simple_bind(mx.cpu(), x=(2, 3)), {"x": GRID}, eps=0.1)
    np.testing.assert_allclose(slopes["x"], 2 * GRID, rtol=1e-4)


def test_consistency_checker():
    bindings = [
        {"ctx": mx.cpu(), "x": (2, 3), "y": (2, 3), "type_dict": {"x": dtype, "y": dtype}}
        for dtype in (np.float32, np.float64)
    ]
    product = mx.sym.elemwise_mul(X, Y, name="product")
    found = utils.check_consistency(product, bindings, arg_params={"x": GRID, "y": GRID})
    assert list(found) == ["product_output", "x", "y"] and found["x"].dtype == np.float64
    np.testing.assert_array_equal(found["x"].asnumpy(), GRID**3)
    unlike = [X * mx.sym.BlockGrad(Y), product]
    with pytest.raises(AssertionError, match="y of binding 0"):
        utils.check_consistency(unlike, bindings)
    with pytest.warns(UserWarning, match="y of binding 0"):
        utils.check_consistency(unlike, bindings, raise_on_err=False)


def test_samples():
    assert {utils.rand_shape_2d(2, 1) for _ in range(30)} == {(1, 1), (2, 1)}
    assert [each.shape for each in utils.random_arrays((2,), ())] == [(2,), ()]
    for stype in "csr", "row_sparse":
        array = utils.rand_ndarray(
            (200, 3),
            stype,
            0.25,
        )
        assert array.stype == stype and 0.15 < (array.asnumpy() > 0).mean() < 0.35
    assert utils.np_reduce(GRID, (0, -1), True, np.sum).tolist() == [[21]]
    assert utils.collapse_sum_like(GRID, (2, 1)).tolist() == [[6], [15]]
    assert utils.create_2d_tensor(2, 2).asnumpy().tolist() == [[0, 0], [1, 1]]


def test_dummy_iterator_repeats_one_batch():
    batches = utils.DummyIter(mx.io.NDArrayIter(GRID, batch_size=1))
    assert batches.provide_data[0].shape == (1, 3)
    assert [next(batches).data[0].asnumpy().tolist() for _ in range(3)] == [[[1, 2, 3]]] * 3


def test_retry_and_environment():
    seen = []

    @utils.retry(3)
    def fails():
        with utils.environment("GLASSNET_TEST_VALUE", "1"):
            seen.append(os.environ["GLASSNET_TEST_VALUE"])
            raise AssertionError

    utils.assert_exception(fails, AssertionError)
    assert seen == ["1"] * 3 and "GLASSNET_TEST_VALUE" not in os.environ


def test_data_sets_that_are_already_there_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    with zipfile.ZipFile("data/mnist.zip", "w") as archive:
        for part in "train", "t10k":
            for name, shape in ("images-idx3", (2, 28, 28)), ("labels-idx1", (2,)):
                header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
                contents = header + np.full(shape, 51, np.uint8).tobytes()
                archive.writestr(f"{part}-{name}-ubyte", contents)
                (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(contents))
    mnist = utils.get_mnist()
    assert mnist["test_data"].shape == (2, 1, 28, 28) and mnist["train_label"].tolist() == [51, 51]
    assert (mnist["train_data"] == np.float32(0.2)).all()
    assert [next(each).data[0].shape for each in utils.get_mnist_iterator(2, (784,))] == [
        (2, 784)
    ] * 2

    (tmp_path / "data" / "a.bz2").write_bytes(bz2.compress(b"text"))
    utils.get_bz2_data("data", "a", "file:///absent", "a.bz2")
    assert Path(utils.download("file:///absent/a", dirname="data")).read_bytes() == b"text"
    with pytest.raises(ValueError, match="http"):
        utils.download("file:///absent/a", dirname="data", overwrite=True)


def test_sparse_samples_follow_their_options():
    array, (values, rows) = utils.rand_sparse_ndarray(
        (4, 2), "row_sparse", rsp_indices=[1, 3], data_init=2, modifier_func=lambda x: -x
    )
    assert array.asnumpy()[:, 0].tolist() == [0, -2, 0, -2] and values.shape == (len(rows), 2)
    _, (indptr, _, _) = utils.rand_sparse_ndarray((5, 9), "csr", 0.4, distribution="powerlaw")
    assert np.diff(indptr.asnumpy()).tolist() == [2, 4, 8, 3, 1]
    assert utils.create_sparse_array((6, 5), "csr", 1, density=0.5).asnumpy().sum() == 15
    assert not utils.create_sparse_array_zd((6, 5), "row_sparse", 1).asnumpy().any()


def test_a_generator_is_told_from_one_of_another_distribution():
    random = np.random.default_rng(0)
    buckets = utils.gen_buckets_probs_with_ppf(lambda share: share, 4)
    assert len(utils.verify_generator(random.random, *buckets, nsamples=2000)) == 5
    with pytest.raises(AssertionError, match="do not follow"):
        utils.verify_generator(lambda n: random.random(n) ** 2, *buckets, nsamples=2000)
    assert utils.chi_square_check(lambda n: np.arange(n) % 2, [0, 1], [0.5, 0.5], 10)[0] == 1
    normal = random.standard_normal
    assert utils.mean_check(normal, 0, 1, 2000) and not utils.mean_check(normal, 0.2, 1, 2000)
    assert utils.var_check(normal, 1, 2000) and not utils.var_check(normal, 1.2, 2000)


def test_random_matrices_have_real_eigenvalues():
    general = utils.new_matrix_with_real_eigvals_nd((2, 3, 4, 4))
    symmetric = utils.new_sym_matrix_with_real_eigvals_nd((2, 4, 4))
    assert general.shape == (2, 3, 4, 4) and np.isreal(np.linalg.eigvals(general)).all()
    np.testing.assert_allclose(symmetric, symmetric.swapaxes(1, 2), atol=1e-12)


def test_optimizers_are_compared():
    def sgd(momentum):
        return mx.optimizer.SGD(learning_rate=0.1, momentum=momentum, wd=momentum)

    utils.compare_optimizer(sgd(0.9), sgd(0.9), [(2, 3), (4,)], np.float32)
    with pytest.raises(AssertionError, match="differ"):
        utils.compare_optimizer(sgd(0.9), sgd(0.5), (2, 3), np.float32)


def test_hybridizing_is_checked():
    def block(eager_factor):
        return lambda: mx.gluon.nn.HybridLambda(
            lambda F, x: x * (eager_factor if F is mx.nd else 2)
        )

    data = [mx.nd.array(GRID)]
    utils.check_gluon_hybridize_consistency(block(2), data, lambda x: 2 * x)
    with pytest.raises(AssertionError, match="differ"):
        utils.check_gluon_hybridize_consistency(block(3), data)


def test_gradients_of_rank_zero_are_checked():
    utils.check_symbolic_backward(X * 3, [np.ones(())], [np.ones(())], [np.full((), 3)])
    utils.check_numeric_gradient(X * X, [np.ones(())], rtol=1e-2)
