"""ONNX's sequences. They exist only during import: what reads one reads the tensors behind it."""

from __future__ import annotations

from dataclasses import dataclass

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import INT64
from glassnet.graph.limits import require_unrolled
from glassnet.graph.primitives import normalize_axis

from . import functions as f
from .registry import unsupported
from .sizes import Element, declared, formula, product
from .tensors import Tensor, emit, from_elements, only


class Items:
    @property
    def length(self) -> Element:
        raise unsupported("reading a sequence inside the loop that appends to it")

    def at(self, index: Element) -> Tensor:
        """`index` counts from the end if it is a negative number."""
        raise unsupported("reading a sequence inside the loop that appends to it")

    def chosen(self, position: Tensor) -> Tensor:
        if position.contents is not None:
            return self.at(only(position.elements("the position"), "the position"))
        return emit("_onnx_gather", self.stacked(), f.reshape(position, ()))

    def listed(self) -> list[Tensor]:
        if not isinstance(count := declared(self.length), int):
            raise unsupported("this use of a sequence whose length the model leaves open")
        require_unrolled("the length of a sequence", count)
        return [f.assuming(self.at(i), [self._has(count)], [True]) for i in range(count)]

    def _has(self, count: int) -> Element:
        return formula("({} == {})", self.length, count)

    def stacked(self) -> Tensor:
        """The items along a new first axis."""
        return f.concatenate([f.unsqueeze(each, 0) for each in self.listed()], 0)

    def joined(self, axis: int) -> Tensor:
        return f.concatenate(self.listed(), axis)


@dataclass(frozen=True)
class Listed(Items):
    tensors: tuple[Tensor, ...]

    @property
    def length(self) -> Element:
        return len(self.tensors)

    def at(self, index: Element) -> Tensor:
        if not isinstance(index, int):
            raise unsupported("a position that depends on sizes")
        if not -len(self.tensors) <= index < len(self.tensors):
            raise MXNetError(f"a sequence of {len(self.tensors)} has no position {index}")
        return self.tensors[index]


@dataclass(frozen=True)
class Stacked(Items):
    """Items of one shape, along the first axis of `whole`."""

    whole: Tensor

    @property
    def length(self) -> Element:
        return self.whole.axes[0]

    def at(self, index: Element) -> Tensor:
        return emit("_onnx_gather", self.whole, from_elements(index, INT64))

    def stacked(self) -> Tensor:
        return self.whole

    def joined(self, axis: int) -> Tensor:
        axis = normalize_axis(axis, self.whole.ndim - 1)
        sizes = (moved := f.move_axis(self.whole, 0, axis)).axes
        return f.reshape(
            moved, [*sizes[:axis], product(sizes[axis : axis + 2]), *sizes[axis + 2 :]]
        )


@dataclass(frozen=True)
class Padded(Items):
    """Items of different `shapes`, each at the start of a row of `whole`."""

    whole: Tensor
    shapes: Tensor

    @property
    def length(self) -> Element:
        return self.whole.axes[0]

    def at(self, index: Element) -> Tensor:
        return self.chosen(from_elements(index, INT64))

    def chosen(self, position: Tensor) -> Tensor:
        index = f.reshape(position, ())
        item, shape = (emit("_onnx_gather", each, index) for each in (self.whole, self.shapes))
        for axis, size in enumerate(f.measured(shape, "the item's shape")):
            item = f.part(item, axis, 0, size) if item.shape[axis] is None else item
        return item

    def stacked(self) -> Tensor:
        return self.whole

    def joined(self, axis: int) -> Tensor:
        axis = normalize_axis(axis, self.whole.ndim - 1)
        lengths = f.part(self.shapes, 1, axis, axis + 1)
        is_filled = f.flatten(f.iota(self.whole.axes[axis + 1]) < lengths)
        return emit("_contrib_boolean_mask", Stacked(self.whole).joined(axis), is_filled, axis=axis)


@dataclass(frozen=True)
class Slices(Items):
    """The parts of one axis of `whole`, whose `sizes` only a run can tell."""

    whole: Tensor
    axis: int
    sizes: Tensor

    @property
    def length(self) -> Element:
        return self.sizes.axes[0]

    def at(self, index: Element) -> Tensor:
        return self.chosen(from_elements(index, INT64))

    def chosen(self, position: Tensor) -> Tensor:
        ends, index = emit("_np_cumsum", self.sizes, axis=0), f.reshape(position, ())
        bounds = (emit("_onnx_gather", each, index) for each in (ends - self.sizes, ends))
        start, end = (f.size_in(each, "split") for each in bounds)
        return f.part(self.whole, self.axis, start, end)


@dataclass(frozen=True)
class Chunks(Items):
    """The parts of one axis of `whole`. The last may be shorter than `size`."""

    whole: Tensor
    axis: int
    size: Element

    @property
    def length(self) -> Element:
        return formula("ceil({} / {})", self.whole.axes[self.axis], self.size)

    def at(self, index: Element) -> Tensor:
        if isinstance(index, int) and index < 0:
            index = formula("({} + {})", self.length, index)
        exists = formula("((-1 < {0}) * ({0} < {1}))", index, self.length)
        whole = f.expecting(self.whole, exists, 1, "the sequence has no such position")
        bounds = (formula("(({} + {}) * {})", index, end, self.size) for end in (0, 1))
        return f.part(whole, self.axis, next(bounds), next(bounds))


@dataclass(frozen=True)
class Growing(Items):
    """A loop's state, of which a step only knows what it has `appended` itself."""

    state: int
    appended: tuple[Tensor, ...] = ()


Datum = Tensor | Items
