"""At least one sample of every tensor operator, with its meaning in plain NumPy."""

import math

import numpy as np
from private_update_samples import private_updates
from tensor_sampling import INF, NAN, array, exact, literal, positive, rand, sample
from update_samples import updates


def _unary():
    erf = np.vectorize(math.erf)
    anywhere = {
        "negative": np.negative, "abs": np.abs, "square": np.square, "sign": np.sign,
        "relu": lambda x: np.maximum(x, 0), "logical_not": np.logical_not, "floor": np.floor,
        "ceil": np.ceil, "trunc": np.trunc, "fix": np.trunc, "round": np.round, "rint": np.rint,
        "_contrib_round_ste": np.round, "_contrib_sign_ste": np.sign, "cbrt": np.cbrt,
        "exp": np.exp, "expm1": np.expm1, "erf": erf, "sin": np.sin, "cos": np.cos,
        "arctan": np.arctan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
        "arcsinh": np.arcsinh, "degrees": np.degrees, "radians": np.radians,
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "softsign": lambda x: x / (1 + abs(x)),
        "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1), "_copy": np.copy,
        "BlockGrad": np.copy, "_contrib_gradientmultiplier": np.copy, "zeros_like": np.zeros_like,
        "ones_like": np.ones_like, "_contrib_div_sqrt_dim": lambda x: x / 7**0.5,
    }  # fmt: skip
    above_zero = {
        "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5, "rcbrt": lambda x: 1 / np.cbrt(x),
        "reciprocal": np.reciprocal, "log": np.log, "log2": np.log2, "log10": np.log10,
        "log1p": np.log1p, "gamma": np.vectorize(math.gamma), "gammaln": np.vectorize(math.lgamma),
    }  # fmt: skip
    yield from (sample(name, [rand(3, 7, low=-4, high=4)], f) for name, f in anywhere.items())
    yield from (sample(name, [positive(3, 7)], f) for name, f in above_zero.items())
    for name in ("tan", "arcsin", "arccos", "arctanh"):
        yield sample(name, [rand(3, 7, low=-0.9, high=0.9)], getattr(np, name))
    yield sample("arccosh", [1 + positive(5)], np.arccosh)
    for dtype in ("float16", "float64", "int8", "uint8", "int32", "int64"):
        yield sample("square", [rand(9, low=0, high=11, dtype=dtype)], np.square)
        yield sample("sqrt", [rand(9, low=0, high=99, dtype=dtype)], np.sqrt)
    roots = array([-3, -0.7, 0, 1e-12, 0.2, 1.9, 3.2], "float64")
    yield literal("erfinv", [erf(roots)], roots)
    yield literal("erfinv", [erf(roots[1:-1])], roots[1:-1])
    yield literal("erfinv", [array([-1, 1, 1.5])], [-INF, INF, NAN])
    yield literal("round", [array([-2.5, -0.5, 0.49999997, 0.5, 2.5])], [-3, -1, 0, 1, 3])
    yield literal("rint", [array([-2.5, -0.5, 0.5, 1.5, INF])], [-3, -1, 0, 1, INF])
    yield exact("floor", [array([2**60 + 1], "int64")], np.copy)
    yield literal("log10", [array([1000, 999], "int32")], [3, 2])
    yield literal("relu", [array([NAN, -1, 1])], [NAN, 0, 1])
    yield literal("sign", [array([NAN, -0.0, 3])], [0, 0, 1])
    yield literal("clip", [array([NAN, -5, 0.5, 5])], [NAN, -1, 0.5, 1], a_min=-1, a_max=1)
    yield literal("clip", [array([0, 5, 250], "uint8")], [0, 5, 250], a_min=-1, a_max=300)
    yield literal("smooth_l1", [array([-1, 0.1, 2])], [0.875, 0.02, 1.875], scalar=2)
    yield sample("_contrib_quadratic", [rand(5)], lambda x: 2 * x * x - x + 3, a=2, b=-1, c=3)
    yield sample("cast_storage", [rand(5)], np.copy, stype="default")
    rows = array([2, 0, 2], "int32")
    yield sample("_sparse_retain", [array([[1], [2], [3]]), rows], lambda x, _: x * [[1], [0], [1]])
    yield exact("_contrib_getnnz", [array([[0, 1], [2, 3]])], lambda x: [(x != 0).sum(1)], axis=1)
    for dtype in ("float16", "int32", "bool"):
        yield exact("Cast", [rand(9)], lambda x, dtype=dtype: x.astype(dtype), dtype=dtype)
    twice_rounded = array([1 + 2**-11 + 2**-30], "float64")
    yield exact("Cast", [twice_rounded], lambda _: array([1], "float16"), dtype="float16")
    yield exact("amp_cast", [rand(5)], np.float16, dtype="float16")
    yield exact("amp_cast", [array([70000], "int32")], np.copy, dtype="float16")
    mixed = [rand(2, dtype="float16"), rand(3), array([1], "int64")]
    yield exact("amp_multicast", mixed, lambda a, b, c: [np.float32(a), b, c], num_outputs=3)
    yield exact(
        "amp_multicast", mixed, lambda a, b, c: [a, np.float16(b), c], num_outputs=3, cast_narrow=1
    )


