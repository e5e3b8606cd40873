"""A comparison as a colouring of the viewer."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from glassnet._inspection.comparing.runs import Run
from glassnet._support.errors import MXNetError
from glassnet.graph.network.nodes import Network, Node


class Drawing:
    """What the page needs of a run, which does not include its tensors."""

    def __init__(self, run: Run) -> None:
        self._model, self._heads, self._inputs = run.model, run.heads, run.inputs
        self.nodes: list[Node | None] = []
        """For each layer, the one that shows its scores."""

    def page(self, scores: Mapping[str, Sequence[float]], note: str) -> str:
        from glassnet._inspection.dumps.stages import scored_html
        from glassnet._inspection.dumps.subject import Subject

        if self._model is None:
            raise MXNetError("two recordings have no graph to draw; compare one with its model")
        network = Network(self._heads)
        saved = {n: x._array for n, x in self._model.params.items() if n not in self._inputs}
        every: dict[str, Any] = {**saved, **self._inputs}
        shapes = {name: every[name].shape for name in network.variables if name in every}
        dtypes = {name: saved[name].dtype for name in shapes if name in saved}
        by_node = {
            title: {node: number for node, number in zip(self.nodes, numbers) if node}
            for title, numbers in scores.items()
        }
        title = os.path.basename(self._model._files.graph)
        return scored_html(Subject(network, shapes, dtypes, dtypes), title, by_node, [note])
