"""Ways to give parameters their first values: `mx.init`. `mx.random.seed` makes them repeatable."""

from __future__ import annotations

import itertools
import json
import logging
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._support.errors import MXNetError
from glassnet.ndarray.ndarray import NDArray
from glassnet.registry import _Registry

__all__ = [
    "Bilinear", "Constant", "FusedRNN", "InitDesc", "Initializer", "LSTMBias", "Load", "MSRAPrelu",
    "Mixed", "Normal", "One", "Orthogonal", "Uniform", "Xavier", "Zero", "alias", "create",
    "register",
]  # fmt: skip

_METHOD_BY_ENDING = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "weight_quantize": "_init_quantized_weight",
    "bias_quantize": "_init_quantized_bias",
}


class InitDesc(str):
    """A parameter's name, with its variable's attributes and the whole model's initializer."""

    attrs: Mapping[str, Any]
    global_init: Any

    def __new__(
        cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: Any = None
    ) -> InitDesc:
        made = super().__new__(cls, name)
        made.attrs, made.global_init = attrs or {}, global_init
        return made


class Initializer:
    """Fills an array according to its name. A subclass defines `_init_weight`.

    A variable's `__init__` attribute overrides everything. Otherwise the name's ending decides:
    `weight` gets `_init_weight`; `bias`, `beta`, `min` and `moving_mean` get 0; `gamma`, `max` and
    `moving_var` get 1. Keywords given to this constructor are what `dumps` records.
    """

    # Defaults for the subclasses that never call this class's constructor.
    _kwargs: Mapping[str, Any] = {}
    _verbose = False
    _print_func: Callable[[NDArray], str] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Initializer) and self.dumps() == other.dumps()

    def set_verbosity(
        self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None
    ) -> Initializer:
        """Log each array through `print_func`, by default its root mean square. Returns self."""
        self._verbose, self._print_func = verbose, print_func
        return self

    def dumps(self) -> str:
        """JSON from which `create` makes this initializer again."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_plain)

    def __call__(self, desc: str, arr: NDArray) -> None:
        if not isinstance(desc, str) or not isinstance(arr, NDArray):
            got = f"{type(desc).__name__} and {type(arr).__name__}"
            raise TypeError(f"an initializer takes a name and an NDArray, not {got}")
        if not isinstance(desc, InitDesc):
            self._legacy_init(desc, arr)
            return
        if desc.global_init is None:
            desc.global_init = self
        if rule := desc.attrs.get("__init__"):
            create(rule)._init_weight(desc, arr)
        else:
            rule = next(filter(desc.endswith, _METHOD_BY_ENDING), "default")
            getattr(self, _METHOD_BY_ENDING.get(rule, "_init_default"))(desc, arr)
        if self._verbose:
            summary = (self._print_func or _root_mean_square)(arr)
            logging.info("Initialized %s as %s: %s", desc, rule, summary)

    def _legacy_init(self, name: str, arr: NDArray) -> None:
        """A plain name has no attributes, so two kinds of layer are known by how it starts."""
        if name.startswith("upsampling"):
            self._init_bilinear(name, arr)
        elif name.startswith("stn_loc") and name.endswith("weight"):
            self._init_zero(name, arr)
        elif name.startswith("stn_loc") and name.endswith("bias"):
            self._init_loc_bias(name, arr)
        else:
            Initializer.__call__(self, InitDesc(name), arr)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        arr[...] = 0

    def _init_one(self, name: str, arr: NDArray) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_quantized_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = ndarray.random.randint(-127, 128, arr.shape)

    def _init_loc_bias(self, name: str, arr: NDArray) -> None:
        arr[...] = np.eye(2, 3).ravel()  # the affine transform that changes nothing

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 4:
            raise ValueError(f"{name}: a bilinear kernel has 4 axes, not the shape {arr.shape}")
        factor = math.ceil(arr.shape[3] / 2)
        peak = factor - 1 if factor % 2 else factor - 0.5
        rows, columns = (1 - abs(np.arange(size) - peak) / factor for size in arr.shape[2:])
        arr[...] = np.outer(rows, columns)

    def _init_default(self, name: str, arr: NDArray) -> None:
        # Old symbol files give BatchNorm's statistics no `__init__` attribute.
        if name.endswith(("moving_mean", "moving_avg", "moving_inv_var")):
            self._init_zero(name, arr)
        elif name.endswith("moving_var"):
            self._init_one(name, arr)
        else:
            raise ValueError(
                f"cannot tell how to initialize {name}: its name does not end in weight, bias, "
                "gamma or beta; make it with mx.sym.Variable(name, init=...)"
            )


_registry = _Registry(Initializer, "initializer")
register, alias, create = _registry.register, _registry.alias, _registry.create


@register
@alias("zeros")
class Zero(Initializer):
    """Weights of 0."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    """Weights of 1."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """Weights equal to `value`: a number, or an array that broadcasts to them."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def dumps(self) -> str:
        """As in MXNet, it leaves `_kwargs` as plain data, with the value that it has by now."""
        is_array = isinstance(self.value, (NDArray, np.ndarray))
        self._kwargs = {**self._kwargs, "value": _plain(self.value) if is_array else self.value}
        return super().dumps()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = self.value


