"""A pass of `glassnet.passes`, applied to a block's graph."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from glassnet import autograd, passes
from glassnet._support.errors import BlockError
from glassnet.ndarray import NDArray
from glassnet.symbol._passes import require_registered

from . import _structure
from ._traces import Trace
from .parameter import Constant, Parameter, ParameterDict


class Backend:
    """A pass with its options, and what it has made of a block's graphs."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        require_registered(name)
        self._name, self._options = name, options
        self._made: weakref.WeakKeyDictionary[Trace, Trace] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Backend, (self._name, self._options)

    def rewritten(self, plain: Trace, arrays: Sequence[NDArray]) -> Trace:
        if plain not in self._made or self._made[plain].is_stale():
            self._made[plain] = _Rewritten(plain, arrays, self._name, self._options)
        return self._made[plain]


class _Rewritten(Trace):
    """What the pass `backend` makes of a graph.

    A parameter that the pass adds or changes is a constant of this graph alone. The block keeps its
    own, and the graph holds only while those keep their values.
    """

    def __init__(
        self, plain: Trace, arrays: Sequence[NDArray], backend: str, options: Mapping[str, Any]
    ) -> None:
        context, states = arrays[0].context, plain.output.list_auxiliary_states()
        own = {each.name: each for each in plain.parameters}
        values = {name: each.data(context) for name, each in own.items()}
        given = {name: arrays[position] for name, position in plain._read.items()}
        with autograd.pause():
            output, args, aux = passes.apply(
                backend,
                plain.current(),
                {name: value for name, value in values.items() if name not in states},
                {name: value for name, value in values.items() if name in states},
                ctx=context,
                shape_dict={name: array.shape for name, array in given.items()},
                type_dict={name: array.dtype for name, array in given.items()},
                **options,
            )
        if len(output) != len(plain.output):
            raise BlockError(f"the pass {backend!r} must keep the number of the block's outputs")
        places = next((each.list_ctx() for each in own.values()), [context])
        known = ParameterDict()
        for name, value in (args | aux).items():
            is_kept = value is values.get(name)
            known.update({name: own[name] if is_kept else _fixed(name, value, places)})
        super().__init__(plain.inputs, _structure.filled(plain._form, output), known)

        self._backend, self._derived = backend, set(self.parameters) - set(plain.parameters)
        self._sources = plain.parameters if self._derived else []
        self._versions = _versions(self._sources)

    def is_stale(self) -> bool:
        return self._versions != _versions(self._sources)

    def run(self, arrays: Sequence[NDArray], values: Sequence[NDArray], *watchers: Any) -> Any:
        if self._derived and autograd.is_recording() and any(p._grad for p in self._sources):
            raise BlockError(
                f"the pass {self._backend!r} has replaced parameters, which gradients would not "
                "reach; to train, call hybridize() without a backend"
            )
        return super().run(arrays, values, *watchers)


def _fixed(name: str, value: NDArray, places: Any) -> Parameter:
    constant = Constant(name, value)
    constant.initialize(ctx=places)
    return constant


def _versions(parameters: Sequence[Parameter]) -> list[int]:
    return [array._array.storage.version for each in parameters for array in each._arrays()]
