"""The NDArray class."""

from __future__ import annotations

import ctypes
import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from glassnet import context as contexts
from glassnet._formats import parameters
from glassnet._formats.compressed import DENSE, Compressed
from glassnet._operators import binary, casting, functions
from glassnet._operators.binary import Binary
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.base import NDArrayHandle, numeric_types
from glassnet.context import Context
from glassnet.graph.dtypes import Tensor, as_dtype
from glassnet.graph.operators.tensor.reshaping import reshaped
from glassnet.ndarray import _backward, _eager, _host, _indexing, _linear, _tape
from glassnet.runtime.memory import lending
from glassnet.runtime.memory.storage import Array

from ._tape import mode

__all__ = ["NDArray"]

# MXNet's own tests import these.
py_slice = slice
_STORAGE_TYPE_STR_TO_ID = {"undefined": -1, "default": 0, "row_sparse": 1, "csr": 2}

# A handle is a serial number, not an address, so a stale or invented one cannot reach memory.
_handle_numbers = itertools.count(1)
_by_handle: weakref.WeakValueDictionary[int, NDArray] = weakref.WeakValueDictionary()


def _combine(operation: Binary, lhs: Any, rhs: Any, out: Sequence[Array] | None = None) -> NDArray:
    """`operation` on an NDArray and either another or a number, on whichever side."""
    if casting.active:
        lhs, rhs = casting.active.operands(operation, lhs, rhs, out is not None)
    if isinstance(lhs, NDArray):
        if isinstance(rhs, NDArray):
            if mode.recording and out is None:
                return _eager.plain_computation(operation.both, 2).run((lhs, rhs), (), lhs)[0]
            program = _eager.plain_program(operation.both, 2)
            return lhs._wrap(program.run((lhs._array, rhs._array), out)[0], lhs._context)
        name, array, number = operation.left, lhs, rhs
    else:
        name, array, number = operation.right, rhs, lhs
    if not isinstance(array, NDArray) or not isinstance(number, numeric_types):
        raise TypeError(
            f"arithmetic takes NDArrays and numbers, not {type(lhs).__name__} and "
            f"{type(rhs).__name__}; mx.nd.array converts other arrays"
        )
    if mode.recording and out is None:
        return _eager.plain_computation(name, 1).run((array,), (float(number),), array)[0]
    results = _eager.plain_program(name, 1).run((array._array,), out, (float(number),))
    return array._wrap(results[0], array._context)


def _forward(operation: Binary) -> Callable[[NDArray, Any], Any]:
    return lambda self, other: _combine(operation, self, other)


def _reflected(operation: Binary) -> Callable[[NDArray, Any], Any]:
    return lambda self, other: _combine(operation, other, self)


def _in_place(operation: Binary) -> Callable[[NDArray, Any], Any]:
    def method(self: NDArray, other: Any) -> NDArray:
        if mode.recording and _tape.records_write(self, _arrays_among(other)):
            return _combine(operation, self.copy(), other).copyto(self)
        _combine(operation, self, other, (self._to_write(),))
        return self

    return method


def _arrays_among(*values: Any) -> list[NDArray]:
    return [each for each in values if isinstance(each, NDArray)]


