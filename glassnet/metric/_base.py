"""What all metrics share, and the ways to make and combine them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy

from glassnet._support.errors import ArgumentError, listing
from glassnet.graph.dtypes import Tensor
from glassnet.ndarray.ndarray import NDArray
from glassnet.registry import _Registry

Names: TypeAlias = Sequence[str] | None


def check_label_shapes(
    labels: Any, preds: Any, wrap: bool = False, shape: bool = False
) -> tuple[Any, Any]:
    """Require equal lengths, or with `shape` equal shapes. `wrap` puts lone arrays in lists."""
    if wrap and not shape:
        labels, preds = _listed(labels), _listed(preds)
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if sizes[0] != sizes[1]:
        raise ArgumentError("the labels ({}) do not match the predictions ({})".format(*sizes))
    return (_listed(labels), _listed(preds)) if wrap else (labels, preds)


def _listed(arrays: Any) -> Any:
    return [arrays] if isinstance(arrays, (NDArray, numpy.ndarray)) else arrays


def as_numpy(array: Any) -> Tensor:
    values: Tensor = array.asnumpy() if hasattr(array, "asnumpy") else numpy.asarray(array)
    return values


def pairs(labels: Any, preds: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """Each label with its prediction."""
    for label, pred in zip(*check_label_shapes(labels, preds, wrap=True)):
        yield as_numpy(label), as_numpy(pred)


class EvalMetric:
    """The base of all metrics: the ratio of `sum_metric` to `num_inst`, which `update` adds to.

    Local counts run since `reset_local`, and global ones since `reset`. A subclass that adds to
    `global_sum_metric` and `global_num_inst` too says so with `has_global_stats=True`.
    `output_names` and `label_names` choose what `update_dict` looks at.
    """

    sum_metric: Any = 0.0
    num_inst: Any = 0
    global_sum_metric: Any = 0.0
    global_num_inst: Any = 0

    def __init__(
        self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name, self.output_names, self.label_names = str(name), output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """The keywords from which `create` makes this metric again."""
        return {
            **self._kwargs,
            "metric": type(self).__name__,
            "name": self.name,
            "output_names": self.output_names,
            "label_names": self.label_names,
        }

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """`update`, with the arrays that `label_names` and `output_names` choose."""
        labels, preds = _chosen(label, self.label_names), _chosen(pred, self.output_names)
        self.update(list(labels.values()), list(preds.values()))

    def update(self, labels: Any, preds: Any) -> None:
        """Count a batch: a list of labels, and a list of as many predictions."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def reset(self) -> None:
        """Forget everything."""
        self.num_inst = self.global_num_inst = 0
        self.sum_metric = self.global_sum_metric = 0.0

    def reset_local(self) -> None:
        """Restart the local counts, and keep the global ones."""
        self.num_inst, self.sum_metric = 0, 0.0

    def get(self) -> tuple[Any, Any]:
        """The name and the local value, which is NaN before any update."""
        return self.name, self._value(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """The name and the global value."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        """`get`, as a list of pairs."""
        return _paired(*self.get())

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """`get_global`, as a list of pairs."""
        return _paired(*self.get_global()) if self._has_global_stats else self.get_name_value()

    def _value(self, total: Any, count: Any) -> Any:
        return total / count if count else math.nan

    def _add(self, total: Any, count: int) -> None:
        self.sum_metric += total
        self.num_inst += count
        self.global_sum_metric += total
        self.global_num_inst += count


def _chosen(arrays: Mapping[str, Any], names: Names) -> Mapping[str, Any]:
    for name in names or ():
        if name not in arrays:
            raise ArgumentError(f"the metric wants {name!r}, but is given {listing(arrays)}")
    return arrays if names is None else {name: arrays[name] for name in names}


def _paired(names: Any, values: Any) -> list[tuple[str, Any]]:
    return list(zip(*(each if isinstance(each, list) else [each] for each in (names, values))))


_registry = _Registry(EvalMetric, "metric")
register, alias = _registry.register, _registry.alias


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """A metric, from itself, its name, its config, a NumPy function, or a list of those."""
    if isinstance(metric, list):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _registry.create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics that are updated together. `get` gives a list of names and one of values."""

    def __init__(
        self,
        metrics: Iterable[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics += map(create, metrics or ())

    def add(self, metric: Any) -> None:
        """Add whatever `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        if not -len(self.metrics) <= index < len(self.metrics):
            raise ArgumentError(f"there is no metric {index} among {len(self.metrics)}")
        return self.metrics[index]

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        labels, preds = _among(labels, self.label_names), _among(preds, self.output_names)
        for metric in self.metrics:
            metric.update_dict(labels, preds)

    def update(self, labels: Any, preds: Any) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _joined(metric.get() for metric in self.metrics)

    def get_global(self) -> tuple[Any, Any]:
        return _joined(metric.get_global() for metric in self.metrics)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": [each.get_config() for each in self.metrics]}


def _among(arrays: Mapping[str, Any], names: Names) -> Mapping[str, Any]:
    return {name: array for name, array in arrays.items() if names is None or name in names}


def _joined(results: Iterable[tuple[Any, Any]]) -> tuple[list[str], list[Any]]:
    found = [
        pair
        for names, values in results
        for pair in ([(names, values)] if isinstance(names, str) else zip(names, values))
    ]
    return [name for name, _ in found], [value for _, value in found]


@register
class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)`, which takes NumPy arrays, and may return `(sum, count)`.

    With `allow_extra_outputs`, predictions that have no label are skipped.
    """

    def __init__(
        self,
        feval: Callable[[Any, Any], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = getattr(feval, "__name__", type(feval).__name__)
            name = f"custom({name})" if "<" in name else name
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        if self._allow_extra_outputs:
            labels, preds = _listed(labels), _listed(preds)
            labels, preds = labels[: len(preds)], preds[: len(labels)]
        for label, pred in pairs(labels, preds):
            result = self._feval(label, pred)
            self._add(*(result if isinstance(result, tuple) else (result, 1)))

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("a CustomMetric holds a function, so it has no config")


def np(
    numpy_feval: Callable[[Any, Any], Any],
    name: str | None = None,
    allow_extra_outputs: bool = False,
) -> CustomMetric:
    """A metric from a function of a label and a prediction, as NumPy arrays."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
