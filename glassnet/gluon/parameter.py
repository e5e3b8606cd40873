"""The arrays that a block learns or keeps, and tables of them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, NamedTuple

import numpy as np

from glassnet import autograd, initializer, ndarray, symbol
from glassnet import context as contexts
from glassnet._formats import files
from glassnet._operators import functions
from glassnet._support import forking
from glassnet._support.errors import BlockError, MXNetError
from glassnet._support.semantics import as_asked, semantics
from glassnet.context import Context
from glassnet.graph.dtypes import as_dtype
from glassnet.ndarray import NDArray, _host, _tape, _weights
from glassnet.symbol import Symbol

from . import _loading
from ._for_libraries import ParameterNames
from .utils import shape_is_known

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

tensor_types = (Symbol, NDArray)

_STORAGE_TYPES = ("default", "row_sparse", "csr")
_UNIFORM = initializer.Uniform()

_first_call = forking.lock()
"""Held while shapes are inferred and parameters filled, so that threads agree on their values."""


class DeferredInitializationError(MXNetError):
    """A parameter is used before the first forward pass has told its shape."""


class _Pending(NamedTuple):
    """How a parameter is to be filled once its shape is known."""

    init: Any
    ctx: list[Context]
    default_init: Any
    data: NDArray | None = None
    share: Callable[[NDArray], None] | None = None
    """Replaces the first value with the one that all ranks are to have."""


class Parameter(ParameterNames):
    """An array of a block, with a copy and a gradient on each of its contexts.

    Args:
        grad_req: whether backward should `write` its gradient, `add` to it, or (`null`) skip it.
        shape: 0 or -1 stands for a size that is not known yet.
        lr_mult, wd_mult: scale the optimizer's learning rate and weight decay.
        init: its own initializer, which goes before the one that a whole block is given.
        allow_deferred_init: let `initialize` wait until the shape is known.
        differentiable: if false, `grad_req` is `null` whatever it is set to.
        stype, grad_stype: the storage formats of the array and of its gradient.
    """

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: Any = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        for kind in (stype, grad_stype):
            if kind not in _STORAGE_TYPES:
                raise BlockError(f"{name}: a storage type is one of {_STORAGE_TYPES}, not {kind!r}")
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._shape = None if shape is None else _host.as_shape(shape)
        self._dtype, self._stype, self._grad_stype = dtype, stype, grad_stype
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._var: Symbol | None = None
        self._data: list[NDArray] | None = None
        self._grad: list[NDArray] | None = None
        self._deferred_init: _Pending | None = None
        self._grad_req = "null"
        self.grad_req = grad_req

    def __repr__(self) -> str:
        kind = "Constant" if isinstance(self, Constant) else "Parameter"
        return f"{kind} {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_places": [str(each.context) for each in self._data or ()]}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """An unpickled array is on the CPU, and neither it nor a copy has a gradient attached."""
        vars(self).update(state)
        if places := vars(self).pop("_places", None):
            self._data, self._grad = (
                arrays and [each.as_in_context(place) for each, place in zip(arrays, places)]
                for arrays in (self._data, self._grad)
            )
        _weights.mark(self._data or ())
        if self._data is not None and self._grad is not None:
            autograd.mark_variables(self._data, self._grad, self._grad_req)

    @property
    def grad_req(self) -> str:
        return self._grad_req

    @grad_req.setter
    def grad_req(self, request: str) -> None:
        if request not in _tape.REQUESTS:
            raise BlockError(f"{self.name}: grad_req is one of {_tape.REQUESTS}, not {request!r}")
        if self._differentiable and request != self._grad_req:
            self._grad_req = request
            if self._data is not None:
                self._adopt(self._data)

    @property
    def dtype(self) -> Any:
        """Setting it casts the parameter."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """Setting it may only fill in the sizes that are unknown."""
        if semantics.shape and self._shape:
            return tuple(size or -1 for size in self._shape)
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._shape = self._merged(_host.as_shape(shape))

    def _merged(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if not (own := self._shape):
            return shape
        if len(own) != len(shape) or any(0 < a != b > 0 for a, b in zip(own, shape)):
            raise BlockError(f"the parameter {self.name!r} has shape {own}, not {shape}")
        return tuple(map(max, own, shape))

    def initialize(
        self,
        init: Any = None,
        ctx: contexts._Spec = None,
        default_init: Any = _UNIFORM,
        force_reinit: bool = False,
    ) -> None:
        """Fill it on each context, by the first there is of `init`, its own and `default_init`."""
        if self._data is not None and not force_reinit:
            message = f"{self.name!r} is already initialized; force_reinit=True does it again"
            warnings.warn(message, stacklevel=2)
            return
        places = _available(ctx)
        if not (shape_is_known(self._shape) or self._allow_deferred_init):
            raise ValueError(f"cannot initialize {self.name!r}: its shape {self._shape} is unknown")
        chosen = next(
            each for each in (init, self.init, default_init, _UNIFORM) if each is not None
        )
        self._data = self._grad = None
        self._deferred_init = _Pending(chosen, places, default_init or _UNIFORM)
        if shape_is_known(self._shape):
            self._finish_deferred_init()

    def _finish_deferred_init(self) -> None:
        with _first_call, autograd.pause():
            if self._deferred_init is None:
                return
            init, places, default_init, data, share = self._deferred_init
            if not shape_is_known(self._shape):
                raise BlockError(
                    f"cannot initialize {self.name!r}: the forward pass does not determine its "
                    f"shape {self._shape}; give the layer in_units, in_channels or the like"
                )
            if data is None:
                data = as_asked(ndarray.zeros(self._shape, contexts.cpu(), self._dtype))
                default = _as_initializer(default_init)
                if isinstance(init := _as_initializer(init), initializer.Initializer):
                    default = default if isinstance(default, initializer.Initializer) else init
                    default(initializer.InitDesc(self.name, {"__init__": init}), data)
                else:  # such as Mixed and Load, which go by the name alone
                    init(initializer.InitDesc(self.name), data)
            if share is not None:
                share(data)
            self._place(data, places)

    def _place(self, data: NDArray, places: Sequence[Context]) -> None:
        with autograd.pause():
            data = data.astype(self._dtype, copy=False)
            data = data if data.stype == self._stype else data.tostype(self._stype)
            if self._stype == self._grad_stype == "default":
                data = as_asked(data)
            self._adopt([data.copyto(context) for context in places])
        self._deferred_init = None

    def _adopt(self, arrays: list[NDArray]) -> None:
        """Other threads read `_data` without a lock, so it is set last."""
        wanted = self._grad_req != "null"
        for array in arrays:
            array._source = None
            if wanted:
                array.attach_grad(self._grad_req, self._grad_stype)
        self._grad = [array.grad for array in arrays] if wanted else None
        _weights.mark(arrays)
        self._data = arrays

    def _check_load(self, data: NDArray, ctx: contexts._Spec, cast_dtype: bool) -> None:
        self._merged(data.shape)
        if not cast_dtype and as_dtype(self._dtype) != data.dtype:
            raise BlockError(
                f"the parameter {self.name!r} has dtype {as_dtype(self._dtype)}, but was saved as "
                f"{as_dtype(data.dtype)}; cast_dtype=True converts it"
            )
        if ctx is not None and self._data and set(_available(ctx)) != set(self.list_ctx()):
            raise BlockError(
                f"the parameter {self.name!r} is on {self.list_ctx()}, and cannot be loaded on "
                f"{ctx}; reset_ctx moves it"
            )

    def _load_init(
        self,
        data: NDArray,
        ctx: contexts._Spec,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Take a saved value, whether or not it has been initialized."""
        self._check_load(data, ctx, cast_dtype)
        if dtype_source == "saved" and as_dtype(self._dtype) != data.dtype:
            self.cast(data.dtype)
        if self._data is not None:
            self.set_data(data)
            return
        self.shape = data.shape
        pending = self._deferred_init
        self._place(data, pending.ctx if pending and ctx is None else _available(ctx))

    def _reduce(self) -> NDArray:
        """One value for all contexts. Their statistics may differ, so it is the mean."""
        first, *others = self._arrays()
        with autograd.pause():
            if all(np.array_equal(first.asnumpy(), each.asnumpy()) for each in others):
                return first.copyto(contexts.cpu())
            mean = np.mean([each.asnumpy() for each in (first, *others)], axis=0)
            merged = ndarray.array(mean, contexts.cpu(), first.dtype).tostype(self._stype)
            return merged.as_np_ndarray() if first._is_numpy else merged

    def reset_ctx(self, ctx: contexts._Spec) -> None:
        """Move it to other contexts."""
        if self._data is None and self._deferred_init:
            self._deferred_init = self._deferred_init._replace(ctx=_available(ctx))
        elif self._data is None:
            raise BlockError(f"cannot move {self.name!r}: it has not been initialized")
        else:
            self._place(self._reduce(), _available(ctx))

    def set_data(self, data: Any) -> None:
        """Overwrite its value on every context."""
        if self._data is None and self._deferred_init:
            self.shape = data.shape
            with autograd.pause():
                value = ndarray.array(data, dtype=self._dtype)
            self._deferred_init = self._deferred_init._replace(data=value)
            return
        arrays, self.shape = self._arrays(), data.shape
        with autograd.pause():
            for array in arrays:
                array[...] = data

    def _arrays(self) -> list[NDArray]:
        if self._data is not None:
            return self._data
        with _first_call:  # another thread may be filling it
            if self._data is not None:
                return self._data
            if self._deferred_init:
                raise DeferredInitializationError(
                    f"the parameter {self.name!r} has no value yet: its shape {self._shape} is "
                    "completed by the first forward pass, or by giving in_units or in_channels"
                )
        raise MXNetError(
            f"the parameter {self.name!r} has not been initialized; call initialize() on the "
            "outermost block, or load its parameters"
        )

    def _on(self, arrays: list[NDArray], ctx: contexts._Spec) -> NDArray:
        if len(arrays) == 1 and (ctx is None or ctx is arrays[0]._context):
            return arrays[0]
        context = contexts._parse(ctx)
        for array in arrays:
            if array._context == context:
                return array
        raise MXNetError(f"the parameter {self.name!r} is on {self.list_ctx()}, not on {context}")

    def data(self, ctx: contexts._Spec = None) -> NDArray:
        """Its array on a context, which may be left out if there is only one."""
        return self._on(self._data or self._arrays(), ctx)

    def list_data(self) -> list[NDArray]:
        """Its array on each context."""
        return list(self._arrays())

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """The rows `row_id` of a row-sparse parameter, on their context."""
        return self._rows(self.data(row_id.context), row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """The rows `row_id` of a row-sparse parameter, on each context."""
        return [self._rows(array, row_id) for array in self._arrays()]

    def _rows(self, array: NDArray, row_id: NDArray) -> NDArray:
        if self._stype != "row_sparse":
            raise MXNetError(f"the parameter {self.name!r} is not row_sparse; use data()")
        rows: NDArray = array.retain(row_id)
        rows._source = array._source  # gradients reach the whole parameter
        return rows

    def grad(self, ctx: contexts._Spec = None) -> NDArray:
        """Its gradient on a context, which may be left out if there is only one."""
        return self._on(self.list_grad(), ctx)

    def list_grad(self) -> list[NDArray]:
        """Its gradient on each context."""
        self._arrays()
        if self._grad is None:
            raise MXNetError(f"the parameter {self.name!r} has no gradient: grad_req is 'null'")
        return list(self._grad)

    def list_ctx(self) -> list[Context]:
        """The contexts that it is on, or will be."""
        if pending := self._deferred_init:
            return list(pending.ctx)
        return [array._context for array in self._arrays()]

    def zero_grad(self) -> None:
        """Clear its gradient on every context."""
        for gradient in self._grad or ():
            gradient[...] = 0

    def var(self) -> Symbol:
        """The variable that stands for it in graphs."""
        if self._var is None:
            # A constant's initializer holds its whole value, which does not belong in a graph.
            named = isinstance(self.init, (str, initializer.Initializer))
            self._var = symbol.var(
                self.name,
                shape=self._shape,
                dtype=self._dtype,
                lr_mult=self.lr_mult,
                wd_mult=self.wd_mult,
                init=self.init if named and not isinstance(self, Constant) else None,
                stype=self._stype,
            )
        return as_asked(self._var)

    def cast(self, dtype: Any) -> None:
        """Convert its arrays and gradients."""
        as_dtype(dtype)
        self._dtype, self._var = dtype, None
        if self._data is None:
            return
        with autograd.pause():
            before = self._grad or ()
            self._adopt([array.astype(dtype) for array in self._data])
            for old, new in zip(before, self._grad or ()):
                old.copyto(new)


class Constant(Parameter):
    """A parameter that has a given value, and never a gradient."""

    def __init__(self, name: str, value: Any) -> None:
        if not isinstance(value, NDArray):
            value = functions.numpy().array(value) if semantics.array else ndarray.array(value)
        self.value = value
        shape, dtype, init = self.value.shape, self.value.dtype, initializer.Constant(self.value)
        super().__init__(name, "null", shape, dtype, init=init, differentiable=False)


class ParameterDict:
    """Parameters by name. `get` puts `prefix` before names, and looks in `shared` too."""

    def __init__(self, prefix: str = "", shared: ParameterDict | None = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: dict[str, Parameter] = {}

    def __repr__(self) -> str:
        lines = "\n".join(f"  {each!r}" for each in self.values())
        return f"{self._prefix}{' ' if self._prefix else ''}(\n{lines}\n)"

    def __getitem__(self, key: str) -> Parameter:
        return self._params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def items(self) -> ItemsView[str, Parameter]:
        return self._params.items()

    def keys(self) -> KeysView[str]:
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        return self._params.values()

    @property
    def prefix(self) -> str:
        return self._prefix

    def _find(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """The parameter `prefix + name`: made from `kwargs`, or found and checked against them."""
        name = self._prefix + name
        if (found := self._find(name)) is None:
            return self._params.setdefault(name, Parameter(name, **kwargs))
        for key, wanted in kwargs.items():
            own = getattr(found, key, None)
            if wanted is None:
                continue
            if own is None or key == "shape":
                setattr(found, key, wanted)
            elif as_dtype(own) != as_dtype(wanted) if key == "dtype" else own != wanted:
                raise BlockError(f"the parameter {name!r} exists with {key}={own}, not {wanted}")
        return found

    def get_constant(self, name: str, value: Any = None) -> Constant:
        """The constant `prefix + name`: made from `value`, or found and checked against it."""
        name = self._prefix + name
        if (found := self._find(name)) is None:
            if value is None:
                raise KeyError(f"there is no constant {name!r}; give a value to make one")
            found = self._params[name] = Constant(name, value)
        if not isinstance(found, Constant):
            raise BlockError(f"{name!r} exists already, and is not a constant")
        if value is not None:
            given, own = np.asarray(value, found.value.dtype), found.value.asnumpy()
            if not np.array_equal(given, own, equal_nan=True):
                raise BlockError(f"the constant {name!r} exists already, with another value")
        return found

    def update(self, other: ParameterDict | Mapping[str, Parameter]) -> None:
        """Add the parameters of `other`."""
        for name, parameter in other.items():
            if self._params.get(name, parameter) is not parameter:
                raise BlockError(f"two different parameters are called {name!r}")
        self._params.update(other.items())

    def initialize(
        self,
        init: Any = _UNIFORM,
        ctx: contexts._Spec = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialize all parameters, with `init` for those without an initializer."""
        init = _as_initializer(init)
        if verbose:
            init.set_verbosity(verbose=True)
        for parameter in self.values():
            parameter.initialize(None, ctx, init, force_reinit)

    def zero_grad(self) -> None:
        """Clear all gradients."""
        for parameter in self.values():
            parameter.zero_grad()

    def reset_ctx(self, ctx: contexts._Spec) -> None:
        """Move all parameters to other contexts."""
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """The contexts that any of the parameters is on."""
        return list(dict.fromkeys(c for each in self.values() for c in each.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute of every parameter. Auxiliary states keep `grad_req="null"`."""
        for parameter in self.values():
            setattr(parameter, name, value)

    def save(self, filename: files.FileName, strip_prefix: str = "") -> None:
        """Save the values under the parameters' names, without `strip_prefix`."""
        arrays = {}
        for each in self.values():
            if not each.name.startswith(strip_prefix):
                raise ValueError(f"{each.name!r} does not start with the prefix {strip_prefix!r}")
            arrays[each.name.removeprefix(strip_prefix)] = each._reduce()
        ndarray.save(filename, arrays)

    def load(
        self,
        filename: files.FileName,
        ctx: contexts._Spec = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """`load_dict` with the arrays of a file."""
        leniency, casting = (allow_missing, ignore_extra), (cast_dtype, dtype_source)
        self.load_dict(_loading.read(filename), ctx, *leniency, restore_prefix, filename, *casting)

    def load_dict(
        self,
        param_dict: Mapping[str, Any],
        ctx: contexts._Spec = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: files.FileName | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Set the parameters from arrays whose names, after `restore_prefix`, are theirs.

        With `cast_dtype`, dtypes may differ, and the `current` or the `saved` one is kept. If any
        array does not fit, nothing changes.
        """
        arrays = {restore_prefix + _loading.bare(k): array for k, array in param_dict.items()}
        options = allow_missing, ignore_extra, cast_dtype, dtype_source
        _loading.assign(self._params, arrays, filename, ctx, *options)


def _available(ctx: contexts._Spec) -> list[Context]:
    return list(map(contexts._require_available, contexts._parse_all(ctx)))


def _as_initializer(init: Any) -> Any:
    return initializer.create(init) if isinstance(init, str) else init
