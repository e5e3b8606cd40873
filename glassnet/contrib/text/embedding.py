"""Word vectors, from text files that are already on the disk."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from glassnet import ndarray, registry
from glassnet._formats import files
from glassnet._support.errors import ArgumentError, BlockError, MXNetError, did_you_mean, listing
from glassnet._support.semantics import as_asked
from glassnet.base import data_dir
from glassnet.graph.dtypes import Tensor
from glassnet.ndarray import NDArray

from . import _published
from .vocab import Vocabulary

__all__ = [
    "CompositeEmbedding", "CustomEmbedding", "FastText", "GloVe", "create",
    "get_pretrained_file_names", "register",
]  # fmt: skip

_Kind = TypeVar("_Kind", bound="type[_TokenEmbedding]")
_ROOT = os.path.join(data_dir(), "embeddings")


class _TokenEmbedding(Vocabulary):
    """A vocabulary with a row of `idx_to_vec` for each token. Programs subclass it by this name."""

    pretrained_file_name_sha1: ClassVar[Collection[str]] = ()
    idx_to_vec: NDArray

    @property
    def vec_len(self) -> int:
        return self.idx_to_vec.shape[1]

    def get_vecs_by_tokens(self, tokens: Any, lower_case_backup: bool = False) -> NDArray:
        """A token's vector, or a row for each in a list. The backup tries an unknown one again."""
        if not isinstance(tokens, list):
            vector: NDArray = self.get_vecs_by_tokens([tokens], lower_case_backup)[0]
            return vector
        if lower_case_backup:
            tokens = [each if each in self.token_to_idx else each.lower() for each in tokens]
        indices = ndarray.array(self.to_indices(tokens), self.idx_to_vec.context, np.int64)
        rows: NDArray = ndarray.take(self.idx_to_vec, indices)
        return rows

    def update_token_vectors(self, tokens: Any, new_vectors: NDArray) -> None:
        """Replace the vectors of known tokens."""
        tokens = tokens if isinstance(tokens, list) else [tokens]
        rows = new_vectors[None] if new_vectors.ndim == 1 else new_vectors
        if rows.shape != (wanted := (len(tokens), self.vec_len)):
            raise BlockError(f"new_vectors must have shape {wanted}, not {new_vectors.shape}")
        if unknown := [repr(each) for each in tokens if each not in self.token_to_idx]:
            raise ArgumentError(
                f"there is no vector for {listing(unknown)}; "
                f"that of all unknown tokens is {self.unknown_token!r}'s"
            )
        self.idx_to_vec[self.to_indices(tokens)] = rows

    def _load_embedding(
        self, path: files.FileName, elem_delim: str, init_unknown_vec: Callable[..., NDArray],
        encoding: str = "utf8",
    ) -> None:  # fmt: skip
        name = os.path.expanduser(files.file_name(path))
        vectors: dict[str, Tensor] = {}
        for token, vector in _read(name, elem_delim, encoding):
            if vectors.setdefault(token, vector) is not vector:
                warnings.warn(f"{name} has {token!r} again; its first vector stays", stacklevel=3)
        if not vectors:
            raise MXNetError(f"{name} has no vectors")
        unknown = vectors.get(self.unknown_token)
        if unknown is None:
            unknown = init_unknown_vec(shape=len(vector)).asnumpy()
        self._number(dict.fromkeys([*self.idx_to_token, *vectors]))
        rows = [vectors.get(each, unknown) for each in self.idx_to_token]
        self.idx_to_vec = as_asked(ndarray.array(np.stack(rows)))

    def _serve(self, vocabulary: Vocabulary, sources: Sequence[_TokenEmbedding]) -> None:
        """Take the tokens of `vocabulary`, with the vectors of all `sources` side by side."""
        parts = [each.get_vecs_by_tokens(vocabulary.idx_to_token) for each in sources]
        self.idx_to_vec = ndarray.concat(*parts, dim=1)
        self.idx_to_vec[0] = ndarray.concat(*(each.idx_to_vec[0] for each in sources), dim=0)
        self.unknown_token = vocabulary.unknown_token
        self.reserved_tokens = vocabulary.reserved_tokens and list(vocabulary.reserved_tokens)
        self._number(vocabulary.idx_to_token)

    @classmethod
    def _check_pretrained_file_names(cls, name: str) -> None:
        if name not in (known := cls.pretrained_file_name_sha1):
            raise KeyError(f"{cls.__name__} has no file {name!r}{did_you_mean(name, known)}")

    @classmethod
    def _get_pretrained_file(cls, embedding_root: files.FileName, name: str) -> str:
        root = os.path.expanduser(files.file_name(embedding_root))
        path = os.path.join(root, cls.__name__.lower(), name)
        if not os.path.isfile(path):
            raise MXNetError(f"glassnet does not download word vectors; put the file at {path}")
        return path


