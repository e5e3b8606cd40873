"""A module's executors, one for each context, and how a batch is divided among them."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from glassnet import _arrays, ndarray
from glassnet._errors import ArgumentError, listing
from glassnet._inference import Sizes
from glassnet.executor import Executor
from glassnet.io import DataDesc
from glassnet.ndarray import NDArray


class Division:
    """How the inputs are cut along their batch axes, in proportion to the contexts' workloads."""

    def __init__(self, descriptions: Sequence[DataDesc], workload: Sequence[float]) -> None:
        self.axes = {each.name: DataDesc.get_batch_axis(each.layout) for each in descriptions}
        self._workload = workload

    def batch_size(self, shapes: Mapping[str, Sizes]) -> int | None:
        """The size of the first input that has a batch axis."""
        return next(iter(self._sizes(shapes).values()), None)

    def slices(self, shapes: Mapping[str, Sizes]) -> list[slice]:
        sizes, count = self._sizes(shapes), len(self._workload)
        total = next(iter(sizes.values()), 0)
        if count == 1:
            return [slice(0, total)]
        if len(set(sizes.values())) != 1:
            found = listing(f"{name} has {size}" for name, size in sizes.items())
            raise ArgumentError(f"dividing a batch among contexts needs one batch size: {found}")
        if total < count:
            raise ArgumentError(f"a batch of {total} cannot be divided among {count} contexts")
        ends = [0]
        for index, work in enumerate(self._workload[:-1], 1):
            share = max(1, round(work * total / sum(self._workload)))
            ends.append(min(ends[-1] + share, total - (count - index)))
        return list(map(slice, ends, [*ends[1:], total]))

    def shapes(self, shapes: Mapping[str, Sizes]) -> list[Mapping[str, Sizes]]:
        """Each context's part of the shapes."""
        if len(self._workload) == 1:
            return [shapes]

        def cut(shape: Sizes, axis: int, part: slice) -> Sizes:
            return tuple(part.stop - part.start if i == axis else n for i, n in enumerate(shape))

        parts = self.slices(shapes)
        return [{n: cut(s, self.axes[n], part) for n, s in shapes.items()} for part in parts]

    def values(self, values: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Each context's part of the arrays."""
        if len(self._workload) == 1:
            return [values]
        parts = self.slices({name: value.shape for name, value in values.items()})
        return [{n: _cut(v, self.axes[n], part) for n, v in values.items()} for part in parts]

    def _sizes(self, shapes: Mapping[str, Sizes]) -> dict[str, int]:
        return {n: s[self.axes[n]] for n, s in shapes.items() if 0 <= self.axes[n] < len(s)}


class ExecutorGroup:
    """The executors of a module. A batch of a new shape replaces them with reshaped ones."""

    def __init__(
        self,
        executors: list[Executor],
        division: Division,
        data: Sequence[DataDesc],
        labels: Sequence[DataDesc],
        blank: Collection[str],
    ) -> None:
        """`blank` names the parameters whose arrays have not been written yet."""
        self._executors, self._division, self._blank = executors, division, set(blank)
        self._descriptions = {each.name: each for each in (*data, *labels)}
        self.data_names = [each.name for each in data]
        self.label_names = [each.name for each in labels]

    @property
    def execs(self) -> list[Executor]:
        # Parameters are nearly always set right after binding, so they are only cleared if seen.
        while self._blank:
            for array in self.arrays(self._blank.pop()):
                _arrays.clear(array)
        return self._executors

    @property
    def data_shapes(self) -> list[DataDesc]:
        return list(map(self._describe, self.data_names))

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        return list(map(self._describe, self.label_names)) or None

    @property
    def batch_size(self) -> int | None:
        return self._division.batch_size({each.name: each.shape for each in self.data_shapes})

    @property
    def slices(self) -> list[slice]:
        """The part of the batch that each context takes."""
        return self._division.slices({each.name: each.shape for each in self.data_shapes})

    def arrays(self, name: str) -> list[NDArray]:
        """Each context's array for the variable `name`."""
        return [executor._bound[name] for executor in self._executors]

    def assign(self, name: str, value: Any) -> None:
        """Give a parameter its value on every context."""
        for array in self.arrays(name):
            _arrays.assign(array, value)
        self._blank.discard(name)

    def merged(self, name: str) -> NDArray:
        """The contexts' parts of a state as one array."""
        return _merge(self.arrays(name), self._state_axis(name))

    def distribute(self, name: str, state: Any) -> None:
        """Set a state from one array, or from a list with one for each context."""
        arrays, axis = self.arrays(name), self._state_axis(name)
        if not isinstance(state, (list, tuple)):
            _arrays.require_array(name, state, _merged_shape(arrays, axis))
            ends = [*itertools.accumulate(array.shape[axis] for array in arrays)]
            state = [_cut(state, axis, part) for part in map(slice, [0, *ends], ends)]
        if len(state) != len(arrays):
            raise ArgumentError(f"{name} has {len(state)} parts for {len(arrays)} contexts")
        for array, part in zip(arrays, state):
            _arrays.require_array(name, part, array.shape)
            _arrays.assign(array, part)

    def is_blank(self, name: str) -> bool:
        return name in self._blank

    def reshape(self, shapes: Mapping[str, Sizes]) -> None:
        bound = self._executors[0]._bound
        parts = self._division.shapes({n: shape for n, shape in shapes.items() if n in bound})
        self._executors = [
            executor._resized(executor._implied_shapes(part))._checked()
            for executor, part in zip(self._executors, parts)
        ]

    def forward(self, data_batch: Any, is_train: bool) -> None:
        """Run a batch, or a list with one for each context. A failure keeps the earlier shapes."""
        before = self._executors
        if not isinstance(data_batch, list):
            parts = self._division.values(self._named(data_batch))
        elif len(data_batch) == len(before):
            parts = list(map(self._named, data_batch))
        else:
            raise ArgumentError(f"{len(data_batch)} batches are given for {len(before)} contexts")
        self._executors = list(map(_fed, before, parts))
        try:
            for executor in self._executors:
                executor._run(is_train)
        except BaseException:
            self._executors = before
            raise

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        if merge_multi_context and len(self._executors) == 1:
            return self._executors[0].outputs.copy()
        parts = [list(each) for each in zip(*(executor.outputs for executor in self._executors))]
        return list(map(_merge, parts, self._output_axes())) if merge_multi_context else parts

    def get_output_shapes(self) -> list[tuple[str, Sizes]]:
        names = self._executors[0]._symbol.list_outputs()
        parts = zip(*(executor.outputs for executor in self._executors))
        return list(zip(names, map(_merged_shape, parts, self._output_axes())))

    def _output_axes(self) -> list[int]:
        heads = self._executors[0]._programs.network.heads
        return [DataDesc.get_batch_axis(head.node.attrs.get("__layout__")) for head in heads]

    def _state_axis(self, name: str) -> int:
        variable = self._executors[0]._programs.network.variables[name]
        return DataDesc.get_batch_axis(variable.attrs.get("__layout__"))

    def _describe(self, name: str) -> DataDesc:
        given = self._descriptions[name]
        if name not in self._executors[0]._bound:
            return given
        shape = _merged_shape(self.arrays(name), self._division.axes[name])
        return DataDesc(name, shape, given.dtype, given.layout)

    def _named(self, batch: Any) -> dict[str, Any]:
        """The arrays of a batch that the graph reads, by name."""
        data, labels = getattr(batch, "data", None), getattr(batch, "label", None)
        values = _pair("data", self.data_names, data)
        if self.label_names and labels is not None and len(labels):
            bound, given = self._executors[0]._bound, _pair("label", self.label_names, labels)
            values.update((name, label) for name, label in given.items() if name in bound)
        return values


def _pair(field: str, names: Sequence[str], arrays: Any) -> dict[str, Any]:
    if not isinstance(arrays, (list, tuple)) or len(arrays) != len(names):
        raise ArgumentError(f"a batch's {field} must be a list of arrays for {listing(names)}")
    values = dict(zip(names, arrays))
    for name, value in values.items():
        _arrays.require_array(name, value)
    return values


def _cut(value: Any, axis: int, part: slice) -> Any:
    return value if axis < 0 else value[(*[slice(None)] * axis, part)]


def _merge(parts: Sequence[NDArray], axis: int) -> NDArray:
    """The contexts' arrays as one, on the first context. Without a batch axis, the first."""
    if axis < 0 or len(parts) == 1:
        return parts[0]
    whole: NDArray = ndarray.concatenate([p.as_in_context(parts[0].context) for p in parts], axis)
    return whole


def _merged_shape(parts: Sequence[NDArray], axis: int) -> Sizes:
    return tuple(
        sum(sizes) if index == axis else sizes[0]
        for index, sizes in enumerate(zip(*(part.shape for part in parts)))
    )


def _fed(executor: Executor, values: Mapping[str, Any]) -> Executor:
    """`executor` with `values` in its arrays, reshaped first if they need that."""
    for name, value in values.items():
        if value.shape != executor._bound[name].shape:
            shapes = executor._implied_shapes({name: each.shape for name, each in values.items()})
            executor = executor._resized(shapes, overwritten=values)
            break
    for name, value in values.items():
        _arrays.assign(executor._bound[name], value)
    return executor
