"""Runs a network on NDArrays in autograd's present mode, and records it.

An operator and a hybridized block are both such networks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import DENSE
from glassnet.graph.network import editing, readers, storage
from glassnet.graph.network.differentiation import Derivation
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.network.sources import Watch
from glassnet.graph.operators import registry
from glassnet.graph.operators.control.ledger import Ledger, using
from glassnet.graph.operators.registry import Role
from glassnet.name import NameManager
from glassnet.runtime import random
from glassnet.runtime.memory.aliasing import Keeper, Witness
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.reports import Report
from glassnet.runtime.programs.family import Family
from glassnet.runtime.programs.training import Tape, TrainingProgram

from . import _tape
from ._tape import Gradients, TapeNode, mode

if TYPE_CHECKING:
    from .ndarray import NDArray

T = TypeVar("T")

_POSSIBLE_LOSSES = ("Custom", "MakeLoss", "make_loss")
"""Beside the operators that take labels."""

run_on_sparse: Callable[..., list[NDArray]] = NotImplemented
summed_rows: Callable[[Array, Array, Array, Any], NDArray] = NotImplemented
"""The package `sparse` sets these two."""


class Computation(Family):
    """A network with its programs, which are made on first use.

    Args:
        is_taped: have forward save what backward needs. Otherwise backward computes it again from
            the inputs, which suits an operator that is cheap or whose gradient needs only those.
        parameters: the inputs that are expected to keep their shapes and values.
    """

    def __init__(
        self,
        network: Network,
        inputs: Sequence[str],
        is_taped: bool,
        parameters: Collection[str] = (),
        runtime_scalars: bool = False,
    ) -> None:
        super().__init__(network, inputs, parameters=parameters, runtime_scalars=runtime_scalars)
        self._is_taped, self.parameters, self.is_eager = is_taped, parameters, runtime_scalars
        self.spare: list[Tape] = []
        """A released tape, whose memory the next forward pass uses again."""
        self.expansions: dict[object, Any] = {}
        """What runs in its place for each combination of sparse inputs."""
        self._data = [at for at, name in enumerate(inputs) if name not in parameters]

    def run(
        self,
        inputs: Sequence[NDArray],
        scalars: Sequence[float],
        like: NDArray,
        watch: Watch | None = None,
        report: Report | None = None,
    ) -> list[NDArray]:
        """New arrays for the outputs, on the context of `like`."""
        is_plain = self.is_eager or not (
            self._converts or any(inputs[at].stype != DENSE for at in self._data)
        )
        if is_plain:
            return self.run_dense(inputs, scalars, like, watch, report)
        return run_on_sparse(self, inputs, scalars, like, watch, report)

    def run_dense(
        self,
        inputs: Sequence[NDArray],
        scalars: Sequence[float],
        like: NDArray,
        watch: Watch | None,
        report: Report | None,
    ) -> list[NDArray]:
        if not self.network.runs_user_code:
            return self._run(inputs, scalars, like, watch, report, None)
        ledger = Ledger(like._context, is_eager=self.is_eager)
        with using(ledger, self.inputs, [each._array for each in inputs]):
            return self._run(inputs, scalars, like, watch, report, ledger)

    def _run(
        self,
        inputs: Sequence[NDArray],
        scalars: Sequence[float],
        like: NDArray,
        watch: Watch | None,
        report: Report | None,
        ledger: Ledger | None,
    ) -> list[NDArray]:
        arrays, training = [each._array for each in inputs], mode.training
        wrap, context = like._wrap, like._context
        if not mode.recording:
            results = self.forward(training, watch).run(arrays, None, scalars, report)
            return [wrap(each, context) for each in results]
        step = _NetworkNode(self, inputs, scalars, training)
        written, by_rows = self.requests(step.wanted)
        if by_rows or (written and self._is_taped):
            step.ledger, recorder = ledger, self.recorder(training, watch, written, (), by_rows)
            tape = recorder.forward(arrays, None, scalars, report, _take(self.spare), step.key)
            step.taped, step.report, results = (recorder, tape), report, tape.outputs
        else:
            results = self.forward(training, watch).run(arrays, None, scalars, report, step.key)
        outputs = [wrap(each, context) for each in results]
        step.keep(inputs, arrays, outputs)
        return outputs

    def requests(self, wanted: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Those of the `wanted` inputs that get dense gradients, and those that get rows."""
        if not (tables := self._tables):
            return wanted, ()
        return tuple(at for at in wanted if at not in tables), tuple(
            filter(tables.__contains__, wanted)
        )

    @functools.cached_property
    def _tables(self) -> set[int]:
        names = storage.tables(self.network)
        return {position for position, name in enumerate(self.inputs) if name in names}

    @functools.cached_property
    def _converts(self) -> bool:
        """Whether an output is sparse even if no input is."""
        sparse = storage.sparse_nodes(self.network, {})
        return any(head.node in sparse for head in self.network.heads)

    @functools.cached_property
    def kept(self) -> list[int]:
        """The inputs of a block that may be overwritten, although backward reads parts of them."""
        names = () if self.is_eager else readers.only_moved(self.network)
        data = set(names).difference(self.parameters)
        return [position for position, name in enumerate(self.inputs) if name in data]

    @functools.cached_property
    def has_loss(self) -> bool:
        """Whether it may give gradients although none arrives."""
        return any(
            node.op in _POSSIBLE_LOSSES or any(Role.LABEL in role for role in node.roles())
            for node in self.network.nodes
        )


def _take(spares: list[T]) -> T | None:
    try:
        return spares.pop() if spares else None
    except IndexError:  # another thread was faster
        return None


