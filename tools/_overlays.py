"""Runs a model to measure what the viewer can colour its nodes by."""

from __future__ import annotations

from glassnet.executor import Executor
from glassnet.executor._programs import Observer, every_name
from glassnet.graph.network.lowering import Watch
from glassnet.graph.network.taps import Tap
from glassnet.runtime.plans.reports import Statistics
from glassnet.tools import _model, _profile
from glassnet.tools._options import ModelOptions

_SHOWN = ("max", "min", "mean", "std", "zeros", "nans", "infs")


def bind(options: ModelOptions) -> Executor:
    symbol, context, arrays = _model.load(options)
    return symbol.bind(context, arrays, aux_states=arrays)


def times(executor: Executor) -> dict[str, float]:
    """The seconds of a forward pass, by the nodes' names."""
    found: dict[str, float] = {}
    for node, seconds in _profile.node_times(executor.forward).items():
        found[node.name] = found.get(node.name, 0) + seconds
    return found


def statistics(executor: Executor) -> dict[str, dict[str, float]]:
    """Those of each node's first output, or of the one with the most NaNs and infinities."""
    heard: dict[str, list[Statistics]] = {}

    def hear(tap: Tap, summary: Statistics) -> None:
        heard.setdefault(tap.node.name, []).append(summary)

    executor._lineage.observer = Observer(hear, Watch(every_name, False, summarize=True))
    executor.forward()
    executor.set_monitor_callback(None)
    worst = {name: max(own, key=lambda each: each.nans + each.infs) for name, own in heard.items()}
    return {name: {key: getattr(each, key) for key in _SHOWN} for name, each in worst.items()}