def _binary():
    def whole(*shape):
        return np.floor(rand(*shape, low=-1, high=3))

    arithmetic = [
        ("elemwise_add", "broadcast_add", "_plus_scalar", None, np.add),
        ("elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar", np.subtract),
        ("elemwise_mul", "broadcast_mul", "_mul_scalar", None, np.multiply),
        ("elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar", np.divide),
        ("_mod", "broadcast_mod", "_mod_scalar", "_rmod_scalar", np.mod),
        ("_power", "broadcast_power", "_power_scalar", "_rpower_scalar", np.power),
        ("_grad_add", None, "_scatter_plus_scalar", None, np.add),
        ("_scatter_elemwise_div", None, None, None, np.divide),
        (None, None, "_scatter_minus_scalar", None, np.subtract),
    ]
    regular = {
        "maximum": np.maximum, "minimum": np.minimum, "hypot": np.hypot, "equal": np.equal,
        "not_equal": np.not_equal, "greater": np.greater, "greater_equal": np.greater_equal,
        "lesser": np.less, "lesser_equal": np.less_equal, "logical_and": np.logical_and,
        "logical_or": np.logical_or, "logical_xor": np.logical_xor,
    }  # fmt: skip
    families = [(*family, positive) for family in arithmetic]
    families += [
        (f"_{name}", f"broadcast_{name}", f"_{name}_scalar", None, function, whole)
        for name, function in regular.items()
    ]
    for plain, broadcast, scalar, reverse, f, make in families:
        if plain:
            yield sample(plain, [make(3, 5), make(3, 5)], f)
        if broadcast:
            yield sample(broadcast, [make(2, 1, 5), make(3, 1)], f)
        if scalar:
            yield sample(scalar, [make(3, 5)], lambda x, f=f: f(x, 2), scalar=2)
        if reverse:
            yield sample(reverse, [make(3, 5)], lambda x, f=f: f(1.5, x), scalar=1.5)
    for dtype in ("int8", "int32", "int64"):
        pair = [array([7, -7, 7, -7, 3], dtype), array([2, 2, -2, -2, 0], dtype)]
        yield literal("elemwise_div", pair, [3, -3, -3, 3, 0])
        yield literal("_mod", pair, [1, 1, -1, -1, 0])
    yield literal("_mod", [array([7, -7, 3, -4]), array([-2, 2, 0, 2])], [-1, 1, 0, 0])
    yield literal("_power_scalar", [array([-INF, -1, 4])], [INF, NAN, 2], scalar=0.5)
    yield literal("_maximum", [array([NAN, 1]), array([1, NAN])], [NAN, NAN])
    yield literal("_hypot", [array([3e30, 0, INF]), array([4e30, 0, 1])], [5e30, 0, INF])
    yield literal("_mul_scalar", [array([7, -7], "int32")], [14, -14], scalar=2.5)
    yield exact("_mul_scalar", [array([7], "int32")], lambda x: x * 2.5, scalar=2.5, is_int=False)
    yield exact("_mul_scalar", [array([1, 0], "bool")], lambda x: np.int64(x) * 2, scalar=2)
    yield literal("_equal_scalar", [array([0.1, 0.2], "float16")], [1, 0], scalar=0.1)
    yield sample("add_n", [rand(2, 3) for _ in range(5)], lambda *terms: sum(terms))
    yield sample("_identity_with_attr_like_rhs", [rand(3), rand(3)], lambda a, b: a)
    for other, close in ([[1.05, INF, NAN], 1], [[1.2, INF, NAN], 0], [[1, -INF, NAN], 0]):
        pair = [array([1, INF, NAN]), array(other)]
        yield exact("_contrib_allclose", pair, lambda a, b, c=close: np.uint8(c), atol=0.1)


