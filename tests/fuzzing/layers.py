"""Proposes nodes: variations on the operators' samples, and layers that reach every template.

A proposal need not be valid. Those that inference refuses are dropped.
"""

import contextlib
import inspect
import math
import typing
from collections import defaultdict
from typing import NamedTuple

import nn_samples
import tensor_samples
import test_random
from every_dtype import BY_CODE

from glassnet.graph.operators import registry
from glassnet.graph.operators.registry import Role

DTYPES = ["float32"] * 9 + ["float64", "float16"] + [dtype.name for dtype in BY_CODE]
SIZES = [0] + [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 13, 15, 16, 17, 24, 31, 33] * 2 + [64, 65, 130]
CHANNELS = [1, 2, 3, 7, 8, 16, 16, 17, 24, 32, 35, 64, 70]

SAMPLES = defaultdict(list)
for _sample in (*tensor_samples.SAMPLES, *nn_samples.SAMPLES, *test_random.SAMPLES):
    SAMPLES[registry.find(_sample.op_name).name].append(_sample)


class Tensor(NamedTuple):
    """An operand. One without a name is a new variable, and inference fills in what is None."""

    shape: tuple | None = None
    dtype: str | None = None
    values: tuple = ()
    """Some that make sense for it."""
    name: str | None = None


def new_tensor(rng):
    shape = rng.choice(
        [
            [rng.choice(SIZES) for _ in range(rng.randint(1, 3))],
            [rng.choice(SIZES[:30]) for _ in range(rng.randint(3, 5))],
            [rng.randint(1, 3), rng.choice(CHANNELS), rng.randint(1, 30), rng.randint(1, 30)],
            [rng.randint(1, 3), rng.choice(CHANNELS), rng.randint(1, 20), rng.randint(1, 20)],
            rng.sample([rng.randint(1, 90), rng.randint(1, 1200)], 2),
            rng.sample([rng.randint(1, 3), rng.randint(1000, 40000)], rng.randint(1, 2)),
        ]
    )
    return Tensor(tuple(shape), rng.choice(DTYPES))


def from_sample(rng, name, source, boldness):
    """A sample of the operator `name`, which reads `source` if there is one.

    `boldness` is the chance of each further change, to a size, a dtype or an attribute.
    """
    sample = rng.choice(SAMPLES[name])
    shapes, attrs = [array.shape for array in sample.inputs], dict(sample.attrs)
    anchor = rng.randrange(len(shapes)) if shapes and rng.random() < 0.2 else 0
    every_size = sorted({size for shape in shapes for size in shape})
    resized = {size: rng.choice(SIZES) for size in every_size if rng.random() < boldness}
    if source and shapes and len(source.shape) == len(shapes[anchor]):
        resized.update(zip(shapes[anchor], source.shape))
    if rng.random() < boldness:
        attrs.update(_changed_attributes(rng, registry.find(name), attrs))

    inputs, infers = [], rng.random() < boldness
    for position, (array, role) in enumerate(zip(sample.inputs, sample.roles)):
        shape = tuple(resized.get(size, size) for size in array.shape)
        if source and array.shape == shapes[anchor]:
            shape = source.shape
        dtype = rng.choice(DTYPES) if rng.random() < boldness else array.dtype.name
        if position != anchor:
            shape = None if infers and Role.WEIGHT in role else shape
            dtype = dtype if role & Role.OWN_TYPE or not boldness else None
        is_source = source and position == anchor and not role & (Role.UPDATED | Role.AUXILIARY)
        inputs.append(source if is_source else Tensor(shape, dtype, tuple(array.ravel().tolist())))
    return name, attrs, inputs


def _changed_attributes(rng, operator, attrs):
    def other(value):
        if isinstance(value, (tuple, list)):
            return tuple(each if rng.random() < 0.5 else other(each) for each in value)
        return value + rng.choice([-1, 1, 2]) if isinstance(value, int) else value

    parameters = inspect.signature(operator.function, eval_str=True).parameters
    names = list(operator.signature.attributes)
    for name in rng.sample(names, min(len(names), rng.randint(1, 2))):
        annotation, value = parameters[name].annotation, attrs.get(name, parameters[name].default)
        if annotation is bool:
            yield name, rng.random() < 0.5
        elif typing.get_origin(annotation) is typing.Literal:
            yield name, rng.choice(typing.get_args(annotation))
        elif name.endswith("dtype"):
            yield name, rng.choice(DTYPES)
        elif name == "axis":
            yield name, rng.randint(-2, 3)
        elif (declared := operator.signature.attributes[name]).at_run_time and (
            declared.annotation is float
        ):
            yield name, rng.choice([0, 1, -1, 2, 3, 0.5, -2.5])
        elif isinstance(value, (int, tuple, list)):
            yield name, other(value)


def _several(rng, count, choices):
    return tuple(rng.choice(choices) for _ in range(count))


