"""The arrays that `Module.get_params` hands out."""

from __future__ import annotations

from collections.abc import Mapping

from glassnet import ndarray
from glassnet.context import cpu
from glassnet.ndarray import NDArray


class Copies:
    """Copies on the CPU of some of a module's arrays, in a dict that the user may change.

    As in MXNet, they are what the module gives and saves for as long as its own arrays stay as they
    are. After that they are the user's alone, so they keep their values through later training.
    """

    def __init__(self, values: Mapping[str, NDArray], sources: list[NDArray]) -> None:
        """`sources` are the arrays whose next change outdates `values`."""
        self.arrays = {name: array.copyto(cpu()) for name, array in values.items()}
        self.agree_with(sources)

    def agree_with(self, sources: list[NDArray]) -> None:
        self._versions = list(map(_version, sources))
        self._own_versions = {name: _version(array) for name, array in self.arrays.items()}

    def stand_for(self, sources: list[NDArray]) -> bool:
        return self._versions == list(map(_version, sources))

    def edits(self) -> dict[str, NDArray]:
        """New arrays with the values that the user has changed."""
        known = self._own_versions
        edited = {n: x for n, x in self.arrays.items() if _version(x) != known.get(n)}
        return {name: ndarray.array(x, cpu(), x.dtype) for name, x in edited.items()}


def _version(array: NDArray) -> object:
    """Equal only for the same array with no write in between. Anything but a dense one has none."""
    return array._array.storage.version if type(array) is NDArray else object()
