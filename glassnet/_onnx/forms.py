"""An ONNX model as networks and arrays. A model that the cache knows is not parsed."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from glassnet._formats.files import FileName
from glassnet._onnx.contents import Contents, Placed
from glassnet._onnx.imported import Imported
from glassnet._support.collection import without_collections
from glassnet.runtime import cache
from glassnet.runtime.memory.storage import Array

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Network


class Form(NamedTuple):
    """The model at some sizes of its inputs."""

    digest: str
    network: Callable[[], Network]
    arrays: dict[str, Array]
    imported: Imported


@without_collections()
def read(model_file: FileName) -> Contents:
    """With all its tensors."""
    with Contents.of(model_file) as contents:

        def placed() -> list[Placed]:
            from glassnet._onnx.importing.reading import placed_tensors

            return placed_tensors(contents)

        contents.fetch(
            cache.remembered(placed, "tensors", hashlib.sha256(contents.skeleton).digest())
        )
    return contents


@without_collections()
def form_of(contents: Contents, shapes: Mapping[str, tuple[int, ...]]) -> Form:
    """For inputs of these `shapes`, or else of the declared ones."""
    source = os.path.basename(contents.path)
    key = cache.key_of("import", contents.digest, source, repr(sorted(shapes.items())))
    network: Callable[[], Network]
    if kept := cache.recall(key):
        text, imported = kept
        network = functools.cache(functools.partial(_parsed, text, source))
    else:
        from glassnet._formats import symbol_json
        from glassnet._onnx import importing

        made, imported = importing.load(contents, shapes)
        cache.keep(key, (symbol_json.dumps(made.heads), imported))
        network = lambda: made  # noqa: E731
    arrays = {
        name: contents.arrays[each] if isinstance(each, Placed) else Array.from_numpy(each)
        for name, each in imported.parameters.items()
    }
    return Form(key, network, arrays, imported._replace(parameters={}))


def _parsed(text: str, source: str) -> Network:
    from glassnet._formats import symbol_json
    from glassnet.graph.network.nodes import Network

    return Network(symbol_json.loads(text, source))