class _NetworkNode(TapeNode):
    """A run of a computation or, with `orders`, of one of its derivatives."""

    __slots__ = (
        "_computation", "_contexts", "_key", "_orders", "_scalars", "_training",
        "_witnesses", "_wrap", "ledger", "report", "taped",
    )  # fmt: skip

    def __init__(
        self,
        computation: Computation,
        inputs: Sequence[NDArray],
        scalars: Sequence[float],
        training: bool,
        orders: tuple[Derivation, ...] = (),
        key: int | None = None,
    ) -> None:
        super().__init__(inputs)
        self._computation, self._scalars, self._training = computation, scalars, training
        self._orders, self._key = orders, key
        self.taped: tuple[TrainingProgram, Tape] | None = None
        self.ledger: Ledger | None = None
        self.report: Report | None = None

    def key(self) -> int:
        """The random key, which is the same forward and backward."""
        if self._key is None:
            self._key = random.next_key()
        return self._key

    def keep(
        self, inputs: Sequence[NDArray], arrays: list[Array], outputs: Sequence[NDArray]
    ) -> None:
        self.produce(outputs)
        if self.wanted:
            self._contexts = [each._context for each in inputs]
            self._wrap = inputs[0]._wrap
            self._witnesses = list(map(Witness, arrays))
            for position in () if self._orders else self._computation.kept:
                self._witnesses[position] = Keeper(arrays[position])

    def release(self) -> None:
        super().release()
        if self.taped and self._computation.parameters:
            self._computation.spare[:] = [self.taped[1]]
        self._witnesses, self.taped, self.ledger = [], None, None

    def pull(self, gradients: Gradients, targets: Sequence[Array | None]) -> Gradients:
        given = [each for each in gradients if each is not None]
        if not given and (self._orders or not self._computation.has_loss):
            return ()
        arrays, wrap = [each.array for each in self._witnesses], self._wrap
        taped = None if mode.recording else self.taped
        by_rows = self._computation.requests(self.wanted)[1] if taped else ()
        dense = {
            at: target or arrays[at].like()
            for at, target in zip(self.wanted, targets)
            if at not in by_rows
        }
        results = list(dense.values())
        outputs = [wrap(each, self._contexts[at]) for at, each in dense.items()]
        if taped:
            rows = self._pull_taped(*taped, arrays, gradients, results)
            for at, pair in zip(by_rows, rows):
                gradient = summed_rows(arrays[at], *pair, self._contexts[at])
                outputs.insert(self.wanted.index(at), gradient)
            return outputs
        if self.ledger is not None:
            raise MXNetError("create_graph is not supported yet for the Custom operator")
        present = tuple([each is not None for each in gradients])
        orders = (*self._orders, Derivation(present, self.wanted))
        program = self._computation.pullback(self._training)
        operands = [*(each._array for each in given), *arrays]
        self._require_intact(lambda: program.reads(orders, operands, self._scalars)[len(given) :])
        flows = program.run(orders, operands, self._scalars, self.key, results)
        if mode.recording:
            inputs = [*given, *map(wrap, arrays, self._contexts)]
            for each, source in zip(inputs[len(given) :], self.sources):
                each._source = source
            step = _NetworkNode(
                self._computation, inputs, self._scalars, self._training, orders, self._key
            )
            step.keep(inputs, operands, outputs)
        return [each if is_reached else None for each, is_reached in zip(outputs, flows)]

    def _pull_taped(
        self,
        recorder: TrainingProgram,
        tape: Tape,
        arrays: list[Array],
        gradients: Gradients,
        results: list[Array],
    ) -> list[tuple[Array, Array]]:
        def reads() -> list[bool]:
            consulted = self.ledger.read_by_backward if self.ledger else ()
            names = enumerate(self._computation.inputs)
            return [name in consulted or tape.reads(position) for position, name in names]

        self._require_intact(reads)
        for position in self._computation.kept:
            tape.inputs[position] = arrays[position]
        heads = [
            output.like().fill(0) if each is None else each._array
            for each, output in zip(gradients, tape.outputs)
        ]
        if self.ledger is None:
            return recorder.backward(tape, heads, results, self.report)
        with using(self.ledger, self._computation.inputs, arrays):
            return recorder.backward(tape, heads, results, self.report)

    def _require_intact(self, reads: Callable[[], Sequence[bool]]) -> None:
        changes = list(map(Witness.saw_change, self._witnesses))
        if not any(changes):
            return
        computation = self._computation
        names = ["a gradient"] * (len(changes) - len(computation.inputs)) + [*computation.inputs]
        for name, has_changed, is_read in zip(names, changes, reads()):
            if has_changed and is_read:
                operator = computation.network.heads[0].node.op
                raise _tape.overwritten(f"{name}, on which an output of {operator} depends,")

    def rebuild(self, inputs: Sequence[Any]) -> Sequence[Any]:
        if self._orders:
            return super().rebuild(inputs)
        computation = self._computation
        given = {name: [each._entry()] for name, each in zip(computation.inputs, inputs)}

        def substitute(node: Node, _: Sequence[Entry]) -> Sequence[Entry] | None:
            return given[node.name] if node.is_variable else None

        heads = editing.rebuild(computation.network.heads, substitute)
        if computation.is_eager:
            node = heads[0].node
            numbers = iter(self._scalars)
            for name, value in node.instance.scalars.items():
                node.attrs[name] = repr(registry.each_number(value, lambda _: next(numbers)))
            node.name = NameManager.current.get(None, node.op.lower())
            vars(node).pop("instance")
        return list(type(inputs[0])(heads))