def _read(name: str, delimiter: str, encoding: str) -> Iterator[tuple[str, Tensor]]:
    """Each line's token and vector, after fastText's line of their number and their length."""
    width = None
    with open(name, encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            token, *fields = line.removeprefix("\ufeff" * (number == 1)).rstrip().split(delimiter)
            is_header = number == 1 and len(fields) == 1 and (token + fields[0]).isdecimal()
            if is_header or not (token or fields):
                continue
            width = width or len(fields)
            try:
                vector = np.array(fields, np.float32)
            except ValueError as error:
                raise BlockError(f"{name}, line {number}: {error}") from None
            if len(vector) != width or not width:
                expected = f"{width or 'some'} numbers with {delimiter!r} between them"
                raise BlockError(f"{name}, line {number}: {token[:40]!r} needs {expected}")
            yield token, vector


def register(embedding_cls: _Kind) -> _Kind:
    """A class decorator that lets `create` find an embedding by its name."""
    registry.get_register_func(_TokenEmbedding, "token embedding")(embedding_cls)
    return embedding_cls


def create(embedding_name: str, **kwargs: Any) -> _TokenEmbedding:
    return registry.get_create_func(_TokenEmbedding, "token embedding")(embedding_name, **kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> Any:
    """The files that a kind of embedding knows, or a dictionary of those for each kind."""
    kinds = registry.get_registry(_TokenEmbedding)
    names = {name: list(kind.pretrained_file_name_sha1) for name, kind in kinds.items()}
    return names if embedding_name is None else names[embedding_name.lower()]


class CustomEmbedding(_TokenEmbedding):
    """The vectors of a file whose lines have a token and its numbers, between `elem_delim`.

    Args:
        init_unknown_vec: makes the unknown token's vector from `shape`, if the file has none.
        vocabulary: the tokens to keep, in place of all those in the file.
        kwargs: as for `Vocabulary`.
    """

    def __init__(
        self, pretrained_file_path: files.FileName, elem_delim: str = " ", encoding: str = "utf8",
        init_unknown_vec: Callable[..., NDArray] = ndarray.zeros,
        vocabulary: Vocabulary | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        if vocabulary is not None:
            self._serve(vocabulary, [self])


class _Published(CustomEmbedding):
    def __init__(
        self, pretrained_file_name: str | None = None, embedding_root: files.FileName = _ROOT,
        init_unknown_vec: Callable[..., NDArray] = ndarray.zeros,
        vocabulary: Vocabulary | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        self._check_pretrained_file_names(name := pretrained_file_name or self._default)
        path = self._get_pretrained_file(embedding_root, name)
        super().__init__(path, " ", "utf8", init_unknown_vec, vocabulary, **kwargs)

    _default: ClassVar[str]


@register
class GloVe(_Published):
    """A `CustomEmbedding` from one of GloVe's files, in `glove` under `embedding_root`."""

    pretrained_file_name_sha1, _default = _published.GLOVE, "glove.840B.300d.txt"


@register
class FastText(_Published):
    """A `CustomEmbedding` from one of fastText's files, in `fasttext` under `embedding_root`."""

    pretrained_file_name_sha1, _default = _published.FASTTEXT, "wiki.simple.vec"


class CompositeEmbedding(_TokenEmbedding):
    """The tokens of `vocabulary`, with the vectors of one or more embeddings side by side."""

    def __init__(self, vocabulary: Vocabulary, token_embeddings: Any) -> None:
        sources = token_embeddings if isinstance(token_embeddings, list) else [token_embeddings]
        self._serve(vocabulary, sources)