@register
class Uniform(Initializer):
    """Weights spread evenly between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        ndarray.random.uniform(-self.scale, self.scale, out=arr)


@register
class Normal(Initializer):
    """Gaussian weights with mean 0 and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        ndarray.random.normal(0, self.sigma, out=arr)


@register
class Orthogonal(Initializer):
    """Weights whose rows (or columns, if fewer) are orthogonal, with the length `scale`."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, _one_of("rand_type", rand_type, "uniform", "normal")

    def _init_weight(self, name: str, arr: NDArray) -> None:
        shape, draw = (len(arr), math.prod(arr.shape[1:])), ndarray.random
        drawn = draw.uniform(-1, 1, shape) if self.rand_type == "uniform" else draw.randn(*shape)
        left, _, right = np.linalg.svd(drawn.asnumpy(), full_matrices=False)
        arr[...] = self.scale * (left @ right).reshape(arr.shape)


@register
class Xavier(Initializer):
    """Random weights of size `sqrt(magnitude / fan)`, which keeps signals at one scale.

    That size is the limit for `rnd_type="uniform"` and the standard deviation for `"gaussian"`.
    The fan is the number of inputs to a unit (`factor_type="in"`), the number of outputs from one
    (`"out"`), or their mean (`"avg"`).
    """

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = _one_of("rnd_type", rnd_type, "uniform", "gaussian")
        self.factor_type = _one_of("factor_type", factor_type, "avg", "in", "out")
        self.magnitude = float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim < 2:
            raise ValueError(f"Xavier needs two axes or more, but {name} has shape {arr.shape}")
        outputs, inputs, *kernel = arr.shape
        units = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type]
        scale = math.sqrt(self.magnitude / (units * math.prod(kernel) or 1))
        (Uniform if self.rnd_type == "uniform" else Normal)(scale)._init_weight(name, arr)


@register
class MSRAPrelu(Xavier):
    """Gaussian Xavier weights for layers followed by a rectifier with `slope` below zero."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


@register
class Bilinear(Initializer):
    """The kernels with which a Deconvolution enlarges images by linear interpolation."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_bilinear


@register
class LSTMBias(Initializer):
    """An LSTM's biases: `forget_bias` for the forget gate, the second of four, and 0 elsewhere."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        hidden = len(arr) // 4
        arr[...] = 0
        arr[hidden : 2 * hidden] = self.forget_bias


