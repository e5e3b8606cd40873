"""The `glassnet opperf` command."""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glassnet._formats import files
from glassnet._support.errors import MXNetError, did_you_mean
from glassnet.tools import _options

if TYPE_CHECKING:
    from glassnet.graph.operators.registry import Operator

_COLUMNS = {
    "native": {
        "avg_time_forward_": "forward (ms)",
        "avg_time_backward_": "backward (ms)",
        "max_storage_mem_alloc_": "peak (kB)",
    },
    "python": {f"{each}_time_": f"{each} (ms)" for each in ("avg", "p50", "p90", "p99")},
}
"""For each profiler, how its results' keys start, and their headings."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "operators", nargs="*", metavar="OPERATOR", help="such as dot or Convolution (default: all)"
    )
    add("--forward-only", action="store_true", help="do not time gradients")
    add("--dtype", default="float32", help="default: float32")
    add("--context", default="cpu", metavar="C", help="the device (default: cpu)")
    add(
        "--profiler", choices=list(_COLUMNS), default="native",
        help="time the kernels (native, the default) or whole calls (python)",
    )  # fmt: skip
    add(
        "--warmup", type=int, default=10, metavar="N", help="calls that are not timed (default: 10)"
    )
    add("--runs", type=_options.positive, default=50, metavar="N", help="default: 50")
    add(
        "--format", choices=("markdown", "json"),
        help="default: JSON for an output that ends in .json, or else Markdown",
    )  # fmt: skip
    add("-o", "--output", metavar="FILE", help="default: the standard output")


def main(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from glassnet.graph.operators import registry
    from glassnet.tools.opperf._measuring import run_performance_test

    # An empty test refuses wrong settings once, rather than for each operator.
    run_performance_test([], [], **_settings(options))
    chosen = dict.fromkeys(map(_find, options.operators or sorted(registry.names())))
    operators = tqdm(chosen, disable=None, leave=False)
    if options.output is None:
        sys.stdout.write(_report(operators, options))
    else:
        with files.atomic_write(options.output) as file:  # a wrong path is noticed at once
            file.write(_report(operators, options).encode())


def _settings(options: argparse.Namespace) -> dict[str, Any]:
    shared = {key: getattr(options, key) for key in ("dtype", "profiler", "warmup", "runs")}
    return {**shared, "ctx": options.context}


def _find(name: str) -> Operator:
    """An operator by any spelling, or by its place in `mx.nd`, as in `contrib.ROIAlign`."""
    from glassnet.graph.operators import registry

    plain = re.sub(r"^(mx\.)?(nd|sym)\.", "", name).replace(".", "_")
    found = registry.find(plain) or registry.find(f"_{plain}") or registry.find(f"_contrib_{plain}")
    if found is None:
        raise MXNetError(f"there is no operator {name!r}{did_you_mean(plain, registry.names())}")
    return found


def _report(operators: Iterable[Operator], options: argparse.Namespace) -> str:
    results = {operator.name: [_measured(operator, options)] for operator in operators}
    suffix = Path(options.output or "").suffix.lower()
    if options.format == "json" or (options.format is None and suffix == ".json"):
        return json.dumps([{name: each} for name, each in results.items()], indent=2) + "\n"
    return "".join(f"| {' | '.join(row)} |\n" for row in _rows(results, _COLUMNS[options.profiler]))


def _measured(operator: Operator, options: argparse.Namespace) -> dict[str, Any]:
    """The operator's result, with a note that says why any part of it is missing."""
    from glassnet import ndarray
    from glassnet.tools.opperf._defaults import default_inputs
    from glassnet.tools.opperf._measuring import run_performance_test

    name = operator.name
    function = getattr(ndarray._internal if name.startswith("_") else ndarray.op, name)
    notes: dict[str, str] = {}
    for backward in (False,) if options.forward_only else (True, False):
        try:
            inputs = default_inputs(operator)
            (results,) = run_performance_test(function, [inputs], backward, **_settings(options))
        except MXNetError as error:
            reason = re.sub(r"^.*? \([^()]*\): ", "", str(error).partition("\n")[0])
            notes = {"note": f"{'no backward' if backward else 'not run'}: {reason}"}
        else:
            shown = {key: _shown(value) for key, value in inputs.items()}
            return {**results[name][0], "inputs": shown, **notes}
    return notes


def _shown(value: Any) -> Any:
    """An argument, with shapes in the place of arrays."""
    return list(map(_shown, value)) if isinstance(value, list) else getattr(value, "shape", value)


def _rows(
    results: Mapping[str, list[dict[str, Any]]], columns: Mapping[str, str]
) -> Iterator[list[str]]:
    yield ["operator", *columns.values(), "inputs", "note"]
    yield ["---", *["---:"] * len(columns), "---", "---"]
    for name, (result,) in results.items():
        numbers = [
            next((f"{n:.4f}" for key, n in result.items() if key.startswith(start)), "")
            for start in columns
        ]
        inputs = ", ".join(f"{key}={value}" for key, value in result.get("inputs", {}).items())
        note = re.sub(r"[\\|<*`]", r"\\\g<0>", result.get("note", ""))
        yield [f"`{name}`", *numbers, inputs, note]