def _reductions():
    for name in ("sum", "prod", "max", "min", "mean", "nansum", "nanprod"):
        data, f = rand(3, 4, 5, low=0.5, high=1.5), getattr(np, name)
        data[1, 2, 3] = NAN
        yield sample(name, [data], lambda x, f=f: f(x, (0, 2)), axis=(0, -1))
        yield sample(name, [data[0]], lambda x, f=f: f(x).reshape(1))
        attrs = {"axis": 1, "exclude": True, "keepdims": True}
        yield sample(name, [data], lambda x, f=f: f(x, (0, 2), keepdims=True), **attrs)
    yield sample("_square_sum", [rand(3, 4)], lambda x: (x * x).sum(1), axis=1)
    yield literal("sum", [rand(0, 2)], [0, 0], axis=0)
    yield literal("sum", [array([200, 201, 200], "uint8")], [89])
    yield literal("max", [array([[0, 1], [0, 0]], "bool")], [1, 0], axis=1)
    yield sample("norm", [rand(3, 4)], lambda x: np.linalg.norm(x, axis=1), axis=1)
    yield literal("norm", [array([3e30, 4e30])], [5e30])
    yield exact(
        "norm", [rand(4)], lambda x: abs(np.float64(x)).sum()[None], ord=1, out_dtype="float64"
    )
    yield sample("moments", [rand(3, 4)], lambda x: [x.mean(0), x.var(0)], axes=(0,))
    for name in ("argmax", "argmin"):
        f, ties = getattr(np, name), np.floor(rand(4, 9))
        yield sample(name, [ties], lambda x, f=f: f(x, 1), axis=-1)
        yield sample(name, [ties], lambda x, f=f: f(x, keepdims=True), keepdims=True)
        yield literal(name, [array([[1, NAN, 2], [NAN, 1, NAN]])], [1, 0], axis=1)
    yield sample("argmax_channel", [rand(2, 3, 4)], lambda x: x.argmax(1))
    yield sample("_np_cumsum", [rand(3, 4)], lambda x: x.cumsum(1), axis=1)
    yield exact("_np_cumsum", [rand(3, 4) > 0], lambda x: x.cumsum(dtype="int64"))


