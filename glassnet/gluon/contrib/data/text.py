"""Text for language models, from files that are already on the disk."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any, ClassVar

import numpy as np

from glassnet import context, ndarray
from glassnet._formats import files
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet._support.text import decode
from glassnet.base import data_dir
from glassnet.contrib.text.vocab import Vocabulary
from glassnet.gluon.data.dataset import Dataset

__all__ = ["WikiText2", "WikiText103"]

_END = "<eos>"
_SEGMENTS = {"train": "train", "validation": "valid", "test": "test"}


class _WikiText(Dataset):
    """Runs of `seq_len` words' numbers, each with those of the words that follow them.

    Args:
        root: the folder of `wiki.train.tokens`, `wiki.valid.tokens` and `wiki.test.tokens`.
        segment: `train`, `validation` or `test`.
        vocab: by default, one is made from the segment. Each line ends with the token `<eos>`.
    """

    _folder: ClassVar[str]

    def __init__(
        self, root: files.FileName | None = None, segment: str = "train",
        vocab: Vocabulary | None = None, seq_len: int = 35,
    ) -> None:  # fmt: skip
        if segment not in _SEGMENTS:
            raise ArgumentError(f"segment is one of {', '.join(_SEGMENTS)}, not {segment!r}")
        default = os.path.join(data_dir(), "datasets", self._folder)
        root = os.path.expanduser(files.file_name(root or default))
        if not os.path.isfile(path := os.path.join(root, f"wiki.{_SEGMENTS[segment]}.tokens")):
            raise MXNetError(f"glassnet does not download data sets; put the file at {path}")
        text = decode(files.read_bytes(path))
        self.frequencies = Counter(text.split())
        self.vocabulary = vocab or Vocabulary(self.frequencies, reserved_tokens=[_END])
        lines = filter(None, map(str.split, text.splitlines()))
        words = (self.vocabulary.to_indices(word) for line in lines for word in (*line, _END))
        numbers = np.fromiter(words, np.int32)
        length = max(len(numbers) - 1, 0) // seq_len * seq_len
        self._data, self._label = (
            ndarray.array(numbers[start:][:length].reshape(-1, seq_len), context.cpu(), np.int32)
            for start in (0, 1)
        )

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx], self._label[idx]

    def __len__(self) -> int:
        return len(self._label)


class WikiText2(_WikiText):
    __doc__, _folder = _WikiText.__doc__, "wikitext-2"


class WikiText103(_WikiText):
    __doc__, _folder = _WikiText.__doc__, "wikitext-103"
