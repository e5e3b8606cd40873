"""Products and normalizations."""

from __future__ import annotations

import string
from collections.abc import Sequence

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.reading import dtype_of
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.sizes import Sizes
from glassnet._onnx.importing.tensors import Tensor, emit, scalar
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT64, is_real, widened
from glassnet.graph.primitives import normalize_axis


@converts("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return f.matmul(a, b)


@converts("Gemm")
def general_product(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if transA and a.ndim > 1:
        a = f.transpose(a, *range(a.ndim - 2), a.ndim - 1, a.ndim - 2)
    is_dense = transB and alpha == beta == 1 and a.ndim == 2 and b.shape[0] and is_real(a.dtype)
    if is_dense and c is not None and c.shape == b.shape[:1]:
        return emit("FullyConnected", a, b, c, num_hidden=b.shape[0])

    def scaled(term: Tensor, factor: float) -> Tensor:
        exact = term if is_real(term.dtype) or factor == int(factor) else term.astype(FLOAT64)
        return term if factor == 1 else exact * factor

    total = scaled(f.matmul(f.widen(a), f.widen(f.transpose(b, 1, 0) if transB else b)), alpha)
    if c is not None and beta:
        addend = scaled(f.widen(c), beta)
        dtype = total.dtype if total.dtype == addend.dtype else FLOAT64
        total = total.astype(dtype) + addend.astype(dtype)
    return total.astype(a.dtype)


@converts("Det")
def determinant(x: Tensor) -> Tensor:
    return f.reshape(emit("_linalg_det", f.widen(x)), x.axes[:-2]).astype(x.dtype)


@converts("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    """Spell the equation out: letters in place of the ellipsis, and the result always named."""
    sources, arrow, result = equation.replace(" ", "").partition("->")
    terms = sources.split(",")
    if len(terms) != len(operands):
        raise MXNetError(f"{equation!r} is no equation for {len(operands)} inputs")
    counts = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands)]
    spare = "".join(each for each in string.ascii_letters if each not in equation)[: max(counts)]
    if not arrow:
        result = "..." + "".join(
            sorted(c for c in sources if c.isalpha() and sources.count(c) == 1)
        )
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, counts)]
    spelled = f"{','.join(terms)}->{result.replace('...', spare)}"
    return emit("_onnx_einsum", *operands, equation=spelled)


@converts("BatchNormalization")
def batch_norm(
    x: Tensor,
    *vectors: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> Tensor:
    if training_mode or not spatial:
        raise unsupported("training_mode" if training_mode else "spatial=0")
    coefficients = (each.astype(widened(x.dtype)) for each in vectors)
    options = {"eps": epsilon, "momentum": momentum, "fix_gamma": False, "use_global_stats": True}
    if x.ndim == 1:  # a batch of one channel
        return f.squeeze(emit("BatchNorm", f.unsqueeze(x, 1), *coefficients, axis=1, **options), 1)
    return emit("BatchNorm", x, *coefficients, axis=1, **options)


@converts("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return emit("InstanceNorm", x, scale, bias, eps=epsilon)


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """`x` in the type for statistics, unless that is less precise than its own."""
    return x.astype(max(widened(x.dtype), dtype_of(stash_type), key=lambda each: each.itemsize))


def _inverse_root_mean_square(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    return emit("rsqrt", f.reduce("mean", emit("square", x), axes) + epsilon)


def _standardized(x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    mean = f.reduce("mean", x, axes)
    centered = x - mean
    inverse = _inverse_root_mean_square(centered, axes, epsilon)
    return centered * inverse, mean, inverse


@converts("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> list[Tensor]:
    axes, wide = range(normalize_axis(axis, x.ndim), x.ndim), _stashed(x, stash_type)
    is_plain = len(axes) == scale.ndim == outputs == 1 and scale.shape != (1,)
    if (
        is_plain
        and bias is not None
        and bias.shape == scale.shape
        and wide.dtype == widened(x.dtype)
    ):
        return [emit("LayerNorm", x, scale, bias, axis=-1, eps=epsilon)]
    standard, *statistics = _standardized(wide, axes, epsilon)
    result = standard.astype(x.dtype) * scale
    stashed = (each.astype(dtype_of(stash_type)) for each in statistics)
    return [result if bias is None else result + bias, *stashed]


@converts("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    axes, wide = range(normalize_axis(axis, x.ndim), x.ndim), _stashed(x, stash_type)
    return (wide * _inverse_root_mean_square(wide, axes, epsilon)).astype(scale.dtype) * scale


@converts("GroupNormalization")
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int,
) -> Tensor:
    """The coefficients belong to groups before opset 21, and to channels since."""
    if opset < 21:
        return emit("GroupNorm", x, scale, bias, num_groups=num_groups, eps=epsilon)
    groups = emit("Reshape", _stashed(x, stash_type), shape=(0, -4, num_groups, -1, -2))
    standard = _standardized(groups, range(2, groups.ndim), epsilon)[0]
    result = emit("reshape_like", standard, x).astype(x.dtype)
    return result * f.along(scale, 1, x.ndim) + f.along(bias, 1, x.ndim)


@converts("MeanVarianceNormalization")
def mean_variance_norm(
    x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    """ONNX's own definition takes the squared mean from the mean square, which cancels."""
    wide, folded = f.widen(x), axes or range(x.ndim)
    centered = wide - f.reduce("mean", wide, folded)
    deviation = emit("sqrt", f.reduce("mean", emit("square", centered), folded))
    return (centered / (deviation + epsilon)).astype(x.dtype)


@converts("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    wide = f.widen(x)
    length = emit("norm", wide, ord=p, axis=(axis,), keepdims=True)
    return f.where(length.equals(0), 0, wide / length).astype(x.dtype)


@converts("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    if size % 2:
        return emit("LRN", x, nsize=size, alpha=alpha, beta=beta, knorm=bias)
    wide, rest = f.widen(x), [0] * (x.ndim - 2)
    widths = {"before": Sizes([0, size // 2 - 1, *rest]), "after": Sizes([0, size // 2, *rest])}
    squares = emit("_onnx_pad", emit("square", wide), scalar(0, wide.dtype), **widths)
    near = f.unsqueeze(f.iota(x.axes[1]), 1) + f.iota(size)
    means = f.reduce("mean", emit("take", squares, near, axis=1), [2], keepdims=False)
    return (wide / (bias + alpha * means) ** beta).astype(x.dtype)