def _shapes():
    cube, image = rand(2, 3, 4), rand(2, 8, 4, 6)
    for shape, reverse, result in [
        ((4, 0, -1), False, (4, 3, 2)), ((-3, -2), False, (6, 4)), ((-1, 0), True, (6, 4)),
        ((0, 0, -4, -1, 2), False, (2, 3, 2, 2)), ((-2, 2, 2, -4), True, (2, 3, 2, 2)),
    ]:  # fmt: skip
        yield sample(
            "Reshape", [cube], lambda x, r=result: x.reshape(r), shape=shape, reverse=reverse
        )
    yield sample("Reshape", [cube], lambda x: x.reshape(2, 12), target_shape=(9, 0), keep_highest=1)
    yield sample("Reshape", [rand(0, 3, 4)], lambda x: x.reshape(0, 12), shape=(0, -1))
    yield sample("Reshape", [rand(0, 3, 0)], lambda x: x.reshape(0, 0), shape=(0, -1))
    ranges = {"lhs_begin": 1, "rhs_end": -1}
    yield sample("reshape_like", [cube, rand(6, 2, 9)], lambda x, _: x.reshape(2, 6, 2), **ranges)
    yield sample("Flatten", [cube], lambda x: x.reshape(2, 12))
    yield sample("expand_dims", [cube], lambda x: x[:, :, None], axis=-2)
    yield sample("squeeze", [rand(1, 3, 1)], np.squeeze)
    yield sample("squeeze", [rand(1, 1)], np.ravel)
    yield sample("transpose", [cube], np.transpose)
    yield sample("transpose", [cube > 0], lambda x: x.transpose(1, 2, 0), axes=(1, 2, 0))
    yield sample("SwapAxis", [cube], lambda x: x.swapaxes(1, 2), dim1=1, dim2=-1)
    yield sample("reverse", [cube], lambda x: x[::-1, :, ::-1], axis=(0, 2))
    yield sample("repeat", [cube], lambda x: x.repeat(2, 1), repeats=2, axis=1)
    yield sample("repeat", [cube], lambda x: x.repeat(0), repeats=0)
    for reps in [(2, 1), (2, 1, 3, 2)]:
        yield sample("tile", [cube], lambda x, reps=reps: np.tile(x, reps), reps=reps)
    yield sample("broadcast_to", [rand(1, 3)], lambda x: x.repeat(4, 0), shape=(4, 0))
    yield sample("broadcast_axis", [rand(3, 1)], lambda x: x.repeat(4, 1), axis=1, size=4)
    yield sample("broadcast_like", [rand(2, 1, 4), cube], lambda x, _: x.repeat(3, 1))
    axes = {"lhs_axes": (0,), "rhs_axes": (-1,)}
    yield sample("broadcast_like", [rand(1, 5), cube], lambda x, _: x.repeat(4, 0), **axes)

    def to_depth(x):
        return np.concatenate([x[:, :, i::2, j::2] for i in (0, 1) for j in (0, 1)], 1)

    yield sample("space_to_depth", [image], to_depth, block_size=2)
    yield literal("depth_to_space", [to_depth(image)], image, block_size=2)
    yield exact("shape_array", [cube], lambda x: array(x.shape, "int64"))
    yield exact("size_array", [cube], lambda x: array([24], "int64"))
    parts = [rand(2, 3), rand(2, 0), rand(2, 1)]
    yield sample("Concat", parts, lambda *x: np.concatenate(x, 1))
    yield sample("_rnn_param_concat", [rand(3), rand(5)], lambda *x: np.concatenate(x), dim=0)
    yield sample("stack", [rand(2, 3), rand(2, 3)], lambda *x: np.stack(x, -1), axis=-1)
    yield sample("SliceChannel", [cube], lambda x: np.split(x, 2, 2), num_outputs=2, axis=-1)
    yield sample("SliceChannel", [cube], list, num_outputs=2, axis=0, squeeze_axis=True)
    yield sample("_split_v2", [cube], lambda x: np.split(x, [1, 3], 2), indices=(0, 1, 3), axis=2)
    yield sample("_split_v2", [cube], lambda x: np.split(x, 3, 1), indices=(), sections=3)
    widths = [(0, 0), (0, 0), (1, 3), (2, 0)]
    flat = sum(widths, ())
    for mode in ("edge", "reflect"):
        yield sample(
            "Pad", [image], lambda x, m=mode: np.pad(x, widths, m), mode=mode, pad_width=flat
        )
    attrs = {"mode": "constant", "pad_width": flat, "constant_value": 7}
    yield sample("Pad", [image], lambda x: np.pad(x, widths, constant_values=7), **attrs)