class NDArray:
    """A dense array on a device. Make one with `mx.nd.array`, `zeros` and the like.

    Most operators are also methods: `x.sum(axis=1)` is `mx.nd.sum(x, axis=1)`.
    """

    __slots__ = (
        "__weakref__", "_array", "_context", "_handle_number", "_own_program", "_source", "writable"
    )  # fmt: skip
    __array_priority__ = 1000.0  # NumPy leaves `np.float32(2) * x` to this class

    _array: Array
    _context: Context
    _handle_number: int
    _own_program: Callable[[Any], Any]
    _source: _tape.Origin | None
    writable: bool

    _is_numpy: ClassVar[bool] = False
    """Whether it is an `mx.np.ndarray`."""

    def __init__(
        self, handle: ctypes.c_void_p | int | NDArray | None, writable: bool = True
    ) -> None:
        """Another reference to the live array that `handle` was taken from."""
        if handle is None:  # MXNet's pickles start so, and go on with `__setstate__`
            handle = _unpickle(np.empty(0, np.float32))
        number = handle.value if isinstance(handle, ctypes.c_void_p) else handle
        source = _by_handle.get(number) if isinstance(number, int) else number
        if not isinstance(source, NDArray):
            raise MXNetError(
                f"this {type(handle).__name__} is not the handle of a live NDArray; keep the array "
                "itself for as long as it is needed, and make new ones with mx.nd.array"
            )
        self._array, self._context, self._source = source._array, source._context, source._source
        self.writable = writable and source.writable

    @staticmethod
    def _wrap(array: Array, context: Context, writable: bool = True) -> NDArray:
        """`mx.np.ndarray` has its own, by which results get the class of their first input."""
        made = object.__new__(NDArray)
        made._array, made._context, made.writable = array, context, writable
        made._source = None
        return made

    def _to_write(self) -> Array:
        if not self.writable:
            raise ValueError("this NDArray is read-only; copy() gives one that can be changed")
        return self._array

    def _overwrite(self, values: Tensor) -> None:
        self._to_write().assign(values)

    def _copy_in(self, source: Array) -> None:
        self._to_write().assign(source)

    def _view(self, shape: tuple[int, ...]) -> NDArray:
        return self._wrap(self._array.view(shape), self._context, self.writable)

    def _reshaped(self, shape: tuple[int, ...]) -> NDArray:
        """A view that gradients flow through."""
        return self._copied_to(self._view(shape))

    def _copied_to(self, result: NDArray) -> NDArray:
        """`result`, recorded as having this array's elements."""
        if mode.recording:
            _linear.copied(self, result)
        return result

    def _apply(self, operator: str, **attributes: Any) -> NDArray:
        if mode.recording:
            computation, scalars = _eager.computation(operator, 1, **attributes)
            return computation.run((self,), scalars, self)[0]
        return self._wrap(_eager.run(operator, self._array, **attributes), self._context)

    @property
    def handle(self) -> ctypes.c_void_p:
        """What `NDArray(handle)` turns back into this array, for as long as it lives."""
        if not hasattr(self, "_handle_number"):
            number = next(_handle_numbers)
            _by_handle[number], self._handle_number = self, number
        return NDArrayHandle(self._handle_number)

    _as_parameter_ = handle  # what ctypes.cast reads

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def ndim(self) -> int:
        return len(self._array.shape)

    @property
    def size(self) -> int:
        return math.prod(self._array.shape)

    @property
    def dtype(self) -> type[np.generic]:
        """The elements' type, as a NumPy class such as `numpy.float32`."""
        scalar_type: type[np.generic] = self._array.dtype.type
        return scalar_type

    @property
    def context(self) -> Context:
        return self._context

    ctx = context

    @property
    def stype(self) -> str:
        """The storage format: "default" for a dense array, or else "csr" or "row_sparse"."""
        return "default"

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed; with fewer than two axes, the array itself."""
        return self if self.ndim < 2 else self._apply("transpose")

    def __repr__(self) -> str:
        sizes = "x".join(map(str, self.shape))
        return f"\n{self._array.read()}\n<{type(self).__name__} {sizes} @{self._context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.asnumpy(),)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only the pickles that MXNet wrote have a state."""
        NDArray.__init__(self, _wrap(parameters.load_pickled(state["handle"]), contexts.cpu()))

    def __copy__(self) -> NDArray:
        return self.copy()

    def __deepcopy__(self, memo: object) -> NDArray:
        return self.copy()

    def asnumpy(self) -> Tensor:
        """A copy, as a NumPy array."""
        return self._array.copy_to_numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Tensor:
        if copy is False:
            raise ValueError("an NDArray becomes a NumPy array only by being copied")
        return np.array(self._array.read(), dtype)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        """Share its memory, as `numpy.from_dlpack` and `torch.from_dlpack` ask for."""
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        # An older library refuses the newer options, as the protocol wants of it.
        given = {key: each for key, each in {**options, "copy": copy}.items() if each is not None}
        return lending.capsule_on(self._to_lend(), self.writable, **given)

    def __dlpack_device__(self) -> Any:
        is_gpu = self._context.device_type == "gpu"
        return (lending.CUDA, self._context.device_id) if is_gpu else (lending.CPU, 0)

    def to_dlpack_for_read(self) -> Any:
        """A DLPack capsule on its memory, whose user promises not to write to it."""
        return lending.capsule_on(self._to_lend(), True)

    def to_dlpack_for_write(self) -> Any:
        """A DLPack capsule on its memory. What is written through that is seen here."""
        self._to_lend()
        return lending.capsule_on(self._to_write(), True)

    def _to_lend(self) -> Array:
        if self.stype != DENSE:
            raise MXNetError(f"DLPack has no {self.stype} arrays; tostype('default') gives one")
        return self._array

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not a scalar")
        return self._array.read().flat[0]

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ValueError(f"an array of shape {self.shape} is neither true nor false")
        return self.size == 1 and bool(self.asscalar())

    def wait_to_read(self) -> None:
        """Return once the array's value is computed. On the CPU it always is."""
        self._context._device.synchronize()

    def copy(self) -> NDArray:
        """A copy on the same context."""
        return self.copyto(self._context)

    def copyto(self, other: NDArray | contexts._Spec) -> NDArray:
        """Copy into an array of the same shape and any dtype, or to a context. Returns the copy."""
        if not isinstance(other, NDArray):
            if other is None:
                raise TypeError("copyto needs an NDArray or a context, not None")
            context = contexts._parse(other)
            return self._copied_to(self._wrap(self._array.copy(context._device), context))
        if other.shape != self.shape:
            raise MXNetError(f"cannot copy an array of shape {self.shape} into {other.shape}")
        is_recorded = mode.recording and _tape.records_write(other, (self,))
        other._copy_in(self._array)
        return self._copied_to(other) if is_recorded else other

    def as_in_context(self, context: contexts._Spec) -> NDArray:
        """This array if it is on `context`, or else a copy there."""
        target = contexts._parse(context)
        return self if target == self._context else self.copyto(target)

    def astype(self, dtype: Any, copy: bool = True) -> NDArray:
        """A copy with another dtype. With `copy=False`, the array itself if it has that dtype."""
        wanted = as_dtype("float32" if dtype is None else dtype)
        if wanted == self._array.dtype:
            return self.copy() if copy else self
        return self._apply("Cast", dtype=wanted)

    def tostype(self, stype: str) -> NDArray:
        """A copy in a storage format."""
        if stype == "default":
            return self.copy()
        parts = Compressed.from_dense(stype, self._array.read())
        return self._copied_to(_holding(parts, self._context))

    def __len__(self) -> int:
        if not self._array.shape:
            raise TypeError("an array without axes has no length")
        return self._array.shape[0]

    def __iter__(self) -> Iterator[NDArray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> NDArray:
        """Index as in NumPy. Adjacent elements are shared, and any others are copied."""
        whole, is_numpy = self._array, self._is_numpy
        part = _indexing.select(whole, key, is_numpy)
        made = self._wrap(part, self._context, self.writable or part.storage is not whole.storage)
        if mode.recording:
            _linear.selected(self, made, _indexing.numpy_key(key, is_numpy))
        return made

    def __setitem__(self, key: Any, value: Any) -> None:
        source = value._array if isinstance(value, NDArray) else value
        is_recorded = mode.recording and _tape.records_write(self, _arrays_among(value))
        _indexing.assign(self._to_write(), key, source, self._is_numpy)
        if is_recorded:
            _linear.assigned(value, self, _indexing.numpy_key(key, self._is_numpy))

    def slice_assign(
        self, rhs: NDArray | float, begin: Sequence[Any], end: Sequence[Any], step: Sequence[Any]
    ) -> NDArray:
        """Overwrite the part that `slice` selects with the same arguments. Returns this array."""
        if len(begin) != len(end) or len(step) not in (0, len(begin)):
            raise MXNetError(f"begin {begin}, end {end} and step {step} differ in length")
        self[tuple(itertools.starmap(slice, itertools.zip_longest(begin, end, step)))] = rhs
        return self

    def slice_assign_scalar(
        self, value: float, begin: Sequence[Any], end: Sequence[Any], step: Sequence[Any]
    ) -> NDArray:
        """`slice_assign` with one value for every element."""
        return self.slice_assign(value, begin, end, step)

    def reshape(self, *sizes: Any, shape: Any = None, reverse: bool = False) -> NDArray:
        """A view with another shape, in which 0 and -1 to -4 mean what they do to `Reshape`."""
        if bool(sizes) == (shape is not None):
            raise MXNetError("reshape takes one shape: as sizes, as a tuple, or as shape=")
        wanted = _host.as_shape(sizes[0] if len(sizes) == 1 else sizes or shape)
        known, size = math.prod(each for each in wanted if each != -1), self.size
        if any(each < 1 and each != -1 for each in wanted) or wanted.count(-1) > 1:
            result = cast("tuple[int, ...]", reshaped(self.shape, wanted, bool(reverse)))
        else:  # the plain cases
            result = tuple(size // known if each == -1 else each for each in wanted)
        if math.prod(result) != size:
            raise ArgumentError(f"cannot reshape an array of shape {self.shape} to {wanted}")
        return self._reshaped(result)

    def flatten(self, inplace: bool = False) -> NDArray:
        """Merge all axes but the first. With `inplace`, the result is a view."""
        return self._reshaped_by("Flatten", inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """Insert an axis of size 1. With `inplace`, the result is a view."""
        return self._reshaped_by("expand_dims", inplace, axis=axis)

    def squeeze(self, axis: int | Sequence[int] | None = None, inplace: bool = False) -> NDArray:
        """Remove axes of size 1: those given, or all. With `inplace`, the result is a view."""
        return self._reshaped_by("squeeze", inplace, axis=axis)

    def _reshaped_by(self, operator: str, shared: bool, **attributes: Any) -> NDArray:
        view = self._reshaped(_eager.result_shape(operator, self.shape, **attributes))
        return view if shared else view.copy()

    def broadcast_to(self, shape: Sequence[int]) -> NDArray:
        """A copy, repeated along axes of size 1 and new leading ones. A 0 keeps an axis's size."""
        wanted = _host.as_shape(shape)
        own = (1,) * (len(wanted) - self.ndim) + self.shape
        if len(own) == len(wanted):
            wanted = tuple(size or kept for size, kept in zip(wanted, own))
        return self._broadcast(wanted)

    def broadcast_like(self, other: NDArray) -> NDArray:
        """`broadcast_to` the shape of `other`."""
        return self._broadcast(other.shape)

    def _broadcast(self, shape: tuple[int, ...]) -> NDArray:
        if len(shape) < self.ndim or any(
            own not in (1, size) for own, size in zip(self.shape[::-1], shape[::-1])
        ):
            raise ArgumentError(f"cannot broadcast an array of shape {self.shape} to {shape}")
        result = Array(shape, self._array.dtype, device=self._context._device)
        if mode.recording:
            own = self._reshaped((1,) * (len(shape) - self.ndim) + self.shape)
            inputs = own, _wrap(result, self._context)
            return _eager.plain_computation("broadcast_like", 2).run(inputs, (), self)[0]
        return self._wrap(result.assign(self._array), self._context)

    __add__ = __radd__ = _forward(binary.ADD)
    __mul__ = __rmul__ = _forward(binary.MULTIPLY)
    __sub__, __rsub__ = _forward(binary.SUBTRACT), _reflected(binary.SUBTRACT)
    __truediv__, __rtruediv__ = _forward(binary.DIVIDE), _reflected(binary.DIVIDE)
    __mod__, __rmod__ = _forward(binary.MODULO), _reflected(binary.MODULO)
    __pow__, __rpow__ = _forward(binary.POWER), _reflected(binary.POWER)
    __iadd__, __isub__ = _in_place(binary.ADD), _in_place(binary.SUBTRACT)
    __imul__, __itruediv__ = _in_place(binary.MULTIPLY), _in_place(binary.DIVIDE)
    __imod__ = _in_place(binary.MODULO)
    __gt__, __ge__ = _forward(binary.GREATER), _forward(binary.GREATER_EQUAL)
    __lt__, __le__ = _forward(binary.LESSER), _forward(binary.LESSER_EQUAL)
    __eq__, __ne__ = _forward(binary.EQUAL), _forward(binary.NOT_EQUAL)
    __hash__ = object.__hash__

    def __neg__(self) -> NDArray:
        return self._apply("negative")

    def __abs__(self) -> NDArray:
        return self._apply("abs")

    def detach(self) -> NDArray:
        """A view that no gradient flows through."""
        return self._view(self.shape)

    @property
    def _variable(self) -> _tape.Variable | None:
        step = self._source and self._source[0]
        return step if isinstance(step, _tape.Variable) else None

    @property
    def grad(self) -> Any:
        """The array that `backward` fills with this one's gradient, or None if it has none."""
        variable = self._variable
        return variable and variable.gradient

    @property
    def _fresh_grad(self) -> bool:
        """Whether `backward` has filled `grad` since this was last set to false."""
        variable = self._variable
        return variable is not None and variable.is_fresh

    @_fresh_grad.setter
    def _fresh_grad(self, is_fresh: bool) -> None:
        if variable := self._variable:
            variable.is_fresh = bool(is_fresh)

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Give it a `grad` of zeros, which `backward` is to `write` or `add` to.

        Gradients no longer flow through it to what it was computed from.
        """
        dtype, device = as_dtype(self.dtype), self._context._device
        if (stype := stype or self.stype) == DENSE:
            zeros = self._wrap(Array(self.shape, dtype, device=device).fill(0), self._context)
        else:
            zeros = _holding(Compressed.zeros(stype, self.shape, dtype), self._context)
        self._source = _tape.Variable(zeros, grad_req), 0

    def backward(
        self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True
    ) -> None:
        """`mx.autograd.backward` from this array."""
        if not (out_grad is None or isinstance(out_grad, NDArray)):
            raise ArgumentError(f"out_grad must be an NDArray, not {type(out_grad).__name__}")
        _backward.Sweep([self], [out_grad], train_mode).accumulate(retain_graph)

    def as_nd_ndarray(self) -> NDArray:
        """The same memory, and the same place in autograd's record, as an `mx.nd.NDArray`."""
        return self._as(_wrap) if self._is_numpy else self

    def as_np_ndarray(self) -> Any:
        """The same memory, and the same place in autograd's record, as an `mx.np.ndarray`."""
        if self.stype != DENSE:
            raise MXNetError(f"mx.np has no {self.stype} arrays; tostype('default') gives one")
        return self if self._is_numpy else self._as(functions.numpy().ndarray._wrap)

    def _as(self, wrap: Callable[..., NDArray]) -> NDArray:
        made = wrap(self._array, self._context, self.writable)
        made._source = self._source
        return made

    if TYPE_CHECKING:  # the package adds the operators' methods

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


_wrap = NDArray._wrap
_sparse_classes: dict[str, type[Any]] = {}
"""The subclass for each sparse format. The package `sparse` fills it."""


def _holding(contents: Array | Compressed, context: Context) -> Any:
    """An NDArray of the class that suits `contents`."""
    if isinstance(contents, Array):
        return _wrap(contents, context)
    made = object.__new__(_sparse_classes[contents.stype])
    made._cell, made._context, made.writable, made._source = [contents], context, True, None
    return made


def _unpickle(values: Tensor) -> NDArray:
    """As in MXNet, an array comes back on the CPU. Saved pickles name this function."""
    return _wrap(Array.from_numpy(values), contexts.cpu())
