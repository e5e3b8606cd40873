"""Runs what computes some of a model's outputs, from NumPy arrays to NumPy arrays."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glassnet._models.model_files import Files
from glassnet._models.outlines import Binding, Choice, Outline
from glassnet._models.saved import SavedModel
from glassnet._support.collection import without_collections
from glassnet._support.errors import ArgumentError, listing, require_known
from glassnet.codegen.options import Precision
from glassnet.context import Context
from glassnet.graph.dtypes import DType, Tensor, exactly
from glassnet.graph.network.sources import Source, Watch
from glassnet.runtime import cache
from glassnet.runtime.memory.devices import HOST
from glassnet.runtime.memory.storage import Array, BorrowedStorage
from glassnet.runtime.plans.image import Image
from glassnet.runtime.plans.reports import Report
from glassnet.runtime.programs.keeping import Deferred
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.relay import Relay
from glassnet.runtime.threads import in_background

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network
    from glassnet.graph.operators.control.ledger import Implementations
    from glassnet.symbol import Symbol

KEPT = 16
"""How many choices of outputs a predictor keeps compiled, and for each how many of input types."""


class _Call(NamedTuple):
    program: Program | Relay
    names: Sequence[str]
    arrays: list[Any]
    """The program's inputs, with gaps for those that are given."""
    gaps: Sequence[tuple[int, str, DType]]


class Part:
    """All threads share its programs, and the weights that those have prepared."""

    def __init__(
        self,
        files: Files,
        model: SavedModel,
        context: Context,
        precision: Precision | None,
        choice: Choice,
    ) -> None:
        self._model, self._context, self._precision = model, context, precision
        self._choice = choice
        self._calls: dict[object, _Call] = {}
        self._implementations: list[Implementations] = []
        self._backend = os.environ.get("MXNET_SUBGRAPH_BACKEND", "")
        self.outline = self._outline(files)
        self._variables = frozenset(self.outline.variables)

    def run(
        self, given: Mapping[str, Any], watch: Watch | None = None, report: Report | None = None
    ) -> list[Tensor]:
        values = {name: as_values(name, x) for name, x in given.items()}
        key = watch, *[(name, each.dtype) for name, each in values.items()]
        known = self._calls.get(key)
        program, names, arrays, gaps = known or self._call_for(key, values, watch)
        arrays = arrays.copy()
        for position, name, dtype in gaps:
            arrays[position] = self._array(name, values[name], dtype)
        if self.outline.runs_user_code:
            results = self._run_user_code(program, names, arrays, report)
        else:
            results = program.run(arrays, None, (), report)
        if known is None and self._context._device is HOST and not (watch or self._choice.replaced):
            in_background(functools.partial(_load_variants, program.images()))
        return [
            x.storage.numpy(x.shape, x.dtype, x.offset) if x.device is HOST else x.copy_to_numpy()
            for x in results
        ]

    def _array(self, name: str, values: Tensor, dtype: DType) -> Array:
        """Data is read where it lies, unless a run may write to it."""
        if values.dtype != dtype:
            values = exactly(name, values, dtype)
        flags, device = values.flags, self._context._device
        is_read_only = not (name in self.outline.weights or self.outline.runs_user_code)
        if not (device is HOST and is_read_only and flags.c_contiguous and flags.aligned):
            return Array.from_numpy(values, device)
        block = values.reshape(-1).view(np.uint8)
        memory = BorrowedStorage(block, block.ctypes.data, block.nbytes, HOST, is_read_only=True)
        return Array(values.shape, dtype, memory)

    def _run_user_code(
        self,
        program: Program | Relay,
        names: Sequence[str],
        arrays: list[Array],
        report: Report | None,
    ) -> list[Array]:
        """Each call has operator objects to itself, which later ones use again."""
        from glassnet.graph.operators.control.ledger import Ledger, using

        try:
            own = self._implementations.pop()  # atomic, so no lock is needed
        except IndexError:
            own = {}
        with using(Ledger(self._context, own), names, arrays):
            results = program.run(arrays, None, (), report)
        self._implementations.append(own)
        return results

    @without_collections()
    def _call_for(self, key: object, values: Mapping[str, Tensor], watch: Watch | None) -> _Call:
        outline = self.outline
        if unknown := [name for name in values if name not in outline.known]:
            require_known(unknown, outline.inputs, "input")
        if missing := [name for name in outline.inputs if name not in values]:
            raise ArgumentError(f"no value is given for {listing(missing, most=40)}")
        given = {name: each for name, each in values.items() if name in self._variables}
        saved = {name: self._model.arrays[name] for name in outline.saved if name not in given}
        dtypes = {name: each.dtype for name, each in saved.items()}

        def bind() -> Binding:
            from glassnet._models import outlining

            return outlining.binding(self._network, dtypes, given)

        types = [
            [(name, x.dtype.str, x.dtype.char) for name, x in each.items()]
            for each in (saved, given)
        ]
        binding = (
            cache.remembered(bind, "binding", outline.digest, types) if outline.digest else bind()
        )
        names = binding.names
        gaps = [(at, name, binding.dtypes[name]) for at, name in enumerate(names) if name in given]
        if len(self._calls) >= KEPT:
            self._calls.clear()
        call = _Call(self._program(binding, watch), names, list(map(saved.get, names)), gaps)
        return self._calls.setdefault(key, call)

    def _program(self, binding: Binding, watch: Watch | None) -> Program | Relay:
        options: dict[str, Any] = {"device": self._context._device, "precision": self._precision}
        if watch is not None:
            from glassnet.runtime.programs.family import forward_program

            options |= {"parameters": binding.parameters, "watch": watch}
            return forward_program(self._network, binding.names, **options)
        whole: Any = Deferred(self.outline.digest, lambda: self._network)
        if binding.route is None:
            return Program(whole, binding.names, parameters=binding.parameters, **options)

        @functools.cache
        def segments() -> Sequence[Network]:
            from glassnet.graph.network.segments import Chart

            return Chart(self._network, binding.names, binding.parameters).segments

        def segment(number: int) -> Deferred:
            return Deferred(binding.segments[number], lambda: segments()[number])

        deferred = list(map(segment, range(len(binding.segments))))
        return Relay(Source(whole, {}), binding.route, deferred, **options)

    @functools.cached_property
    def _symbol(self) -> Symbol:
        from glassnet._models import outlining

        return outlining.layers(self._model.symbol, self._choice)

    @functools.cached_property
    def _network(self) -> Network:
        return self._symbol._runnable(self._backend)

    @without_collections()
    def _outline(self, files: Files) -> Outline:
        """None is kept that the user's code has a say in, be it an operator or a pass."""
        model = self._model
        key = cache.key_of(ascii(("outline", model.digest, list(model.arrays), self._choice)))
        found: Outline | None = None if self._backend else cache.recall(key)
        if found is None:
            from glassnet._models import outlining

            found = outlining.outline(files, model, self._symbol, self._network)
            if found.digest and not self._backend:
                cache.keep(key, found)
        return found


def _load_variants(images: Sequence[Image]) -> None:
    """So that no later shape has to wait for a kernel."""
    for image in images:
        image.load_everything()


def as_values(name: str, given: Any) -> Tensor:
    try:
        return np.asarray(given)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{name} is not given an array: {error}") from None
