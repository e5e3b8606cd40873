"""Each expression means to `mx.np`, at once and in a graph, what it means to NumPy."""

import numpy
import pytest

import glassnet as mx

_random = numpy.random.default_rng(0)
VALUES = {
    "x": _random.uniform(-2, 2, (2, 3, 4)).astype("float32"),
    "m": (_random.uniform(-1, 1, (3, 3)) + 3 * numpy.eye(3)).astype("float32"),
    "v": numpy.array([0.5, -1.5, 2.5], "float32"),
    "s": numpy.array(1.25, "float32"),
    "odd": numpy.array([numpy.nan, numpy.inf, -numpy.inf, -0.0, 0.0, 1.0], "float32"),
    "none": numpy.zeros((2, 0), "float32"),
    "i": numpy.array([4, 0, 6, 4], "int32"),
    "u": numpy.array([0, 200, 255], "uint8"),
    "b": numpy.array([True, False, True]),
}

EVERYWHERE = """
    m + v; 1 - m; m * s; 2 / m; m % 0.7; 2 ** m; m ** 2; abs(m) ** 0.5; -v; m @ v; none + 1
    i / 3; i * 1.5; i % 3; u > 300; u > -1; i >= 0.5; b + b; b * m; b + 1; ~b; ~i; i & 6; i ^ i
    b & True; True * v
    m > v; v == 0.5; np.maximum(v, 0); np.minimum(m, v); np.hypot(m, 2); np.lcm(i, 6)
    np.arctan2(np.expand_dims(odd, 1), odd); np.copysign(2.0, odd[1:]); np.ldexp(v, 3); np.sqrt(i)
    np.rint(v); np.around(x, 1); np.around(i * 7, -1); np.clip(x, None, 0.5); np.nan_to_num(odd)
    np.isnan(odd); np.isinf(odd); np.isneginf(odd); np.isfinite(i); np.logical_not(v)
    np.hypot(odd, np.inf)
    np.where(b, m, v); np.where(b, 7.0, m); np.where(b, m, 7.0); np.polyval(v, x)
    x.sum(); x.sum(()); x.sum((0, -1), keepdims=True); b.sum(); none.sum(1); np.prod(x, 1)
    x.max(); x.min(1); x.argmax(); x.argmin(1); odd.argmax(); b.any(); np.all(x > -1, 0)
    i.mean(); x.mean(2); x.var(1, ddof=1); i.std(); np.average(m, 1, v); np.cumsum(x, 1)
    np.trace(x, 1, 1, 2); np.diff(x, 2); np.ediff1d(m, 1, v); np.quantile(x, 0.3, (0, 2))
    np.bincount(i); np.bincount(i, minlength=9); np.unique(i, True, True, True)
    x.reshape(4, -1); s.reshape(()); x.T; x.transpose(1, 0, 2); np.moveaxis(x, 0, -1); x.flatten()
    np.squeeze(np.expand_dims(s, 0)); np.atleast_3d(v, m); np.flip(x); np.rot90(x, 3, (1, 2))
    np.roll(x, 5); np.roll(x, (1, -1), (1, 2)); np.broadcast_to(v, (2, 3)); np.resize(m, (2, 7))
    np.tile(v, (2, 2)); np.repeat(m, 2, 0); np.concatenate([m, v], None); np.stack([v, v], 1)
    np.vstack([m, v]); np.hstack([v, s]); np.dstack([m, m]); np.column_stack([m, v])
    np.split(x, 2, 2); np.array_split(x, 3, 2); np.split(v, [1, 9]); np.hsplit(m, [1])
    np.pad(m, 1); np.pad(v, (4, 5), "reflect"); np.pad(m, ((1, 4), (0, 2)), "symmetric")
    np.pad(m, 2, "maximum"); np.pad(v, 4, "wrap"); np.diag(v, -1); np.diag(m, 1); np.diag(m, 5)
    np.diagonal(x, -1, 1, 2); np.tril(x, 1); np.delete(x, slice(0, 3, 2), 2); np.take(x, i)
    np.sort(x, 1); np.argsort(x, None); x[1]; x[:, -1, ::-2]; x[None, 0, 1:]; v[2]
    np.dot(x, np.ones((2, 4, 5))); np.dot(v, v); np.dot(s, m); np.outer(m, v); np.inner(m, v)
    np.tensordot(x, m, (1, 0)); np.matmul(m, x); np.einsum("...ij,ki", x, m); np.einsum("ii", m)
    np.linalg.norm(x); np.linalg.norm(x, 3, 1); np.linalg.norm(m, 1); np.linalg.norm(m, "nuc")
    np.linalg.norm(x, -2, (2, 1), True); np.linalg.norm(v, np.inf); np.linalg.det(m)
    np.linalg.slogdet(m); np.linalg.inv(m); np.linalg.solve(m, v); np.linalg.cholesky(m @ m.T)
    np.linalg.pinv(x); np.linalg.eigvalsh(m, "U"); np.linalg.tensorinv(m, 1)
    s + np.arange(1, 7, 2); s + np.eye(2, 3, 1); s + np.zeros((0, 2)); s + np.full((), 3.0)
    s + np.random.randint(3, 4); s + np.random.randint(3, 4, (2, 0))
    s + np.linspace(0, 1, 4); s + np.logspace(0, 2, 3); s + np.hamming(5); np.full_like(i, 3)
"""
ON_ARRAYS = """
    x[x > 0]; m[b]; m[:, b]; x[[1, 0], :, [2, 3]]; x[..., None]; np.nonzero(m > 0); np.where(b)
    np.meshgrid(v, odd[3:]); np.broadcast_arrays(m, s); np.insert(m, [0, 2], 9, 1)
    np.indices((2, 1)); u + [300, 1, 0]; np.append(i, [1]); np.quantile(x, [0.1, 0.5])
    np.delete(m, [0, 2], 0); np.repeat(v, [2, 0, 1]); np.unravel_index(i, (2, 4)); np.clip(m, v, 3)
    np.histogram(x, 3); np.nanmax(odd); b + [1, 0, 1]
    np.linalg.matrix_power(m, 2); m + [1, 2, 3]
"""


