"""The array of `mx.np`. `_methods` gives it, and its symbol, NumPy's operators and methods."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from glassnet import context as contexts
from glassnet.context import Context
from glassnet.graph.dtypes import BOOL, FLOAT32, Tensor, is_integer
from glassnet.ndarray import NDArray, _functions
from glassnet.runtime.memory.storage import Array


class ndarray(NDArray):
    """An array that behaves as NumPy's does. Make one with `mx.np.array`, `zeros` and the like."""

    __module__ = "glassnet.numpy"
    _is_numpy = True

    @staticmethod
    def _wrap(array: Array, context: Context, writable: bool = True) -> ndarray:
        made = object.__new__(ndarray)
        made._array, made._context, made.writable = array, context, writable
        made._source = None
        return made

    @property
    def dtype(self) -> Any:
        """The elements' type, as a `numpy.dtype`."""
        return self._array.dtype

    @property
    def grad(self) -> Any:
        """The array that `backward` fills with this one's gradient, or None if it has none."""
        variable = self._variable
        if variable is None or variable.request == "null":
            return None
        gradient = variable.gradient
        return gradient.as_np_ndarray() if gradient.stype == "default" else gradient

    def as_in_ctx(self, ctx: contexts._Spec) -> Any:
        """This array if it is on `ctx`, or else a copy there."""
        return self.as_in_context(ctx)

    def astype(  # type: ignore[override]
        self,
        dtype: Any,
        order: str | None = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        """A copy with another dtype. With `copy=False`, the array itself if it has that dtype."""
        if isinstance(order, bool):  # an NDArray has `copy` in this place
            order, copy = None, order
        require_row_major(None if order in ("K", "A") else order)
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"the rule {casting!r} forbids a cast from {self.dtype} to {dtype}")
        return super().astype(dtype, copy)

    def reshape_view(self, *shape: Any, **options: Any) -> Any:
        """`NDArray.reshape`, whose result shares this array's memory."""
        return NDArray.reshape(self, *shape, **options)

    def copy(self, order: str = "C") -> Any:
        """A copy on the same context."""
        require_row_major(order)
        return super().copy()

    def item(self, *args: Any) -> Any:
        """One element, by default the only one, as a Python number."""
        return self._array.read().item(*args)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self._array.read().tolist()

    def __float__(self) -> float:
        return float(self._only())

    def __int__(self) -> int:
        return int(self._only())

    def __index__(self) -> int:
        if self.shape or not is_integer(self._array.dtype):
            raise TypeError(f"an array of {self.dtype} and shape {self.shape} is not an integer")
        return operator.index(self._only())

    def _only(self) -> Any:
        if self.size != 1:
            raise TypeError(f"an array of shape {self.shape} is not one number")
        return self.item()

    def __repr__(self) -> str:
        values, dtype = self._array.read(), self._array.dtype
        facts = [np.array2string(values, separator=", ", prefix="array(")]
        facts += [f"shape={self.shape}"] * (self.size == 0 and self.ndim > 1)
        facts += [f"dtype={dtype}"] * (dtype not in (FLOAT32, BOOL))
        facts += [f"ctx={self._context}"] * (self._context.device_type == "gpu")
        return f"array({', '.join(facts)})"

    def __str__(self) -> str:
        place = f" @{self._context}" * (self._context.device_type == "gpu" and self.ndim > 0)
        return f"{self._array.read()!s}{place}"

    def __format__(self, specification: str) -> str:
        return format(self._array.read(), specification) if specification else str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.asnumpy(),)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...


_functions._DENSE_CLASSES.add(ndarray)


def require_row_major(order: str | None) -> None:
    if order not in ("C", None):
        raise NotImplementedError(f"arrays are in row-major order, 'C'; {order!r} is not supported")


def _unpickle(values: Tensor) -> ndarray:
    """As in MXNet, an array comes back on the CPU. Saved pickles name this function."""
    return ndarray._wrap(Array.from_numpy(values), contexts.cpu())