def _axis(rng, x):
    return rng.randrange(len(x.shape))


def convolution(rng, x):
    rank, channels = len(x.shape) - 2, x.shape[1]
    size, filters = rng.choice([1, 3, 3]), rng.choice(CHANNELS)
    attrs = {"kernel": (size,) * rank, "pad": _several(rng, rank, [0, size // 2, size // 2])}
    if rng.random() < 0.5:
        attrs["kernel"] = _several(rng, rank, [1, 2, 3, 3, 4, 5])
        attrs["stride"] = _several(rng, rank, [1, 1, 2, 3])
        attrs["dilate"] = _several(rng, rank, [1, 1, 1, 2])
        attrs["pad"] = _several(rng, rank, [0, 1, 1, 2, 3])
    elif rng.random() < 0.3:
        attrs["dilate"] = attrs["pad"] = _several(rng, rank, [1, 2, 2, 3, 5])
    groups = rng.choice([1, 1, 1, channels, math.gcd(channels, 12)])
    filters = filters if groups == 1 else groups * rng.choice([1, 1, 2, 5])
    attrs.update(num_filter=filters, num_group=groups, no_bias=rng.random() < 0.5)
    op = rng.choice(["Convolution", "Convolution", "Deconvolution"])
    return op, attrs, [x, *[Tensor()] * (2 - attrs["no_bias"])]


def deep_convolution(rng, x):
    """One that Winograd's algorithm may take, on an image of its own if `x` is too thin."""
    if len(x.shape) != 4 or x.shape[1] < 16:
        lengths = _several(rng, 2, range(6, 27))
        x = Tensor((rng.randint(1, 3), rng.choice(CHANNELS[5:]), *lengths), "float32")
    attrs = {"kernel": (3, 3), "num_filter": rng.choice(CHANNELS), "no_bias": rng.random() < 0.5}
    attrs.update(pad=_several(rng, 2, [0, 1, 1, 1, 2, 3]), dilate=_several(rng, 2, [1, 1, 1, 2, 3]))
    op = rng.choice(["Convolution", "Convolution", "Deconvolution"])
    return op, attrs, [x, *[Tensor()] * (2 - attrs["no_bias"])]


def pooling(rng, x):
    rank = len(x.shape) - 2
    attrs = {
        "kernel": _several(rng, rank, [1, 2, 3, 3, 5]),
        "stride": _several(rng, rank, [1, 2, 3]),
        "pad": _several(rng, rank, [0, 0, 1]),
        "pool_type": rng.choice(["max", "max", "avg", "avg", "sum", "lp"]),
        "pooling_convention": rng.choice(["valid", "full"]),
        "global_pool": rng.random() < 0.15,
        "count_include_pad": rng.random() < 0.5,
        "p_value": 2,
    }
    return "Pooling", attrs, [x]


def dense(rng, x):
    attrs = {"num_hidden": rng.choice([*CHANNELS, 200]), "flatten": rng.random() < 0.3}
    return "FullyConnected", attrs, [x, Tensor(), Tensor()]


def product(rng, x):
    flips = {"transpose_a": rng.random() < 0.5, "transpose_b": rng.random() < 0.5}
    other = [x.shape[-1 - flips["transpose_a"]], rng.choice(SIZES)]
    shape = (*x.shape[:-2], *(other[::-1] if flips["transpose_b"] else other))
    return "batch_dot" if x.shape[2:] else "dot", flips, [x, Tensor(shape)]


def normalization(rng, x):
    if rng.random() < 0.4:
        return "LayerNorm", {"axis": _axis(rng, x)}, [x, Tensor(), Tensor()]
    attrs = {"axis": rng.choice([1, 1, -1]), "fix_gamma": rng.random() < 0.3}
    return "BatchNorm", attrs, [x, *[Tensor()] * 3, Tensor(values=(0.5, 1, 2.25))]


def reduction(rng, x):
    axes = tuple(rng.sample(range(len(x.shape)), _axis(rng, x) + 1))
    op = rng.choice(["sum", "sum", "mean", "max", "min", "prod", "norm"])
    return op, {"axis": axes, "keepdims": rng.random() < 0.6}, [x]


def along_an_axis(rng, x):
    op = rng.choice(["softmax", "log_softmax", "argmax", "_np_cumsum", "reverse", "expand_dims"])
    return op, {"axis": _axis(rng, x)}, [x]


def elementwise(rng, x):
    return rng.choice(
        [
            (rng.choice(["relu", "relu", "tanh", "sigmoid", "abs", "_copy"]), {}, [x]),
            (rng.choice(["_mul_scalar", "_plus_scalar"]), {"scalar": rng.randint(-1, 3)}, [x]),
            ("Cast", {"dtype": rng.choice(DTYPES)}, [x]),
        ]
    )


def binary(rng, x):
    shape = tuple(
        rng.choice([size, size, 1]) if size != 1 else rng.randint(1, 3) for size in x.shape
    )
    other = Tensor(rng.choice([x.shape, shape, shape[_axis(rng, x) :]]))
    op = rng.choice(["add", "add", "mul", "sub", "maximum", "div", "greater"])
    return f"broadcast_{op}", {}, rng.sample([x, other], 2)


def view(rng, x):
    rank = len(x.shape)
    ends = [None, None, None, 1, 2, -1, -2]
    bounds = {"begin": _several(rng, rank, ends), "end": _several(rng, rank, [None, None, -1])}
    merged = (*[0] * _axis(rng, x), -3, -2)
    widths = (0, 0, 0, 0, *_several(rng, 2 * rank - 4, [0, 1, 2]))
    op, attrs = rng.choice(
        [
            ("transpose", {"axes": tuple(rng.sample(range(rank), rank))}),
            ("transpose", {"axes": tuple(rng.sample(range(rank), rank))}),
            ("slice", {**bounds, "step": _several(rng, rank, [1, 1, 1, 2, 3, -1, -2])}),
            (
                "Reshape",
                {"shape": rng.choice([merged, (-1,), (0, -1), (-1, x.shape[-1]), (2, -1)])},
            ),
            ("repeat", {"repeats": rng.randint(1, 3), "axis": _axis(rng, x)}),
            ("tile", {"reps": _several(rng, rank, [1, 1, 2])}),
            ("SliceChannel", {"num_outputs": rng.randint(1, 4), "axis": _axis(rng, x)}),
            ("Pad", {"mode": rng.choice(["constant", "edge", "reflect"]), "pad_width": widths}),
        ]
    )
    return op, attrs, [x]


def concatenation(rng, x):
    axis = _axis(rng, x)
    lengths = _several(rng, rng.randint(1, 3), [x.shape[axis], x.shape[axis], 0, 1, 5, 16])
    parts = [x, *(Tensor((*x.shape[:axis], n, *x.shape[axis + 1 :])) for n in lengths)]
    return "Concat", {"dim": axis}, rng.sample(parts, len(parts))


def lookup(rng, x):
    axis = _axis(rng, x)
    shape, values = _several(rng, rng.randint(1, 2), SIZES[:30]), range(-2, x.shape[axis] + 2)
    indices = Tensor(shape, rng.choice(DTYPES), tuple(values[:: 1 + len(values) // 16]))
    return "take", {"axis": axis, "mode": rng.choice(["clip", "wrap"])}, [x, indices]


def recurrence(rng, x):
    mode = rng.choice(["lstm", "gru", "rnn_tanh", "rnn_relu"])
    attrs = {"mode": mode, "state_size": rng.choice(CHANNELS[:9]), "num_layers": rng.randint(1, 2)}
    attrs.update(bidirectional=rng.random() < 0.3, state_outputs=rng.random() < 0.5)
    weights = Tensor(values=tuple(rng.uniform(-0.2, 0.2) for _ in range(23)))
    return "RNN", attrs, [x, weights, *[Tensor()] * (1 + (mode == "lstm"))]


def _unsampled(op, rng, x):
    body = {"body": rng.choice(["tanh", "relu", "softmax", "_copy", "negative"])}
    number, item = Tensor((1,), x.dtype, (0, 1, 2, 5)), Tensor(x.shape[1:], x.dtype)
    attrs, others = {
        "_foreach": (body, [item, item]),
        "_while_loop": (body, [Tensor(x.shape, x.dtype), number]),
        "_cond": (body, [Tensor(x.shape, x.dtype), number]),
        "Custom": ({"op_type": "fuzzing_double"}, []),
        "_contrib_boolean_mask": ({}, [Tensor(x.shape[:1], rng.choice(DTYPES), (0, 1))]),
    }[op]
    return op, attrs, [x, *others]


LAYERS = [
    *[convolution, elementwise, binary, view] * 3,
    *[deep_convolution, pooling, reduction, concatenation] * 2,
    *[dense, product, normalization, along_an_axis, lookup, recurrence],
]
OPERATORS = sorted(
    {*SAMPLES, "_foreach", "_while_loop", "_cond", "Custom", "_contrib_boolean_mask"}
)


def proposals(rng, pick, operators=None):
    """Tries for one node, each tamer than the last. `pick()` gives a tensor to read."""
    if not operators and rng.random() < 0.5:
        layer = rng.choice(LAYERS)
        for _ in range(4):
            with contextlib.suppress(IndexError, ValueError):  # too few axes for this layer
                yield layer(rng, pick())
        return
    name = rng.choice(operators or OPERATORS)
    for boldness in (0.6, 0.6, 0.5, 0.4, 0.3, 0.2, 0):
        if name in SAMPLES:
            yield from_sample(rng, name, pick() if rng.random() < boldness else None, boldness)
        else:
            yield _unsampled(name, rng, pick())