def assigned(data, index, values):
    result = data.copy()
    result[index] = values
    return result


def _slicing():
    grid, image = rand(5, 6), rand(1, 2, 6, 7)
    bounds = {"begin": (1, None), "end": (9, 0), "step": (None, -2)}
    part = np.s_[1:, :0:-2]
    yield sample("slice", [grid], lambda x: x[part], **bounds)
    yield sample("slice", [grid], lambda x: x[3:1], begin=(3,), end=(1,))
    yield sample("slice_axis", [grid], lambda x: x[:, -4:], axis=-1, begin=-4, end=None)
    yield sample("slice_like", [grid, rand(2, 3)], lambda x, _: x[:2, :3])
    yield sample("slice_like", [grid, rand(2)], lambda x, _: x[:2], axes=(0,))
    yield sample("Crop", [image], lambda x: x[..., 1:4, 2:4], offset=(1, 2), h_w=(3, 2))
    yield sample("Crop", [image, rand(1, 1, 3, 3)], lambda x, _: x[..., 1:4, 2:5], center_crop=True)
    yield sample("_slice_assign", [grid, rand(4, 3)], lambda x, y: assigned(x, part, y), **bounds)
    yield sample("_slice_assign", [grid, rand(0, 6)], lambda x, _: x, begin=(2,), end=(2,))
    yield sample("_slice_assign_scalar", [grid], lambda x: assigned(x, part, 9), scalar=9, **bounds)


def _indexing():
    grid, cube, wild = rand(3, 4), rand(3, 2, 4), array([[-1, 1.9], [4, 2]])
    for mode in ("clip", "wrap"):
        yield sample(
            "take", [grid, wild], lambda x, i, m=mode: x.take(i.astype(int), 1, mode=m),
            axis=-1, mode=mode,
        )  # fmt: skip
    yield sample("take", [grid, array([2, 0], "int32")], lambda x, _: x[[2, 0]], mode="raise")
    rows = np.array([[0, 1], [2, 2]])
    for table in (grid, np.float16(grid)):
        for name in "Embedding", "_contrib_SparseEmbedding":
            yield exact(name, [wild, table], lambda _, w: w[rows], input_dim=3, output_dim=4)
    chosen = array([-1, 2, 5], "int32")
    yield sample("pick", [grid, chosen], lambda x, _: x[range(3), [0, 2, 3]])
    attrs = {"mode": "wrap", "keepdims": True}
    yield sample("pick", [grid, chosen], lambda x, _: x[range(3), [3, 2, 1], None], **attrs)
    yield sample(
        "batch_take", [grid, array([3, 0, 1], "int32")], lambda x, _: x[range(3), [3, 0, 1]]
    )
    hot = array([[-1, -1, -1], [-1, -1, 4], [-1, -1, -1]], "int8")
    yield exact("one_hot", [chosen], lambda _: hot, depth=3, on_value=4, off_value=-1, dtype="int8")
    yield exact("where", [np.uint8(grid > 0), grid, -grid], lambda _, x, y: abs(x))
    yield sample(
        "where", [array([0, 0.5, 0]), grid, -grid], lambda c, x, y: np.where(c[:, None], x, y)
    )
    pairs = array([[2, -1, 0], [1, 0, 0]])
    yield sample("gather_nd", [cube, pairs], lambda x, _: x[[2, 2, 0], [1, 0, 0]])
    yield sample(
        "scatter_nd", [grid, pairs], lambda x, _: assigned(0 * cube, ([2, 2, 0], [1, 0, 0]), x),
        shape=cube.shape,
    )  # fmt: skip
    yield sample(
        "_scatter_set_nd", [cube, grid, pairs],
        lambda x, new, _: assigned(x, ([2, 2, 0], [1, 0, 0]), new), shape=cube.shape,
    )  # fmt: skip
    yield sample(
        "fill_element_0index", [grid, rand(3), chosen],
        lambda x, new, _: assigned(x, (range(3), [0, 2, 3]), new),
    )  # fmt: skip
    yield literal("scatter_nd", [array([1, 2]), array([[1, 1]])], [0, 2, 0], shape=(3,))
    yield sample(
        "_contrib_index_copy",
        [grid, array([2, 0]), rand(2, 4)],
        lambda x, _, y: assigned(x, [2, 0], y),
    )
    yield exact("_contrib_index_array", [grid], lambda x: np.stack(np.indices(x.shape), -1))
    yield literal("_ravel_multi_index", [array([[2, 0], [1, 3]])], [9, 3], shape=(3, 4))
    yield literal("_unravel_index", [array([9, 3])], [[2, 0], [1, 3]], shape=(3, 4))
    steps, lengths = array([[1, 2], [3, 4], [5, 6]]), array([2, 3], "int32")
    given = {"use_sequence_length": True}
    yield literal("SequenceMask", [steps, lengths], [[1, 2], [3, 4], [9, 6]], value=9, **given)
    yield literal("SequenceLast", [steps, lengths], [3, 6], **given)
    yield literal("SequenceLast", [steps.T.copy(), lengths], [3, 6], axis=1, **given)
    yield literal("SequenceLast", [steps], [5, 6])
    yield literal("SequenceReverse", [steps, lengths], [[3, 6], [1, 4], [5, 2]], **given)
    yield literal("SequenceReverse", [steps], steps[::-1])


