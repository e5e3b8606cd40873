import numpy as np
import pytest

import glassnet as mx

contrib = mx.nd.contrib
VALUES = np.array([1.0, -2, 4])


def arrays(mixed):
    """Weight, gradient, mean and variance, and for mixed precision the master weight."""
    narrow = [mx.nd.array(each, dtype="float16" if mixed else None) for each in (VALUES, -VALUES)]
    return [*narrow, mx.nd.zeros(3), mx.nd.zeros(3), *[mx.nd.array(VALUES)] * mixed]


@pytest.mark.parametrize("mp", ["", "mp_"])
def test_adamw(mp):
    def expected(lr, wd, eta):
        return VALUES + eta * (lr * np.sign(VALUES) * 0.1 / 0.001**0.5 - wd * VALUES)

    single, *several = (arrays(bool(mp)) for _ in range(3))
    getattr(contrib, f"{mp}adamw_update")(*single, 2, lr=0.5, eta=0.1, wd=0.2, out=single[0])
    lists = list(zip(*several))
    update = getattr(contrib, f"multi_{mp}adamw_update")
    update(*lists, mx.nd.array([2]), [0.5, 0.3], [0.2, 0], [0.1, 1], out=lists[0])
    wanted = [expected(0.5, 0.2, 0.1)] * 2 + [expected(0.3, 0, 1)]
    for (weight, _, mean, *_), want in zip([single, *several], wanted):
        np.testing.assert_allclose(weight.asnumpy(), want, rtol=2e-3)
        np.testing.assert_allclose(mean.asnumpy(), -0.2 * VALUES, rtol=1e-5)


@pytest.mark.parametrize("mp", ["", "mp_"])
def test_lamb(mp):
    lists, rates = list(zip(arrays(bool(mp)), arrays(bool(mp)))), [0.1, 0.2]
    update = getattr(contrib, f"multi_{mp}lamb_update")
    update(*lists, [1, 1], rates, [0, 0], out=lists[0])
    step = np.sign(VALUES) * np.linalg.norm(VALUES) / 3**0.5
    for weight, rate in zip(lists[0], rates):
        np.testing.assert_allclose(weight.asnumpy(), VALUES + rate * step, rtol=2e-3)
    with pytest.raises(mx.MXNetError, match="one array per weight"):
        update(lists[0][:1], *lists[1:], [1, 1], rates, [0, 0])


def test_sparse_embedding_takes_a_row_sparse_table():
    table = mx.nd.array([[0, 0], [1, 2]]).tostype("row_sparse")
    rows = contrib.SparseEmbedding(mx.nd.array([1, 0]), table, input_dim=2, output_dim=2)
    assert rows.asnumpy().tolist() == [[1, 2], [0, 0]]
