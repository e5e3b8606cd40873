"""The files of `Block.save`: the tree of blocks as JSON, beside the parameters.

Each block is an object under its class's name in lower case and its position in the whole tree.
"""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from glassnet._formats import files
from glassnet._support.errors import BlockError

if TYPE_CHECKING:
    from ._block import Block


def save(root: Block, prefix: files.FileName) -> None:
    tree, parameters = _paths(prefix)
    text = json.dumps(_described(root, itertools.count()))
    with files.saved_together():
        root.save_parameters(parameters)
        with files.atomic_write(tree) as file:
            file.write(text.encode())


def load(root: Block, prefix: files.FileName) -> None:
    tree, parameters = _paths(prefix)
    text = files.read_bytes(tree)
    try:
        saved = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BlockError(f"cannot load {tree}: it is {files.recognise(text) or error}") from None
    try:
        pairs = list(_paired(root, saved, itertools.count()))
    except BlockError as error:
        raise BlockError(f"cannot load {tree}: {error}") from None
    with contextlib.ExitStack() as stack:
        for block, description in pairs:
            stack.enter_context(_keyed_as_saved(block, description))
        root.load_parameters(parameters, cast_dtype=True, dtype_source="saved")
    for block, description in pairs:
        block._restore(description)


@contextlib.contextmanager
def _keyed_as_saved(block: Block, description: dict[str, Any]) -> Iterator[None]:
    """The parameters' paths are made of the children's keys, which may differ from run to run."""
    own, saved = block._children, description.get("children")
    keys = list(map(str, saved.values())) if isinstance(saved, dict) else []
    if len(keys) == len(own) and set(keys) != set(own):
        vars(block)["_children"] = dict(zip(keys, own.values()))
    try:
        yield
    finally:
        vars(block)["_children"] = own


def _paths(prefix: files.FileName) -> tuple[str, str]:
    stem = files.file_name(prefix)
    return f"{stem}-model.json", f"{stem}-model.params"


def _key(block: Block, positions: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(positions)}"


def _described(block: Block, positions: Iterator[int]) -> dict[str, Any]:
    key, description = _key(block, positions), block._description()
    for child in block._children.values():
        description |= _described(child, positions)
    return {key: description}


def _paired(block: Block, parent: Any, positions: Iterator[int]) -> Iterator[tuple[Block, Any]]:
    """Each block with what `parent` says of it."""
    key = _key(block, positions)
    if not (isinstance(parent, dict) and isinstance(description := parent.get(key), dict)):
        raise BlockError(f"it has no {key} for {block.name}; build the model as it was saved")
    yield block, description
    for child in block._children.values():
        yield from _paired(child, description, positions)
    if sum(isinstance(each, dict) for each in description.values()) > len(block._children) + 1:
        raise BlockError(f"its {key} has more children than {block.name}")