def _creation():
    yield exact("_zeros", [], lambda: np.zeros((2, 3), "float32"), shape=(2, 3), ctx="cpu(0)")
    yield exact("_ones", [], lambda: np.ones(3, "bool"), shape=3, dtype="bool")
    yield exact(
        "_full", [], lambda: array([-INF] * 2, "float16"), shape=2, value=-INF, dtype="float16"
    )
    yield exact("_arange", [], lambda: array([0, 1, 2], "int32"), start=3, dtype="int32")
    yield exact(
        "_arange", [], lambda: array([1, 1, 0.5, 0.5]), start=1, stop=0, step=-0.5, repeat=2
    )
    yield exact("_linspace", [], lambda: array([1, 1.5, 2]), start=1, stop=2, num=3)
    yield exact("_linspace", [], lambda: array([1, 1.5]), start=1, stop=2, num=2, endpoint=False)
    yield exact("_eye", [], lambda: np.eye(2, 4, 1, "float32"), N=2, M=4, k=1)
    yield literal("_contrib_arange_like", [rand(2, 2)], [[1, 3], [5, 7]], start=1, step=2)
    yield literal("_contrib_arange_like", [rand(2, 3)], [0, 0, 1], axis=-1, repeat=2)


def _ordering():
    grid, ties = rand(4, 5), array([1, 3, 3, 1, 2], "uint8")
    yield sample("sort", [grid], lambda x: np.sort(x, 0), axis=0)
    yield sample("sort", [grid], lambda x: np.sort(x, None)[::-1], axis=None, is_ascend=False)
    yield sample("argsort", [grid], np.argsort)
    yield exact("argsort", [ties], lambda _: array([1, 2, 4, 0, 3]), is_ascend=False)
    yield sample("topk", [grid], lambda x: np.argsort(-x)[:, :2], k=2)
    yield sample("topk", [grid], np.sort, k=0, is_ascend=True, ret_typ="value")
    both = [array([3, 3, 2], "uint8"), array([1, 2, 4], "int32")]
    yield exact("topk", [ties], lambda _: both, k=3, ret_typ="both", dtype="int32")
    yield sample("topk", [grid], lambda x: x == x.max(), axis=None, ret_typ="mask")
    values, counts = array([0, 0.5, 1, 2, 3]), array([2, 2], "int64")
    yield exact(
        "_histogram", [values], lambda _: [counts, array([0, 1, 2])], bin_cnt=2, range=(0, 2)
    )
    yield exact("_histogram", [values, array([0, 0.7, 2.5])], lambda _, edges: [counts, edges])


