"""How far training has come, apart from the arrays: what a run needs in order to resume exactly."""

from __future__ import annotations

from typing import Any

from glassnet._support.errors import MXNetError
from glassnet.lr_scheduler import _Gradual, _Stepwise

from ._base import Optimizer
from ._saved_objects import class_name


def capture(optimizer: Optimizer) -> dict[str, Any]:
    scheduler = optimizer.lr_scheduler
    return {
        "num_update": optimizer.num_update,
        "counts": optimizer._all_index_update_counts,
        "attributes": {name: getattr(optimizer, name) for name in optimizer._PROGRESS},
        "scheduler": [list(class_name(type(scheduler))), _position(scheduler)],
    }


def restore(optimizer: Optimizer, progress: Any) -> None:
    """The optimizer keeps its own settings, and so does a built-in scheduler."""
    match progress:
        case {
            "num_update": num_update,
            "counts": dict(counts),
            "attributes": dict(attributes),
            "scheduler": [list(name), dict(position)],
        }:
            pass
        case _:
            raise MXNetError("it is damaged: its step counts are missing")
    optimizer.num_update, optimizer._all_index_update_counts = num_update, counts
    optimizer._set_current_context(0)
    vars(optimizer).update((k, v) for k, v in attributes.items() if k in optimizer._PROGRESS)
    scheduler = optimizer.lr_scheduler
    if isinstance(scheduler, _Stepwise):
        scheduler._rewind()  # it catches up with `num_update` when it is next called
    if position and tuple(name) == class_name(type(scheduler)):
        vars(scheduler).update(position)


def _position(scheduler: Any) -> dict[str, Any]:
    """A user's scheduler may keep count in any of its numbers. The built-in ones need none."""
    if isinstance(scheduler, (_Stepwise, _Gradual)):
        return {}
    attributes = getattr(scheduler, "__dict__", {})
    return {name: value for name, value in attributes.items() if isinstance(value, (int, float))}
