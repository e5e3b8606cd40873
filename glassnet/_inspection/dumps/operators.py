"""The operators stage: the user's own nodes."""

from __future__ import annotations

from glassnet._inspection.dumps.description import Description, Item, total
from glassnet._inspection.dumps.subject import Subject
from glassnet.graph.network import editing, provenance
from glassnet.graph.network.nodes import Entry, Network, Node


class Operators:
    """Has an item for each node at every depth. Variables that share a name share one."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.items: list[Item] = []
        self.positions: dict[Node, int] = {}
        self._outputs = self._add_network(subject.network, ())

    def describe(self, title: str) -> Description:
        def elements(role: str) -> int | None:
            return total(item.outputs[0].size for item in self.items if item.role == role)

        totals = {
            "operators": sum(item.role == "operation" for item in self.items),
            "parameters": elements("parameter"),
            "auxiliary_values": elements("state"),
        }
        subject = self._subject
        return Description(
            title,
            "operators",
            self.items,
            self._outputs,
            totals,
            subject.needs_shape,
            subject.notes,
        )

    def _add_network(self, network: Network, inside: tuple[str, ...]) -> list[tuple[int, int]]:
        counts = editing.output_counts(network)
        for node in network.nodes:
            if node not in counts:
                self.positions[node] = self.positions[network.variables[node.name]]
                continue
            results = [
                head
                for body in node.subgraphs
                for head in self._add_network(body, (*inside, node.name))
            ]
            item = self._item(node, counts[node], inside)
            item.inputs += results
            self.positions[node] = len(self.items)
            self.items.append(item)
        return [(self.positions[node], output) for node, output in network.heads]

    def _item(self, node: Node, output_count: int, inside: tuple[str, ...]) -> Item:
        subject = self._subject
        outputs = [subject.type_of(Entry(node, index)) for index in range(output_count)]
        item = Item(
            node.name,
            provenance.kind(node) if provenance.layer(node) == node.name else node.op,
            inputs=[(self.positions[source], output) for source, output in node.inputs],
            outputs=outputs,
            attributes={
                k: text for k, text in node.attrs.items() if k not in provenance.ATTRIBUTES
            },
            origins=[node],
            module=provenance.module(node),
            aliases=list(provenance.table(node, provenance.TENSORS)),
            inside=inside,
            source=node.source,
            bytes=total(type.bytes for type in (*map(subject.type_of, node.inputs), *outputs)),
        )
        if node.is_variable:
            item.op, item.role = "Variable", "input" if inside else subject.roles[node.name]
            # MXNet copies an operator's attributes to the variables that it makes for it.
            item.attributes = {k: text for k, text in item.attributes.items() if k.startswith("__")}
        elif node.op in ("_onnx_constant", "_onnx_scalar"):
            item.role = "constant"
        else:
            sources = [self.items[position] for position, _ in set(item.inputs)]
            item.parameters = total(s.outputs[0].size for s in sources if s.role == "parameter")
            item.flops = None
        return item