def cases(table):
    return [each.strip() for line in table.strip().splitlines() for each in line.split(";")]


def inputs_of(expression):
    used = compile(expression, "", "eval").co_names
    return {name: value for name, value in VALUES.items() if name in used} or {"s": VALUES["s"]}


class Evaluator(mx.gluon.HybridBlock):
    def __init__(self, expression):
        super().__init__()
        self.expression = expression

    def hybrid_forward(self, F, *args):
        return eval(self.expression, {"np": F.np, **dict(zip(inputs_of(self.expression), args))})


def assert_as_in_numpy(expression, block):
    with numpy.errstate(all="ignore"):
        wanted = eval(expression.replace("u > ", "u.astype(int) > "), {"np": numpy, **VALUES})
    found = block(*map(mx.np.array, inputs_of(expression).values()))
    if not isinstance(wanted, (list, tuple)):
        wanted, found = [wanted], [found]
    for ours, theirs in zip(found, map(numpy.asarray, wanted), strict=True):
        ours = ours if isinstance(ours, mx.np.ndarray) else mx.np.array(numpy.asarray(ours))
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
        numpy.testing.assert_allclose(ours.asnumpy(), theirs, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("expression", cases(EVERYWHERE) + cases(ON_ARRAYS))
def test_at_once(expression):
    assert_as_in_numpy(expression, Evaluator(expression))


@pytest.mark.parametrize("expression", cases(EVERYWHERE))
def test_in_a_graph_that_was_saved(expression, tmp_path):
    block = Evaluator(expression)
    symbols = {name: mx.sym.var(name).as_np_ndarray() for name in inputs_of(expression)}
    result = block(*symbols.values())
    saved = mx.sym.Group(result if isinstance(result, (list, tuple)) else [result]).tojson()
    twin = mx.gluon.SymbolBlock(mx.sym.load_json(saved), list(symbols.values()))
    assert_as_in_numpy(expression, twin)


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("i / i", "float32"), ("i * 1.5", "float32"), ("i.mean()", "float32"), ("i.sum()", "int32"),
        ("b.sum()", "int64"), ("u + i[:3]", "int32"), ("i[:3] + v.astype('float16')", "float16"),
        ("v + v.astype('float64')", "float64"), ("v.argmax()", "int64"), ("np.exp(i)", "float32"),
        ("np.array([1, 2])", "float32"), ("np.arange(3)", "float32"), ("np.array(i)", "int32"),
        ("np.random.randint(3)", "int64"), ("np.full(2, True)", "bool"),
    ],
)  # fmt: skip
def test_dtypes(expression, dtype):
    arrays = {name: mx.np.array(value) for name, value in VALUES.items()}
    assert eval(expression, {"np": mx.np, **arrays}).dtype == dtype


@pytest.mark.parametrize(
    "expression",
    [
        "np.arctan2(m, m.T)", "np.linalg.svd(m[:2])[2]", "np.linalg.svd(m[:, :2])[0]",
        "np.linalg.norm(m, 'nuc')", "np.linalg.solve(m, m[0])", "m[m > 0]", "m.std(0)",
        "np.pad(m, 4, 'symmetric')", "np.insert(m, 1, m[0], 0)", "np.average(m, 0, m[0] ** 2)",
    ],
)  # fmt: skip
def test_gradients_match_differences(expression):
    def loss(values):
        result = eval(expression, {"np": mx.np, "m": values})
        return (result * mx.np.arange(result.size).reshape(result.shape)).sum()

    m = mx.np.array(VALUES["m"], "float64")
    m.attach_grad()
    with mx.autograd.record():
        total = loss(m)
    total.backward()
    steps = (1e-6 * each.reshape(3, 3) for each in mx.np.eye(9, dtype="float64"))
    wanted = [float(loss(m + step) - loss(m - step)) / 2e-6 for step in steps]
    numpy.testing.assert_allclose(m.grad.asnumpy().ravel(), wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("expression", "error", "words"),
    [
        ("none.max()", mx.MXNetError, "no maximum"),
        ("m.reshape(2, -1)", ValueError, "cannot reshape"),
        ("np.split(v, 2)", ValueError, "equal parts"),
        ("m[b[:2]]", IndexError, "boolean index"),
        ("v & v", mx.MXNetError, "integers"),
        ("np.add(v, v, where=False)", NotImplementedError, "where"),
        ("np.add(v, v, out=i[:3])", TypeError, "cannot be written"),
        ("np.bincount(-i)", ValueError, "negative"),
        ("np.unravel_index(i, (2, 2))", ValueError, "outside"),
        ("np.linalg.eig(np.array([[0, -1], [1, 0]]))", mx.MXNetError, "complex"),
        ("np.random.normal(0, v)", ValueError, "scale must be"),
        ("np.random.gamma(0)", ValueError, "shape must be"),
        ("np.random.choice(2, 3, replace=False)", mx.MXNetError, "too few"),
    ],
)
def test_mistakes_are_named(expression, error, words):
    arrays = {name: mx.np.array(value) for name, value in VALUES.items()}
    with pytest.raises(error, match=words):
        eval(expression, {"np": mx.np, **arrays})
