"""A module's executors, one for each context, and how a batch is divided among them."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from glassnet import ndarray
from glassnet._support.errors import ArgumentError, listing
from glassnet.executor import Executor, _arrays
from glassnet.graph.network.queries import Sizes
from glassnet.io import DataBatch, DataDesc
from glassnet.ndarray import NDArray
from glassnet.runtime.memory.storage import Array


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
        parameters: Sequence[str],
        blank: Collection[str],
    ) -> None:
        """`blank` names the parameters whose arrays have not been written yet."""
        self._executors, self._division, self._blank = executors, division, set(blank)
        self._descriptions = {each.name: each for each in (*data, *labels)}
        self.data_names = [each.name for each in data]
        self.label_names = [each.name for each in labels]
        self.arg_names = list(executors[0]._programs.declared.arguments)
        auxiliary = set(executors[0]._programs.declared.auxiliary_states)
        self.param_names = [name for name in parameters if name not in auxiliary]
        self.aux_names = [name for name in parameters if name in auxiliary]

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

    @property
    def param_arrays(self) -> list[list[NDArray]]:
        """For each parameter, each context's array. The same goes for the next two."""
        return [[executor._bound[name] for executor in self.execs] for name in self.param_names]

    @property
    def grad_arrays(self) -> list[list[NDArray | None]]:
        return list(map(self.gradients, self.param_names))

    @property
    def aux_arrays(self) -> list[list[NDArray]]:
        return [[executor._bound[name] for executor in self.execs] for name in self.aux_names]

    def gradients(self, name: str) -> list[Any]:
        """Each context's gradient of the argument `name`, or None where it gets none."""
        found = (executor._gradients.get(name) for executor in self._executors)
        return [gradient and gradient.array for gradient in found]

    def arrays(self, name: str) -> list[NDArray]:
        """Each context's array for the variable `name`."""
        return [executor._bound[name] for executor in self._executors]

    def assign(self, name: str, value: Any) -> None:
        """Give a parameter its value on every context."""
        for array in self.arrays(name):
            _arrays.assign(array, value, Array.adopt if name in self._blank else Array.copy_from)
        self._blank.discard(name)

    def merged(self, name: str) -> NDArray:
        """The contexts' parts of a state as one array."""
        return _merge(self.arrays(name), self._state_axis(name))

    def distribute(self, name: str, state: Any) -> None:
        """Set a state from one array, or from a list with one for each context."""
        arrays, axis = self.arrays(name), self._state_axis(name)
        if not isinstance(state, (list, tuple)):
            state = _divided(name, state, arrays, axis)
        if len(state) != len(arrays):
            raise ArgumentError(f"{name} has {len(state)} parts for {len(arrays)} contexts")
        for array, part in zip(arrays, state):
            _arrays.require_array(name, part, array.shape)
            _arrays.assign(array, part)

    def averaged(self, name: str) -> NDArray:
        """The mean of an auxiliary state, of which each context has kept its own."""
        first, *others = self.arrays(name)
        if not others:
            return first
        # Adding up the differences keeps the very bits of a state that the contexts agree on.
        differences = sum(array.as_in_context(first.context) - first for array in others)
        mean: NDArray = first + differences / (len(others) + 1)
        return mean

    def has_parameters_of(self, other: ExecutorGroup) -> bool:
        return (self.param_names, self.aux_names) == (other.param_names, other.aux_names)

    def is_blank(self, name: str) -> bool:
        return name in self._blank

    def reshape(self, shapes: Mapping[str, Sizes]) -> None:
        bound = self._executors[0]._bound
        parts = self._division.shapes({n: shape for n, shape in shapes.items() if n in bound})
        self._executors = [
            executor._resized(executor._implied_shapes(part))._checked()
            for executor, part in zip(self._executors, parts)
        ]

    def take_over(self, retired: ExecutorGroup) -> None:
        for executor, other in zip(self._executors, retired._executors):
            executor._take_over(other)

    def forward(self, data_batch: Any, is_train: bool) -> None:
        """Run a batch, or a list with one for each context. A failure keeps the earlier shapes."""
        before = self._executors
        if len(before) == 1 and type(data_batch) is DataBatch and self._refill(data_batch):
            return before[0]._run(is_train)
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
        return None

    def _refill(self, batch: DataBatch) -> bool:
        """Take the data of a batch for inference, if it is of the very types that are bound."""
        (executor,), data = self._executors, batch.data
        if executor._passes or type(data) is not list or len(data) != len(self.data_names):
            return False
        if batch.label is not None and self.label_names:
            return False
        for name, value in zip(self.data_names, data):
            target = executor._bound.get(name)
            if type(value) is not NDArray or type(target) is not NDArray:
                return False
            source, array = value._array, target._array
            if source.shape != array.shape or source.dtype != array.dtype or source is array:
                return False
            array.take_from(source)
        return True

    def backward(self, out_grads: Any) -> None:
        executors = self._executors
        if out_grads is None or len(executors) == 1:
            for executor in executors:
                executor._backward(out_grads)
            return
        heads = out_grads if isinstance(out_grads, (list, tuple)) else [out_grads]
        outputs = self.get_outputs(merge_multi_context=False)
        if len(heads) > len(outputs):
            raise ArgumentError(f"{len(heads)} head gradients are given for {len(outputs)} outputs")
        parts = [
            _divided(f"head gradient {index}", *each)
            for index, each in enumerate(zip(heads, outputs, self._output_axes()))
        ]
        for index, executor in enumerate(executors):
            executor._backward([each[index] for each in parts])

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        found = {name: self.gradients(name) for name in self.data_names}
        if not merge_multi_context:
            return list(found.values())
        return [
            None if parts[0] is None else _merge(parts, self._division.axes[name])
            for name, parts in found.items()
        ]

    def update_metric(self, metric: Any, labels: Any, pre_sliced: bool, names: list[str]) -> None:
        """Show `metric` each context's outputs and labels. `names` serve if none were bound."""
        executors, names = self._executors, self.label_names or names
        if pre_sliced:
            parts = [dict(zip(names, each or ())) for each in labels]
        elif len(executors) == 1:
            parts = [dict(zip(names, labels or ()))]
        else:
            named, axes = list(zip(names, labels or ())), self._division.axes
            parts = [{n: _cut(v, axes.get(n, 0), part) for n, v in named} for part in self.slices]
        for executor, part in zip(executors, parts, strict=True):
            metric.update_dict(part, dict(zip(self._output_names, executor.outputs)))

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        if merge_multi_context and len(self._executors) == 1:
            return self._executors[0].outputs.copy()
        parts = [list(each) for each in zip(*(executor.outputs for executor in self._executors))]
        return list(map(_merge, parts, self._output_axes())) if merge_multi_context else parts

    def get_output_shapes(self) -> list[tuple[str, Sizes]]:
        parts = zip(*(executor.outputs for executor in self._executors))
        return list(zip(self._output_names, map(_merged_shape, parts, self._output_axes())))

    @cached_property
    def _output_names(self) -> list[str]:
        return self._executors[0]._symbol.list_outputs()

    def _output_axes(self) -> list[int]:
        heads = self._executors[0]._programs.declared.heads
        return [DataDesc.get_batch_axis(head.node.attrs.get("__layout__")) for head in heads]

    def _state_axis(self, name: str) -> int:
        variable = self._executors[0]._programs.declared.variables[name]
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
    values = {}
    for position, value in enumerate(arrays):
        if type(value) is not NDArray:
            _arrays.require_array(names[position], value)
        values[names[position]] = value
    return values


def _cut(value: Any, axis: int, part: slice) -> Any:
    return value if axis < 0 else value[(*[slice(None)] * axis, part)]


def _divided(name: str, whole: Any, models: Sequence[NDArray], axis: int) -> list[Any]:
    """`whole` in parts of the shapes of `models`, which is the reverse of `_merge`."""
    if whole is None:
        return [None] * len(models)
    _arrays.require_array(name, whole, _merged_shape(models, axis))
    ends = [*itertools.accumulate(array.shape[axis] for array in models)]
    return [_cut(whole, axis, part) for part in map(slice, [0, *ends], ends)]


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
    executor._expect_forward()
    for name, value in values.items():
        if value.shape != executor._bound[name].shape:
            shapes = executor._implied_shapes({name: each.shape for name, each in values.items()})
            retired, executor = executor._passes, executor._resized(shapes, overwritten=values)
            if retired and executor._passes:
                executor._passes.inherit(retired)
            break
    for name, value in values.items():
        _arrays.assign(executor._bound[name], value, Array.take_from)
    return executor
