"""The order in which a reduction folds its elements."""

import numpy as np
import pytest

import glassnet as mx


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("fold", ["sum", "prod"])
@pytest.mark.parametrize(
    ("left", "right", "axes"),
    [
        ((3, 1, 5), (1, 40, 1), (0, 2)),
        ((3, 1, 5, 2), (1, 40, 1, 1), (0, 2, 3)),
        ((1, 3, 1, 5), (6, 1, 7, 1), (1, 3)),
        ((3, 1, 5, 1), (1, 6, 1, 7), (0, 2)),
    ],
)
def test_a_monitor_changes_no_bit_of_a_reduction(left, right, axes, fold, dtype):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=shape).astype(dtype) for shape in (left, right))
    symbol = getattr(mx.sym, fold)(mx.sym.broadcast_add(mx.sym.var("a"), mx.sym.var("b")), axes)
    arrays = {"a": mx.nd.array(a, dtype=dtype), "b": mx.nd.array(b, dtype=dtype)}
    plain, watched = (symbol.bind(mx.cpu(), arrays) for _ in range(2))
    watched.set_monitor_callback(lambda name, array: None)
    result = plain.forward()[0].asnumpy()
    np.testing.assert_allclose(result, getattr(np, fold)(a + b, axes), rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(watched.forward()[0].asnumpy(), result)
