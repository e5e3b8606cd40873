"""Makes the outlines of a model's parts, and finds their networks."""

from __future__ import annotations

from collections.abc import Mapping

from glassnet._models import replacing
from glassnet._models.model_files import Files
from glassnet._models.outlines import Binding, Choice, Outline
from glassnet._models.saved import SavedModel
from glassnet._support.errors import MXNetError, listing
from glassnet.executor import _arrays
from glassnet.graph.dtypes import DType, Tensor
from glassnet.graph.network import partitions, provenance
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.segments import Chart
from glassnet.graph.operators.registry import Role
from glassnet.symbol import Symbol


def layers(whole: Symbol, choice: Choice) -> Symbol:
    """What computes the chosen outputs."""
    network = partitions.inlined(whole._network()) if choice.replaced else whole._network()
    names, heads = choice.outputs, list(network.heads)
    if names is not None:
        entries = provenance.entries_by_name(network)
        heads = [
            provenance.find(entries, n, "output")
            for n in ([names] if isinstance(names, str) else names)
        ]
    if choice.replaced:
        heads = replacing.with_replacements(network, heads, choice.replaced)
    return Symbol(heads)


def outline(files: Files, model: SavedModel, part: Symbol, network: Network) -> Outline:
    known, imported = set(model.symbol._network().variables), model.imported
    if imported is not None:  # it may declare inputs that it never reads
        known.update(imported.inputs, imported.unused_defaults)
    labels = network.variables_only_behind(Role.LABEL)
    weights = network.variables_only_behind(Role.WEIGHT).union(network.auxiliary_states)
    needed = [name for name in network.variables if name not in labels]
    # Some checkpoints were saved with the executor's last batch.
    saved = {n: None for n in needed if n in model.arrays and (imported or n != "data")}
    inputs = [name for name in needed if name not in saved]
    missing = [name for name in inputs if name in weights]
    if missing and imported is None:  # where they are declared inputs
        source = files.parameters or f"{files.graph}, beside which lies no parameter file,"
        raise MXNetError(f"{source} has no value for {listing(missing)}")
    return Outline(
        network.digest, inputs, part.list_outputs(), list(network.variables), list(saved),
        weights, frozenset(known), network.runs_user_code,
    )  # fmt: skip


def binding(network: Network, saved: Mapping[str, DType], given: Mapping[str, Tensor]) -> Binding:
    names = [name for name in network.variables if name in saved or name in given]
    parameters, dtypes = frozenset(saved), _arrays.dtypes_for(network, saved, given)
    if not network.has_sizes_from_data:
        return Binding(names, dtypes, parameters, None, ())
    chart = Chart(network, names, parameters)
    return Binding(names, dtypes, parameters, chart.route, [x.digest for x in chart.segments])
