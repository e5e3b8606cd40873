"""Gathers each product and the layers after it into a `_sg_mkldnn_*` node, to be quantized whole.

Only what MXNet runs rightly is fused, and the nodes get the names that it would give them.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence

from glassnet.graph.network import editing
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node

CONV, DENSE = "_sg_mkldnn_conv", "_sg_mkldnn_fully_connected"


def operator_of(node: Node) -> str:
    """The name under which files store it; empty for a variable or a node that cannot run."""
    return node.instance.operator.name if editing.is_understood(node) else ""


def sole_readers(network: Network) -> dict[Node, Node]:
    """For each node that is no output, and that only one other reads, that other."""
    readers: dict[Node, set[Node | None]] = collections.defaultdict(set)
    for reader, entries in ((None, network.heads), *((n, n.inputs) for n in network.nodes)):
        for source, _ in entries:
            readers[source].add(reader)
    return {node: x for node, found in readers.items() if len(found) == 1 for x in found if x}


def has_channels_first(layer: Node) -> bool:
    """Whether a convolution or a pooling has one of the forms that MXNet has in integers."""
    own = layer.instance.attributes
    return own["layout"] in (None, "NCHW", "NCDHW") and len(own["kernel"]) != 1


def fuse(network: Network) -> list[Entry]:
    """The new heads. For inference only: Dropout is left out, and BatchNorm stops learning."""
    network = Network(_without_identities(network))
    chains = {chain[-1]: (name, chain) for name, chain in _named(_chains(network))}
    copied_inputs: dict[Node, Sequence[Entry]] = {}

    def replace(node: Node, inputs: Sequence[Entry]) -> list[Entry] | None:
        copied_inputs[node] = inputs
        return [Entry(_fused(*chains[node], copied_inputs))] if node in chains else None

    return editing.rebuild(network.heads, replace)


def _without_identities(network: Network) -> list[Entry]:
    outputs = {head.node for head in network.heads}

    def replace(node: Node, inputs: Sequence[Entry]) -> Sequence[Entry] | None:
        kind = operator_of(node)
        is_idle = kind == "Dropout" and node.instance.attributes["mode"] == "training"
        return inputs if (is_idle or kind == "_copy") and node not in outputs else None

    return editing.rebuild(network.heads, replace)


def _word(layer: Node, chain: Sequence[Node]) -> str | None:
    """What `layer` adds to the name of the chain before it, if it can join that."""
    kind, own, first = operator_of(layer), layer.instance.attributes, operator_of(chain[0])
    before, is_conv = operator_of(chain[-1]), first == "Convolution"
    if before not in (first, "BatchNorm", "elemwise_add"):
        return None
    if kind == "elemwise_add":
        return "add" if is_conv and before != kind and len(set(layer.inputs)) == 2 else None
    if Entry(chain[-1]) in layer.inputs[1:]:
        return None
    if kind == "BatchNorm":
        is_plain = own["axis"] == 1 and not own["output_mean_var"]
        return "bn" if before == "Convolution" and is_plain else None
    if (
        (kind == "Activation" and own["act_type"] == "relu")
        or (kind == "LeakyReLU" and own["act_type"] == "leaky" and is_conv)
        or (kind == "clip" and own["a_min"] == 0 and before != "elemwise_add")
        or (kind == "abs" and not is_conv)
    ):
        return "act" if is_conv else "eltwise"
    return None


def _chains(network: Network) -> Iterator[dict[Node, str]]:
    """Each chain's layers, with their words."""
    readers, taken = sole_readers(network), set[Node]()
    for node in network.nodes:
        kind = operator_of(node)
        if kind == "FullyConnected" or (kind == "Convolution" and has_channels_first(node)):
            chain = {node: "conv" if kind == "Convolution" else "fully_connected"}
            while (reader := readers.get(node)) and operator_of(reader) and reader not in taken:
                if (word := _word(reader, list(chain))) is None:
                    break
                chain[node := reader] = word
            taken.update(chain)
            yield chain


def _named(chains: Iterator[dict[Node, str]]) -> Iterator[tuple[list[str], list[Node]]]:
    """The parts of each one's name. Convolutions and dense layers are numbered apart."""
    numbers: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    for chain in chains:
        words = list(chain.values())
        yield [*words, str(next(numbers[words[0]]))], list(chain)


def _fused(
    words: Sequence[str], chain: Sequence[Node], copied_inputs: dict[Node, Sequence[Entry]]
) -> Node:
    inputs: list[Entry] = []
    results: list[Entry] = []
    for before, layer in zip([None, *chain], chain):
        read = [
            new for old, new in zip(layer.inputs, copied_inputs[layer]) if old.node is not before
        ]
        variables = [Entry(Node(VARIABLE, f"{editing.entry_name(each)}0")) for each in read]
        copy = editing.copied(layer, (*results, *variables))
        copy.op, results = operator_of(layer), [Entry(copy)]
        inputs += read
    act = "with_postsum_act" if "add" in words else "with_act"
    flags = {"bn": "with_bn", "add": "with_sum", "act": act, "eltwise": "with_eltwise"}
    attrs = {flags[word]: "true" for word in words if word in flags}
    op, name = CONV if words[0] == "conv" else DENSE, "_".join(["sg_mkldnn", *words])
    return Node(op, name, attrs, tuple(inputs), chain[0].source, (editing.as_subgraph(results),))
