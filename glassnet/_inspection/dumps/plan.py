"""The plan stage: the steps in the order in which they run, and their generated code."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

from glassnet._inspection.dumps import values
from glassnet._inspection.dumps.compilation import Compilation
from glassnet._inspection.dumps.description import Item, Kernel, Runs, module_of
from glassnet.codegen import plan, steps
from glassnet.codegen.cpu.llvm import print_llvm
from glassnet.codegen.cuda.blocks import GridKernel
from glassnet.codegen.cuda.printer import prelude, print_cuda
from glassnet.codegen.memory import Buffer, Strided
from glassnet.codegen.steps import Choose, HostStep, Launch, Once, Repeat, Step, algorithm_of
from glassnet.codegen.target import Target
from glassnet.graph.dims import Expr
from glassnet.graph.ir import Value
from glassnet.runtime.native import objects

_IN_WORDS = {
    "matmul": "matrix product, {} register tiles",
    "direct": "direct convolution, {} register tiles",
    "winograd": "Winograd convolution {}",
    "filter": "Winograd transform of weights",
    "filter survey": "survey of weights for Winograd, by filter",
    "channel survey": "survey of weights for Winograd, by channel",
    "attention": "attention, {} queries at a time",
    "depthwise": "depthwise convolution",
    "pooling": "pooling over sliding windows",
    "map": "elementwise loop",
    "copy": "copy, fill or scatter",
    "transposition": "transposing copy",
    "along rows": "reduction along contiguous rows",
    "across rows": "reduction of several rows at once",
    "reduction": "reduction by teams of threads",
    "sum of parts": "sum of a product's parts",
    "host call": "host call, in Python",
}


class _Place(NamedTuple):
    inside: tuple[str, ...] = ()
    runs: Runs = "always"
    repeats: int = 1

    def entering(self, name: str, runs: Runs = "always", repeats: int = 1) -> _Place:
        rarer = max(self.runs, runs, key=get_args(Runs).index)
        return _Place((*self.inside, name), rarer, self.repeats * repeats)


class Steps:
    """An item for each step. Its inputs are the steps after which it may come."""

    def __init__(
        self, plans: Sequence[Compilation], seconds: Mapping[Launch | HostStep, float]
    ) -> None:
        self._seconds = seconds
        self.items: list[Item] = []
        self.kernels: dict[str, Kernel] = {}
        self.kernels_of: dict[Value, list[str]] = {}
        """For each value that a plan computes, the kernels that do so at the given sizes."""
        self.seconds_of: dict[Value, float] = {}
        """The values of a kernel share its time as they share its FLOPs."""
        self._launches: dict[str, Launch] = {}
        ends: list[int] = []
        for self._compilation in plans:
            ends = self._add_steps(self._compilation.schedule.steps, _Place(), ends)

    def code(self, assembly: bool) -> dict[str, str]:
        """The distinct functions that may run at the given sizes. Tells the kernels theirs."""
        names: dict[plan.Kernel, str] = {}
        for name, launch in self._launches.items():
            if self.kernels[name].runs != "never":
                called = [a for a in launch.arguments if not isinstance(a, (int, Expr, Buffer))]
                self.kernels[name].functions = [
                    names.setdefault(each, f"function{len(names)}")
                    for each in (launch.kernel, *called)
                ]
        target = self._compilation.plan.target
        listings = {name: _listing(kernel, target, assembly) for kernel, name in names.items()}
        return {"prelude": prelude(), **listings} if target.is_gpu else listings

    def _add(self, item: Item, place: _Place, after: Sequence[int]) -> list[int]:
        item.inputs = [(position, 0) for position in dict.fromkeys(after)]
        item.plan, item.inside, item.runs = self._compilation.name, place.inside, place.runs
        self.items.append(item)
        return [len(self.items) - 1]

    def _add_steps(self, body: Sequence[Step], place: _Place, after: list[int]) -> list[int]:
        """Returns the items with which `body` may end."""
        for step in body:
            match step:
                case Launch():
                    after = self._add(self._launch(step, place), place, after)
                case HostStep(call=call):
                    item = self._kernel(step, [call], place)
                    after = self._add(item, place, after)
                case Once():
                    after = self._add_steps(step.body, place.entering("preparation", "once"), after)
                case Repeat():
                    length = self._compilation.size(step.length)
                    at_most = "at most " * (step.condition is not None)
                    loop = Item(f"loop{len(self.items)}", f"repeat {at_most}{length} times")
                    inner = place.entering(loop.name, repeats=length)
                    after = self._add_steps(step.body, inner, self._add(loop, place, after))
                case Choose():
                    after = self._add_choice(step, place, after)
        return after

    def _add_choice(self, choice: Choose, place: _Place, after: list[int]) -> list[int]:
        verdict, then, otherwise = self._decide(choice)
        item = Item(f"choice{len(self.items)}", "not reached" if place.runs == "never" else verdict)
        start = self._add(item, place, after)
        return [
            *self._add_steps(choice.then, place.entering(item.name, then), start),
            *self._add_steps(
                choice.otherwise, place.entering(f"not {item.name}", otherwise), start
            ),
        ]

    def _decide(self, choice: Choose) -> tuple[str, Runs, Runs]:
        """A verdict in words, and when each of the two arms runs."""
        if not isinstance(choice.condition, Strided):
            if self._compilation.size(choice.condition) > 0:
                return "variant: taken at these sizes", "always", "never"
            return "variant: not taken at these sizes", "never", "always"
        # An arm that computes a group again is the last resort of the variants before it.
        groups = [
            each.computes[0] for each in choice.then if isinstance(each, Launch) and each.computes
        ]
        if not groups or groups[-1] not in self.kernels_of:
            return "branch: the data decides", "sometimes", "sometimes"
        if self.kernels_of[groups[-1]]:
            return "variant: taken if a result is not finite", "sometimes", "always"
        return "variant: taken at these sizes", "always", "never"

    def _launch(self, launch: Launch, place: _Place) -> Item:
        compilation, members = self._compilation, launch.computes
        item = self._kernel(launch, members, place)
        self._launches[item.name] = launch
        buffers = set(steps.buffers_of(launch))
        moved = sum(compilation.size(each.size) * each.dtype.itemsize for each in buffers)
        if members:
            moved = place.repeats * compilation.traffic(members)
            item.attributes["computes"] = " ".join(map(values.kind, members))
        item.bytes = moved
        item.flops = place.repeats * compilation.flops(members)
        item.outputs = list(map(compilation.type_of, compilation.results(members)))
        return item

    def _kernel(self, step: Launch | HostStep, members: Sequence[Value], place: _Place) -> Item:
        name, origins = f"k{len(self.kernels)}", values.origins(members)
        item = Item(name, _algorithm(step), origins=origins, module=module_of(origins))
        item.kernels, item.seconds = [name], self._seconds.get(step)
        self.kernels[name] = Kernel(item.op, item.origin_names, place.runs, item.seconds)
        if not members and (work := self._compilation.work.get(step)):
            item.origins, item.module = list(work.shares), module_of(work.shares)  # whom it is for
        for value in members:
            self.kernels_of.setdefault(value, []).extend([name] * (place.runs != "never"))
        if item.seconds is not None:
            weights = {value: max(self._compilation.flops([value]), 1) for value in members}
            unit = item.seconds / max(sum(weights.values()), 1)
            for value, weight in weights.items():
                self.seconds_of[value] = self.seconds_of.get(value, 0) + weight * unit
        return item


def _algorithm(step: Launch | HostStep) -> str:
    """The profiler's short name for what a step does, spelt out."""
    template, *sizes = re.split(r" (?=\S*\d)", name := algorithm_of(step))
    return _IN_WORDS[template].format(*sizes) if template in _IN_WORDS else name


@functools.lru_cache(maxsize=256)
def _listing(kernel: plan.Kernel, target: Target, assembly: bool) -> str:
    if isinstance(kernel, GridKernel):
        return print_cuda(kernel, target)
    source = print_llvm(kernel.build(target), target)
    return objects.assembly(source, target) if assembly else source
