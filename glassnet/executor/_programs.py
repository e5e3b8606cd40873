"""What an executor shares with those that are made from it: compiled code, and who watches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from glassnet._support import forking
from glassnet.codegen.options import Precision
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.network import readers
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.lowering import ArrayType, Watch
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.shape_inference import ShapeInference
from glassnet.graph.network.shape_solver import ShapeSolver
from glassnet.graph.operators.registry import Role
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.workspace import Report
from glassnet.runtime.programs.counting import forward_program, training_program
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.training import TrainingProgram

if TYPE_CHECKING:
    from glassnet.executor._executor import Executor

_MOST_SETS_OF_REQUESTS = 8

P = TypeVar("P", Program, TrainingProgram)


class Variants(Generic[P]):
    """A program in each mode, without taps and with those of the latest watch."""

    def __init__(self, make: Callable[..., P]) -> None:
        self._make: Callable[..., P] = make
        self._made: dict[tuple[bool, bool], P] = {}
        self.has_failed = False
        """Whether a trace has failed, and so is not worth repeating on the off chance."""

    def get(self, training: bool, watch: Watch | None = None) -> P:
        key = training, watch is None
        program = self._made.get(key)
        if program is None or program.watch != watch:
            program = self._made[key] = self._make(training=training, watch=watch)
        return program


class Programs:
    """A network's programs for one list of bound variables. Each serves every shape."""

    def __init__(
        self,
        network: Network,
        inputs: Sequence[str],
        parameters: Collection[str],
        device: Device = HOST,
        precision: Precision | None = None,
    ) -> None:
        """`device` only matters to a network without variables."""
        self.network, self.inputs = network, tuple(inputs)
        self.positions = {name: position for position, name in enumerate(inputs)}
        self.parameters = frozenset(self.positions.keys() & parameters)
        self.resizable = [name for name in inputs if name not in self.parameters]
        self.solver = ShapeSolver(network)
        self._options: dict[str, Any] = {
            "parameters": self.parameters,
            "device": device,
            "precision": precision,
        }
        self.forward: Variants[Program] = Variants(
            functools.partial(forward_program, network, inputs, **self._options)
        )
        self._differentiated: dict[tuple[tuple[str, str], ...], Variants[TrainingProgram]] = {}
        self.typed: Program | TrainingProgram | None = None
        """A program that is known to be in use, and so may be asked for the outputs' types."""

    @functools.cached_property
    def updated(self) -> list[int]:
        """The positions of the inputs that every forward pass overwrites."""
        roles = self.network.variable_roles
        return [i for i, name in enumerate(self.inputs) if Role.UPDATED in roles[name]]

    @functools.cached_property
    def kept(self) -> list[int]:
        """The positions of the inputs that backward takes as the forward pass found them."""
        names = readers.settled_by_forward(self.network) - self.parameters
        return [position for position, name in enumerate(self.inputs) if name in names]

    @functools.cached_property
    def selectors(self) -> list[int]:
        """The positions of the indices that may be set between forward and backward."""
        names = readers.selectors(self.network)
        return [position for position, name in enumerate(self.inputs) if name in names]

    def differentiated(self, requests: tuple[tuple[str, str], ...]) -> Variants[TrainingProgram]:
        """The programs that `write` or `add` the gradients of these arguments."""
        kept = self._differentiated
        if requests not in kept:
            if len(kept) == _MOST_SETS_OF_REQUESTS:
                del kept[next(iter(kept))]
            arguments: tuple[Any, ...] = self.network, self.inputs, dict(requests)
            make = functools.partial(training_program, *arguments, **self._options)
            kept[requests] = Variants(make)
        return kept[requests]

    def output_types(self, inputs: Sequence[Array]) -> list[ArrayType]:
        """The outputs' types, without compiling a program that may never run."""
        if self.typed is not None:
            return self.typed.output_types(inputs)
        network, named = self.network, list(zip(self.inputs, inputs))
        shapes = ShapeInference(network, {name: array.shape for name, array in named})
        if not all(map(shapes.is_complete, network.heads)):  # tracing tells why
            return self.forward.get(False).output_types(inputs)
        dtypes = infer_dtypes(network, {name: array.dtype for name, array in named}, True)
        return [
            (
                tuple(size or 0 for size in shapes.current_sizes(head) or ()),
                FLOAT32 if (dtype := dtypes.get(head)) is None else dtype,
            )
            for head in network.heads
        ]


class Observer(NamedTuple):
    """A monitor callback, with the tensors and the runs that it wants to hear of."""

    report: Report
    """Receives an NDArray for each tap, or its statistics."""
    watch: Watch
    joins: Callable[[Executor], bool] = lambda executor: True
    """Asked as an executor starts a run. If it declines, the run has no taps and no extra cost."""


class Lineage:
    """What stays the same through reshaping and rebinding."""

    observer: Observer | None = None
    is_debugged = False
    """Whether the observer is a debugging monitor, which no other may displace."""

    def __init__(self) -> None:
        self.turn = forking.lock()
        """Held by the thread that uses one of the executors, as they share their arrays."""


def every_name(name: str) -> bool:
    return True
