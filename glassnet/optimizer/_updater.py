"""An optimizer together with the states of the parameters that it updates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from glassnet._distributed import mpi
from glassnet._formats import files
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.context import Context
from glassnet.ndarray.ndarray import NDArray
from glassnet.runtime import random

from . import _pickles, _progress, _saved_objects, _state_files
from ._base import Index, Optimizer


class Updater:
    """Call it with an index, a gradient and a weight, or with lists of them to run one plan."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Index, Any] = {}
        self.states_synced: dict[Index, bool] = {}
        self.aggregate_updates = optimizer.aggregate_num > 0

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        if not isinstance(index, (list, tuple)):
            index, grad, weight = [index], [grad], [weight]
        if not len(index) == len(grad) == len(weight):
            raise ArgumentError(
                f"got {len(index)} indices, {len(grad)} gradients and {len(weight)} weights"
            )
        if not index:
            return
        self.optimizer._set_current_context(weight[0].context.device_id)
        if not all(map(self.states_synced.get, index)):
            index = [each.decode() if isinstance(each, bytes) else each for each in index]
            for each in zip(index, weight):
                self._prepare(*each)
        self.optimizer._update_all(index, weight, grad, [self.states[each] for each in index])

    def _prepare(self, index: Index, weight: NDArray) -> None:
        if index not in self.states:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight)
        elif not self.states_synced.get(index):
            self.optimizer._check_state(index, weight, self.states[index])
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
        self.states_synced[index] = True

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """`state`, with its arrays on `context`."""
        if isinstance(state, (tuple, list)):
            moved = [self.sync_state_context(each, context) for each in state]
            return tuple(moved) if isinstance(state, tuple) else moved
        return state.as_in_context(context) if isinstance(state, NDArray) else state

    def _move_to(self, context: Context) -> None:
        """Have training go on at `context`. Optimizers count the steps of each device apart."""
        tables = self.optimizer._all_index_update_counts
        here = tables.setdefault(context.device_id, {})
        for table in tables.values():
            if table is not here:
                here.update((key, table.pop(key)) for key in self.states.keys() & table.keys())
        self.states_synced.clear()

    def _rekey(self, keys: Mapping[Index, Index]) -> None:
        """Know parameters by other keys from now on, such as names in place of positions."""
        counts = self.optimizer._all_index_update_counts.values()
        tables: list[dict[Index, Any]] = [self.states, self.states_synced, *counts]
        for table in tables:
            for key in [key for key in table if keys.get(key, key) != key]:
                table[keys[key]] = table.pop(key)

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """The states, the step counts and the random state; and if asked, the whole optimizer."""
        return _state_files.dumps(
            {
                "states": self.states,
                "random": list(random.get_state()),
                "optimizer": self.optimizer if dump_optimizer else None,
                "progress": None if dump_optimizer else _progress.capture(self.optimizer),
            }
        )

    def set_states(self, states: bytes) -> None:
        """Go on from what `get_states` gave, here or in MXNet. A failure changes nothing.

        An optimizer in it replaces this one. MXNet saves no random state, and no step counts
        unless it saves the optimizer.
        """
        if not isinstance(states, (bytes, bytearray, memoryview)):
            raise TypeError(f"set_states takes bytes, not {type(states).__name__}")
        self._read(bytes(states), "the optimizer states")

    def _save(self, path: files.FileName, dump_optimizer: bool = False) -> None:
        content = self.get_states(dump_optimizer)
        with files.atomic_write(path) as file:
            file.write(content)

    def _load(self, path: files.FileName) -> None:
        self._read(files.read_bytes(path), files.file_name(path))

    def _read(self, file: bytes, source: str) -> None:
        try:
            if file.startswith(_state_files.MAGIC):
                self._adopt_own(_state_files.loads(file))
            elif file.startswith((b"\x80", b"(d", b"((d", b"}", b"(}")):
                self._adopt_mxnets(_pickles.loads(file))
            else:
                kind = files.recognise(file[: files.HEAD_BYTES])
                raise MXNetError(f"it is {kind or 'not a file of optimizer states'}")
        except MXNetError as error:
            raise MXNetError(f"cannot load {source}: {error}") from None
        except _pickles.MALFORMED as error:
            problem = f"it is cut short or damaged ({str(error)[:200]})"
            raise MXNetError(f"cannot load {source}: {problem}") from None

    def _adopt_own(self, saved: Any) -> None:
        match saved:
            case {"states": dict(states), "random": [int(seed), int(drawn)]}:
                if isinstance(saved["optimizer"], Optimizer):
                    self._adopt(states, saved["optimizer"])
                else:
                    _progress.restore(self.optimizer, saved["progress"])
                    self._adopt(states, self.optimizer)
                # All ranks may read one file, and must not all draw the numbers of its writer.
                random.set_state(random.get_state()[0] if mpi.has_peers() else seed, drawn)
            case _:
                raise MXNetError("it is damaged: it holds no states")

    def _adopt_mxnets(self, saved: Any) -> None:
        match saved:
            case dict(states):
                self._adopt(states, self.optimizer)
            case (dict(states), Optimizer() as optimizer):
                _saved_objects.require_usable(optimizer)
                # An old file may have only the one table of counts.
                counts = optimizer._all_index_update_counts
                counts[0] = counts.get(0) or optimizer._index_update_count
                self._adopt(states, optimizer)
            case _:
                raise MXNetError("it is a pickle, but not of optimizer states")

    def _adopt(self, states: dict[Index, Any], optimizer: Optimizer) -> None:
        optimizer.param_dict = self.optimizer.param_dict
        self.optimizer, self.states = optimizer, states
        self.states_synced = dict.fromkeys(states, False)


def get_updater(optimizer: Optimizer) -> Updater:
    """An updater that has no states yet."""
    return Updater(optimizer)
