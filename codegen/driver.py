"""The whole compilation, stage by stage.

    Source      a network, with the types of its inputs
    Lowered     its primitive graph, with symbolic sizes; for training, then differentiated
    Unit        the graph of one plan after the passes, with the roles of its inputs and outputs
    Schedule    steps over buffers, from layouts, fused groups and templates
    Plan        instructions over a frame

All the sizes and guards of one compilation belong to one `Assumptions`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from glassnet._support.collection import without_collections
from glassnet._support.errors import MXNetError
from glassnet.codegen.assembler import Compiled as Compiled
from glassnet.codegen.cpu.products import micro_kernels
from glassnet.codegen.options import Options
from glassnet.codegen.plan import Signature
from glassnet.codegen.scheduling.schedule import Unit, schedule
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Templates
from glassnet.graph import dims, sizes
from glassnet.graph.dtypes import FLOAT32, INT16, INT32, named
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.differentiation import Derivation, Requests, derive, differentiate
from glassnet.graph.network.lowering import lower
from glassnet.graph.network.sources import Source
from glassnet.graph.passes.partition import partition
from glassnet.graph.passes.pipeline import Abilities, PassObserver, optimize
from glassnet.graph.passes.quantized import Factors


def compile_forward(
    source: Source,
    options: Options,
    in_place: Sequence[tuple[int, int]] = (),
    after_pass: PassObserver | None = None,
) -> tuple[Compiled, list[int]]:
    """The plan, and the outputs that have arrays of their own.

    Each pair of `in_place` is an output and an input that it overwrites, if their types agree.
    """
    with _tracing():
        lowered, count = lower(source), len(source.network.heads)
        tallies = _summarizes(source) and not options.target.is_gpu
        graph = optimize(lowered.graph, abilities(options)._replace(tallies=tallies), after_pass)
        outputs, others = graph.outputs[:count], graph.outputs[count:]
        states = {out: at for out, at in in_place if _fits(outputs[out], graph.inputs[at])}
        separate = [index for index in range(count) if index not in states]
        unit = Unit(
            Graph(graph.inputs, (*(outputs[index] for index in (*separate, *states)), *others)),
            source.positions(source.parameters),
            [*states.values(), *source.positions(lowered.updated)],
            len(graph.inputs) - len(source.types),
            lowered.taps,
            lowered.graph,
        )
        (compiled,) = _generate([unit], options, source, outputs)
        return compiled, separate


def compile_training(
    source: Source, options: Options, requests: Requests, after_pass: PassObserver | None = None
) -> tuple[Compiled, Compiled]:
    """Forward, whose results are saved values and then the outputs, and backward.

    That takes the saved values, the outputs' gradients, the gradients that are added to, and the
    network's inputs. Its results are the gradients that are written, and then those of tables'
    rows, which the signature lists after forward's results.
    """
    with _tracing():
        lowered, count = lower(source, marked=True), len(source.network.heads)
        step, early = differentiate(lowered, requests, source.watch), len(lowered.graph.outputs)
        whole = optimize(step.graph, abilities(options), after_pass)
        overwritten = [lowered.variables[name] for name in lowered.updated]
        forward, backward = partition(whole, early, overwritten)

        results = len(forward.outputs) - early + count
        first = results + list(requests.values()).count("add")
        frozen = source.positions(set(source.parameters).difference(requests, step.updated))
        words = len(lowered.graph.inputs) - len(source.types)
        forward = Graph(lowered.graph.inputs, forward.outputs)
        units = [
            Unit(
                forward,
                frozen,
                source.positions(lowered.updated),
                words,
                lowered.taps,
                lowered.graph,
            ),
            Unit(
                backward,
                [first + each for each in frozen],
                [*range(results, first), *(first + i for i in source.positions(step.updated))],
                words,
                step.taps,
                Graph(step.graph.inputs, step.graph.outputs[early:]),
                is_backward=True,
            ),
        ]
        there, back = _generate(units, options, source, (*forward.outputs[:results], *step.rows))
        return there, back


def compile_pullback(
    source: Source, options: Options, orders: Sequence[Derivation]
) -> tuple[Compiled, list[bool]]:
    """A derivative that needs only the inputs, and whether any gradient flows to each result."""
    if source.network.has_sizes_from_data:
        raise MXNetError("create_graph is not supported yet for sizes that depend on data")
    with _tracing():
        lowered = lower(source, marked=True)
        words = len(lowered.graph.inputs) - len(source.types)
        traced, flows = derive(lowered, orders)
        graph = optimize(traced, abilities(options))
        unit = Unit(graph, words=words, traced=traced, is_backward=True)
        (compiled,) = _generate([unit], options, source, ())
        return compiled, flows


def compile_unit(unit: Unit, options: Options) -> Compiled:
    """For a graph that comes from no network. It is compiled under the active assumptions."""
    return _generate([unit], options, None, unit.graph.outputs)[0]


def abilities(options: Options) -> Abilities:
    target, precision = options.target, options.precision
    if target.is_gpu:
        return Abilities(
            attends=True,
            multiplies_halves=True,
            integers=Factors(None, 16 if target.has_tensor_cores else 4),  # what a thread fetches
            bfloat16_depth=8 * target.has_tensor_cores,
            rounds_factors=precision == "bfloat16",
        )
    integers, reals = (micro_kernels.best(target, sums) for sums in (INT32, FLOAT32))
    return Abilities(
        attends=True,
        decodes_blocks=True,
        integers=Factors(named(integers.left), integers.depth) if integers else Factors(INT16, 1),
        bfloat16_depth=reals.depth if reals else 0,
        rounds_factors=precision == "bfloat16",
        skips_roundings=precision != "float16",
    )


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    with sizes.Assumptions().active(), without_collections():
        yield
    dims.forget()


def _generate(
    units: Sequence[Unit], options: Options, source: Source | None, results: Sequence[Value]
) -> list[Compiled]:
    """Plans that serve the same calls. Timing an algorithm adds guards, so those are read last."""
    options = options._replace(summarize=_summarizes(source))
    schedules = [schedule(unit, options, _templates(options.target)) for unit in units]
    assumptions, axes = sizes.current(), [dim for value in results for dim in value.shape]
    varying = (
        [t for name, t in source.types.items() if name not in source.parameters] if source else []
    )
    signature = Signature(
        [(len(shape), dtype) for shape, dtype in varying],
        [(value.ndim, value.dtype) for value in results],
        sizes.evaluator(list(assumptions.hints), list(assumptions.guards), axes),
    )
    return [Compiled(each, signature, source) for each in schedules]


def _summarizes(source: Source | None) -> bool:
    return bool(source and source.watch and source.watch.summarize)


def _templates(target: Target) -> Templates:
    """Imported on use, because start-up pays for every module."""
    if target.is_gpu:
        from glassnet.codegen.cuda import kernels as for_gpus

        return for_gpus
    from glassnet.codegen.cpu import kernels

    return kernels


def _fits(value: Value, place: Value) -> bool:
    same_kind = (value.ndim, value.dtype) == (place.ndim, place.dtype)
    return same_kind and all(map(sizes.equal, value.shape, place.shape))