def flipped(matrices):
    return matrices.swapaxes(-1, -2)


def _matrix():
    yield sample("dot", [rand(5), rand(5)], lambda a, b: np.array([a @ b]))
    yield sample("dot", [rand(2, 3, 4), rand(4, 2, 5)], lambda a, b: np.tensordot(a, b, 1))
    yield sample("dot", [rand(2, 0), rand(0, 3)], np.dot)
    both = {"transpose_a": True, "transpose_b": True}
    yield sample("dot", [rand(4, 3), rand(5, 4)], lambda a, b: a.T @ b.T, **both)
    stacks = [rand(2, 3, 4, 5), rand(2, 3, 6, 4)]
    yield sample("batch_dot", stacks, lambda a, b: flipped(b @ a), **both)
    yield sample(
        "khatri_rao", [rand(2, 3), rand(4, 3)], lambda a, b: (a[:, None] * b).reshape(8, 3)
    )

    def part(packed, index):
        return packed.reshape(len(packed), 3, 2, -1, 4)[:, :, :, index]

    def scores(queries, keys):
        return np.einsum("qbhd,kbhd->bhqk", queries, keys).reshape(6, len(queries), -1) / 2

    def mixed(values, attention):
        by_head = attention.reshape(3, 2, -1, len(values))
        return np.einsum("kbhd,bhqk->qbhd", values, by_head).reshape(-1, 3, 8)

    queries, pairs, triples = rand(7, 3, 8), rand(5, 3, 16), rand(5, 3, 24)
    for name, inputs, function in [
        ("selfatt_qk", [triples], lambda x: scores(part(x, 0), part(x, 1))),
        ("selfatt_valatt", [triples, rand(6, 5, 5)], lambda x, a: mixed(part(x, 2), a)),
        ("encdec_qk", [queries, pairs], lambda q, x: scores(part(q, 0), part(x, 0))),
        ("encdec_valatt", [pairs, rand(6, 7, 5)], lambda x, a: mixed(part(x, 1), a)),
    ]:
        yield sample(f"_contrib_interleaved_matmul_{name}", inputs, function, heads=2)
    yield sample("diag", [rand(3)], lambda x: np.diag(x, -1), k=-1)
    yield sample("diag", [rand(3, 2, 5)], lambda x: x.diagonal(-1, 2, 0), k=-1, axis1=2, axis2=0)


