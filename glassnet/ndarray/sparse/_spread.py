"""A sparse array's contents as one dense array, which plans can read and write in place."""

from __future__ import annotations

import numpy as np

from glassnet._formats.compressed import CSR, Compressed
from glassnet.graph.dtypes import Tensor
from glassnet.runtime.memory.storage import Array


class Spread:
    """A table that is trained ends up storing all its rows, and is then best kept this way."""

    def __init__(self, stype: str, array: Array, keys: Tensor | None = None) -> None:
        """Without `keys`, and once `array` is written, every row or nonzero element is stored."""
        self.stype, self.array, self.shape, self.dtype = stype, array, array.shape, array.dtype
        self._keys, self._version = keys, array.storage.version

    def parts(self) -> Compressed:
        dense, keys = self.array.read(), self._keys
        if keys is None or self._version != self.array.storage.version:
            if self.stype == CSR:
                return Compressed.from_dense(CSR, dense)
            keys = np.arange(len(dense))
        entries = dense.reshape(-1) if self.stype == CSR else dense
        return Compressed.from_keys(self.stype, self.shape, keys, entries[keys])

    def assign(self, parts: Compressed) -> None:
        self.array.copy_from(parts.to_dense())
        self._keys, self._version = parts.ordered().keys, self.array.storage.version