@register
class FusedRNN(Initializer):
    """Fills the `RNN` operator's one parameter vector gate by gate.

    Each gate's weights and biases are given to `init`, or if that is None to the model's
    initializer, except that an LSTM's forget gates get `forget_bias`.
    """

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        self._init = None if init is None else create(init)
        super().__init__(
            init=self._init and self._init.dumps(),
            num_hidden=num_hidden,
            num_layers=num_layers,
            mode=_one_of("mode", mode, *_GATES),
            bidirectional=bidirectional,
            forget_bias=forget_bias,
        )
        self._hidden, self._layers, self._gates = num_hidden, num_layers, _GATES[mode]
        self._directions, self._forget_bias = "lr" if bidirectional else "l", forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        outer = getattr(name, "global_init", None)
        if (init := self._init or outer) is None:
            raise MXNetError(f"{name}: FusedRNN has no initializer for its weights")
        fixed = sum(math.prod(shape) for _, shape in self._parts(0))
        per_input = len(self._directions) * len(self._gates) * self._hidden
        inputs, rest = divmod(arr.size - fixed, per_input)
        if rest or inputs < 1:
            raise MXNetError(f"{name}: {arr.size} parameters do not fit {self.dumps()}")
        flat, start = arr.reshape(-1), 0
        for part_name, shape in self._parts(inputs):
            part = flat[start : start + math.prod(shape)].reshape(shape)
            start += part.size
            if part_name.endswith("_f_bias"):
                part[...] = self._forget_bias
            else:
                init(InitDesc(part_name, global_init=outer), part)

    def _parts(self, inputs: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """The name and shape of each gate's weights, and then biases, in the vector's order."""
        hidden, order = self._hidden, (("weight", "bias"), range(self._layers), self._directions)
        for kind, layer, direction in itertools.product(*order):
            below = hidden * len(self._directions) if layer else inputs
            for source, width in ("i2h", below), ("h2h", hidden):
                shape = (hidden, width) if kind == "weight" else (hidden,)
                for gate in self._gates:
                    yield f"{direction}{layer}_{source}{gate}_{kind}", shape


_GATES = {
    "rnn_relu": ("",),
    "rnn_tanh": ("",),
    "lstm": ("_i", "_f", "_c", "_o"),
    "gru": ("_r", "_z", "_o"),
}


class Load:
    """Copies parameters from a dict or a file, and leaves those not there to `default_init`."""

    def __init__(
        self,
        param: Mapping[str, NDArray] | str | os.PathLike[str],
        default_init: Callable[[str, NDArray], None] | None = None,
        verbose: bool = False,
    ) -> None:
        arrays = param if isinstance(param, Mapping) else ndarray.load(param)
        if not isinstance(arrays, Mapping):
            raise MXNetError(f"the arrays in {param} have no names")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        if name in self.param:
            if (saved := self.param[name]).shape != arr.shape:
                raise MXNetError(f"{name} has shape {arr.shape}, but was saved with {saved.shape}")
            arr[...] = saved
        elif self.default_init is None:
            raise MXNetError(f"{name} is not among the loaded arrays, and default_init is None")
        else:
            self.default_init(name, arr)
        if self.verbose:
            logging.info(
                "Initialized %s by %s", name, "loading" if name in self.param else "default"
            )


class Mixed:
    """Gives each parameter to the first initializer whose pattern matches the start of its name."""

    def __init__(
        self, patterns: Sequence[str], initializers: Sequence[Callable[[str, NDArray], None]]
    ) -> None:
        if len(patterns) != len(initializers):
            raise MXNetError(
                f"Mixed got {len(patterns)} patterns for {len(initializers)} initializers"
            )
        self.map = [(re.compile(pattern), init) for pattern, init in zip(patterns, initializers)]

    def __call__(self, name: str, arr: NDArray) -> None:
        init = next((init for pattern, init in self.map if pattern.match(name)), None)
        if init is None:
            raise ValueError(f'no pattern matches {name}; end the patterns with ".*" for a default')
        init(name, arr)


def _one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _plain(value: Any) -> Any:
    """An array or a NumPy number as JSON can hold it."""
    if not isinstance(value, (NDArray, np.ndarray, np.generic)):
        raise TypeError(f"an initializer's argument of type {type(value).__name__} is not JSON")
    return np.asarray(value).tolist()


def _root_mean_square(arr: NDArray) -> str:
    return str((arr.astype("float32", copy=False).norm() / math.sqrt(arr.size)).asscalar())
