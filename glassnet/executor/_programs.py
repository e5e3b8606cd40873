"""What an executor shares with those that are made from it: compiled code, and who watches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from glassnet._support import forking
from glassnet.graph.dtypes import DENSE, ROW_SPARSE, ArrayType
from glassnet.graph.network import queries, readers, storage
from glassnet.graph.network.expansion import expand
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.shape_inference import ShapeSolver
from glassnet.graph.network.sources import Watch
from glassnet.graph.operators.registry import Role
from glassnet.runtime import cache
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.reports import Report
from glassnet.runtime.programs.family import Family
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.specialization import type_of
from glassnet.runtime.programs.training import TrainingProgram

if TYPE_CHECKING:
    from glassnet.executor._arrays import Gradient
    from glassnet.executor._executor import Executor
    from glassnet.ndarray import NDArray
    from glassnet.symbol import Symbol

Given = TypeVar("Given")
Found = TypeVar("Found")


class Sparsity(NamedTuple):
    """All that programs depend on of the formats of the bound arrays and their gradients."""

    formats: tuple[tuple[str, str], ...] = ()
    whole: tuple[str, ...] = ()
    """The sparse variables that get gradients, or are a module's parameters."""
    wants_rows: bool = False
    """Whether any gradient is row-sparse."""

    @staticmethod
    def of(
        bound: Mapping[str, NDArray],
        gradients: Mapping[str, Gradient],
        parameters: Collection[str] = (),
    ) -> Sparsity:
        if not (formats := {name: x.stype for name, x in bound.items() if x.stype != DENSE}):
            return Sparsity()
        wanted = {name: each.stype for name, each in gradients.items() if each.request != "null"}
        whole = tuple(name for name in formats if name in wanted or name in parameters)
        return Sparsity(tuple(formats.items()), whole, ROW_SPARSE in wanted.values())


class Programs(Family):
    """A network's programs for one list of bound variables. Each serves every shape."""

    def __init__(
        self,
        symbol: Symbol,
        network: Network,
        inputs: Sequence[str],
        parameters: Collection[str],
        device: Device = HOST,
        sparsity: Sparsity | None = None,
    ) -> None:
        """`symbol` has the heads of `network`. `device` only matters if that has no variables."""
        self.symbol, self.declared, self.bound = symbol, network, tuple(inputs)
        """What the user sees. `network` and `inputs` have parts in the place of sparse arrays."""
        self.sparsity = sparsity = sparsity or Sparsity()
        self.expansion = expand(
            network, dict(sparsity.formats), sparsity.whole, sparsity.wants_rows
        )
        self.resizable = [name for name in inputs if name not in parameters]
        self.solver = ShapeSolver(network)
        inputs = self.expansion.inputs(inputs)
        self.positions = {name: position for position, name in enumerate(inputs)}
        self.parameters = frozenset(self.positions.keys() & parameters)
        super().__init__(self.expansion.network, inputs, parameters=self.parameters, device=device)
        self.in_use: Program | TrainingProgram | None = None
        """The one that ran last, and so is likely to run at new shapes too."""
        self.untraceable: set[object] = set()
        """The requests for which no gradient could be traced."""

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

    @functools.cached_property
    def tables(self) -> set[str]:
        return storage.tables(self.network)

    def output_types(self, inputs: Sequence[Array], program: Program | None) -> list[ArrayType]:
        """From the plan of `program`, or of one that is in use, which is about to be needed.

        With neither they are inferred, with 0 for the sizes that only a run can tell.
        """
        network = self.network
        if (certain := program or self.in_use) and not network.has_sizes_from_data:
            return certain.compile(inputs)
        types = inferred(
            queries.output_types, network, dict(zip(self.inputs, map(type_of, inputs)))
        )
        return types or self.forward(False).compile(inputs)  # tracing tells what is missing


class Observer(NamedTuple):
    """A monitor callback, with the tensors and the runs that it wants to hear of."""

    report: Report
    """Receives an NDArray for each tap, or its statistics."""
    watch: Watch
    joins: Callable[[Executor], bool] = lambda executor: True
    """Asked as an executor starts a run. If it declines, the run has no taps and no extra cost."""


class SharedState:
    """What stays the same through reshaping and rebinding."""

    observer: Observer | None = None
    is_debugged = False
    """Whether the observer is a debugging monitor, which no other may displace."""

    def __init__(self) -> None:
        self.turn = forking.lock()
        """Held by the thread that uses one of the executors, as they share their arrays."""
        self.sole_thread: int | None = get_ident()


def inferred(query: Callable[[Network, Given], Found], network: Network, given: Given) -> Found:
    """A query's answer, which a later process finds in the cache."""
    ask = functools.partial(query, network, given)
    return cache.remembered(ask, query.__name__, network.digest, given) if network.digest else ask()


def every_name(name: str) -> bool:
    return True
