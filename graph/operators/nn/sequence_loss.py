"""Likelihoods of whole sequences."""

from __future__ import annotations

import functools
from typing import Literal

from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import require_rank
from glassnet.graph.operators.nn.softmax import log_normalized_exp
from glassnet.graph.operators.registry import Index, operator

# The logarithm of zero, kept finite so that differences and gradients are never NaN.
_NEVER = -1e30


def _log_sum_exp(*terms: Value) -> Value:
    peak = functools.reduce(p.maximum, terms)
    first, *rest = (p.exp(term - peak) for term in terms)
    return peak + p.log(sum(rest, first))


def _shifted(rows: Value, distance: int, fill: float) -> Value:
    return p.narrow(p.pad(rows, 1, distance, 0, fill), 1, 0, rows.shape[1])


@operator(
    "CTCLoss",
    "ctc_loss",
    "_contrib_CTCLoss",
    "_contrib_ctc_loss",
    optional={
        "data_lengths": lambda use_data_lengths: use_data_lengths,
        "label_lengths": lambda use_label_lengths: use_label_lengths,
    },
    outputs=("output0",),
)
def ctc_loss(
    data: Value,
    label: Index,
    data_lengths: Index | None,
    label_lengths: Index | None,
    *,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> Value:
    """The connectionist temporal classification loss of logits `(time, batch, classes)`.

    The blank is the first or the last class. Without `label_lengths`, a label ends at its first 0
    or its first -1 respectively. A label that does not fit into its sequence has a loss of 0.
    """
    steps, batch, classes = data.shape
    width = label.shape[1]
    label = label.astype(INT64)
    blank, padding = (0, 0) if blank_label == "first" else (classes - 1, -1)
    if label_lengths is None:
        ends = p.where(p.equal(label, padding), p.iota(width), width)
        label_lengths = p.minimum(ends.min(1), width)

    # An alignment walks through the label with a blank before, between and after its symbols.
    blanks = p.full((batch, width), blank, INT64)
    path = p.stack([blanks, label], 2).reshape(batch, 2 * width)
    path = p.pad(path, 1, 0, 1, p.scalar(blank, INT64))
    may_skip = p.not_equal(path, _shifted(path, 2, -1))
    if data_lengths is not None:  # the padding may hold anything, and has no gradient
        is_inside = p.along(p.iota(steps), 0, 3) < p.along(data_lengths.astype(INT64), 1, 3)
        data = p.where(is_inside, data, 0)
    emissions = p.take_along_axis(log_normalized_exp(data, 2), p.expand_dims(path, 0), 2)

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        (before,), (emission, time) = states, items
        skipping = p.where(may_skip, _shifted(before, 2, _NEVER), _NEVER)
        after = _log_sum_exp(before, _shifted(before, 1, _NEVER), skipping) + emission
        if data_lengths is not None:
            after = p.where(p.along(time < data_lengths.astype(INT64), 0, 2), after, before)
        return [after], []

    start = p.pad(p.full((batch, 1), 0, data.dtype), 1, 0, 2 * width, _NEVER)
    (reached,), _ = p.scan(step, [start], [emissions, p.iota(steps)])
    last = p.along(2 * label_lengths.astype(INT64), 0, 2)
    endings = (p.take_along_axis(each, last, 1) for each in (reached, _shifted(reached, 1, _NEVER)))
    likelihood = _log_sum_exp(*endings)
    return p.where(likelihood < _NEVER / 2, 0, -likelihood).reshape(batch)


@ctc_loss.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 3)
    return dict.fromkeys(("data_lengths", "label_lengths"), (data[1],))


@ctc_loss.requires
def _(data: Shape, label: Shape) -> dict[str, Shape]:
    require_rank("label", label, 2)
    return {"label": (data[1], label[1])}


@operator("_contrib_hawkesll", outputs=("output", "out_state"))
def hawkes_log_likelihood(
    lda: Value,
    alpha: Value,
    beta: Value,
    state: Value,
    lags: Value,
    marks: Index,
    valid_length: Value,
    max_time: Value,
) -> list[Value]:
    """The log-likelihood of marked events under Hawkes processes, and their state at `max_time`.

    Each mark has the base rate `lda`. Its events raise that by `alpha * beta`, which decays at the
    rate `beta`; `state` is the decayed count of earlier events.
    """
    batch, kinds = lda.shape

    def wait(memory: Value, duration: Value) -> tuple[Value, Value]:
        """The memory after `duration`, and the number of events that were to be expected."""
        decayed = memory * p.exp(-beta * duration)
        return decayed, lda * duration + alpha * (memory - decayed)

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        total, memory, clock = states
        lag, mark, index = (p.along(item, 0, 2) for item in items)
        counts = index < p.along(valid_length, 0, 2)
        lag = p.where(counts, lag, 0)
        memory, expected = wait(memory, lag)
        fired = counts & p.equal(mark, p.iota(kinds))
        rate = p.where(fired, lda + alpha * beta * memory, 1)
        return [total + p.log(rate) - expected, memory + fired.astype(lda.dtype), clock + lag], []

    start = [p.full(lda.shape, 0, lda.dtype), state, p.full((batch, 1), 0, lda.dtype)]
    events = [lags.transpose(1, 0), marks.astype(INT64).transpose(1, 0)]
    (total, memory, clock), _ = p.scan(step, start, [*events, p.iota(lags.shape[1], lda.dtype)])
    memory, expected = wait(memory, p.along(max_time, 0, 2) - clock)
    return [(total - expected).sum(1), memory]


@hawkes_log_likelihood.requires
def _(lda: Shape, lags: Shape) -> dict[str, Shape]:
    require_rank("lda", lda, 2)
    require_rank("lags", lags, 2)
    return {
        "state": lda,
        **dict.fromkeys(("alpha", "beta"), lda[1:]),
        **dict.fromkeys(("lags", "marks"), (lda[0], lags[1])),
        **dict.fromkeys(("valid_length", "max_time"), lda[:1]),
    }