def _linalg():
    def linalg(name, inputs, function, **attrs):
        return sample(f"_linalg_{name}", [np.float64(x) for x in inputs], function, **attrs)

    square, wide, inv = rand(2, 3, 3) + 5 * np.eye(3), rand(2, 3, 4), np.linalg.inv
    lower = np.tril(square)
    definite = lower @ flipped(lower)
    yield linalg("gemm", [square, wide, wide], lambda a, b, c: 2 * a @ b - c, alpha=2, beta=-1)
    yield linalg(
        "gemm2", [wide, rand(4, 3, 5)], lambda a, b: np.einsum("ibk,kbj->ibj", a, b), axis=0
    )
    yield linalg("syrk", [wide], lambda a: 3 * flipped(a) @ a, transpose=True, alpha=3)
    yield linalg("trmm", [square, wide], lambda a, b: np.triu(a) @ b, lower=False)
    yield linalg("trsm", [square, wide], lambda _, b: inv(flipped(lower)) @ b, transpose=True)
    yield linalg("trsm", [square, rand(2, 4, 3)], lambda _, b: b @ inv(lower), rightside=True)
    yield linalg("inverse", [square], inv)
    yield linalg("potrf", [definite], lambda _: lower)
    yield linalg("potrf", [definite], lambda _: flipped(lower), lower=False)
    yield linalg("potri", [lower], lambda _: inv(definite))
    yield linalg("det", [square], np.linalg.det)
    yield linalg("slogdet", [[[0, 2], [3, 1]]], lambda _: [[-1], [math.log(6)]])
    eigen = [[[0.8, -0.6], [0.6, 0.8]], [25, 50]]
    yield linalg("syevd", [[[34, 12], [12, 41]]], lambda _: eigen)
    yield linalg("gelqf", [[[3, 4]]], lambda _: [[[-0.6, -0.8]], [[-5]]])
    yield linalg("sumlogdiag", [lower], lambda a: np.log(np.linalg.det(a)))
    yield linalg("extractdiag", [square], lambda a: a.diagonal(1, 1, 2), offset=1)
    yield linalg("makediag", [rand(3)], lambda a: np.diag(a, 2), offset=2)
    packed, upper = np.arange(1, 7), np.array([[1, 2, 4], [0, 3, 5], [0, 0, 6]])
    yield linalg("extracttrian", [upper], lambda _: packed, lower=False)
    yield linalg("maketrian", [packed], lambda _: np.pad(upper.T, [(1, 0), (0, 1)]), offset=-1)


def _spectral():
    def fft(x):
        return np.fft.fft(x).view("float64")

    yield sample("_contrib_fft", [rand(2, 5)], fft)
    yield sample("_contrib_ifft", [rand(2, 6)], lambda x: 3 * np.fft.ifft(x.view(complex)).real)
    hashes, signs = array([[2, 0, 2, 9]]), array([[1, -1, -1, 1]])
    projection = np.eye(4)[[2, 0, 2, 3]]
    inputs = [rand(2, 3, 4), hashes, signs]
    yield sample("_contrib_count_sketch", inputs, lambda x, h, s: x * s @ projection, out_dim=4)


def _densities():
    gamma = np.vectorize(math.gamma)

    def negative_binomial(x, k, p):
        return gamma(x + k) / gamma(x + 1) / gamma(k) * p**k * (1 - p) ** x

    def dirichlet(x, alpha):
        return (x ** (alpha - 1) / gamma(alpha)).prod(-1) * gamma(alpha.sum(-1))

    densities = {
        "uniform": lambda x, low, high: 0 * x + 1 / (high - low),
        "normal": lambda x, m, s: np.exp(-(((x - m) / s) ** 2) / 2) / s / (2 * np.pi) ** 0.5,
        "gamma": lambda x, a, b: b**a * x ** (a - 1) * np.exp(-b * x) / gamma(a),
        "negative_binomial": negative_binomial,
        "generalized_negative_binomial": lambda x, m, a: negative_binomial(
            x, 1 / a, 1 / (1 + m * a)
        ),
    }
    first, second = array([0.2, 0.4]), array([0.5, 0.9])
    for name, f in densities.items():
        inputs = [positive(2, 3), first, second]
        yield sample(f"_random_pdf_{name}", inputs, lambda x, a, b, f=f: f(x.T, a, b).T)
    inputs = [positive(2), positive(2)]
    yield sample("_random_pdf_exponential", inputs, lambda x, k: np.log(k) - k * x, is_log=True)
    yield sample("_random_pdf_poisson", inputs, lambda x, k: k**x * np.exp(-k) / gamma(x + 1))
    inputs = [rand(2, 4, 3, low=0.1, high=1), positive(2, 3)]
    yield sample("_random_pdf_dirichlet", inputs, lambda x, alpha: dirichlet(x, alpha[:, None]))


_GROUPS = (
    _unary, _binary, _reductions, _shapes, _slicing, _indexing, _creation, _ordering, _matrix,
    _linalg, updates, private_updates, _spectral, _densities,
)  # fmt: skip
SAMPLES = [each for group in _GROUPS for each in group()]
