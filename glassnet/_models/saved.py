"""A saved model in memory. Its files may change afterwards, and its network is made on use."""

from __future__ import annotations

import collections
import functools
import hashlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from glassnet._formats import files
from glassnet._models.model_files import Files, is_onnx
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT16, FLOAT32, code_of, named
from glassnet.runtime import cache
from glassnet.runtime.memory.expendable import SMALLEST, made_expendable
from glassnet.runtime.memory.slabs import Slabs
from glassnet.runtime.memory.storage import Array

if TYPE_CHECKING:
    from glassnet._formats.parameters import Contents as Parameter
    from glassnet._onnx.contents import Contents
    from glassnet._onnx.imported import Imported
    from glassnet.graph.network.nodes import Network
    from glassnet.symbol import Symbol


class SavedModel:
    """A parameter file overrides ONNX's own values.

    Attributes:
        digest: covers the network.
        arrays: the saved values by name. A file may have some that the network lacks.
        imported: what else an ONNX file tells.
    """

    def __init__(
        self,
        digest: str,
        network: Callable[[], Network],
        arrays: dict[str, Array],
        imported: Imported | None = None,
        contents: Contents | None = None,
    ) -> None:
        self.digest, self._network, self.arrays, self.imported = digest, network, arrays, imported
        self._contents = contents if imported and imported.has_other_forms else None
        self._halved = frozenset[str]()

    @staticmethod
    def read(found: Files) -> SavedModel:
        if is_onnx(found.graph):
            from glassnet._onnx import forms

            contents = forms.read(found.graph)
            model = SavedModel(*forms.form_of(contents, {}), contents)
        else:
            text = files.read_symbol_text(found.graph)
            digest = repr((found.graph, hashlib.sha256(text).hexdigest()))
            model = SavedModel(digest, functools.partial(_parsed, text, found.graph), {})
        if found.parameters is not None:
            model.arrays |= _parameters(found.parameters)
        return model

    @functools.cached_property
    def symbol(self) -> Symbol:
        from glassnet.symbol import Symbol

        return Symbol(self._network().heads)

    @property
    def has_float16(self) -> bool:
        """Whether a weight, a declared input or a cast has that dtype."""
        stated = (
            x.attrs.get("__dtype__") or x.attrs.get("dtype") for x in self._network().nested_nodes
        )
        is_stated = not {FLOAT16.name, str(code_of(FLOAT16))}.isdisjoint(stated)
        return is_stated or any(each.dtype == FLOAT16 for each in self.arrays.values())

    def form_for(self, shapes: Mapping[str, tuple[int, ...]]) -> SavedModel:
        """Of an ONNX model with other forms. It has this one's arrays for its initializers."""
        from glassnet._onnx import forms

        assert self._contents is not None
        form = forms.form_of(self._contents, shapes)
        shared = form.imported.initializers.intersection(form.arrays, self.arrays)
        form.arrays.update((name, self.arrays[name]) for name in shared)
        other = SavedModel(*form)
        other._widen(self._halved & shared)
        return other

    def halve_weights(self) -> None:
        """Keep in bfloat16 the large weights that a product in that precision would round."""

        def right_factors() -> frozenset[str]:
            from glassnet.graph.network.rewrites import halving

            return halving.right_factors(self._network())

        factors = cache.remembered(right_factors, "right factors", self.digest)
        names = [
            name for name, x in self.arrays.items() if name in factors and _is_worth_halving(x)
        ]
        if self._contents and self.imported:  # another form reads all else from the file's arrays
            names = [name for name in names if name in self.imported.initializers]
        holders = collections.Counter(each.storage for each in self.arrays.values())
        slabs = Slabs(sum(self.arrays[name].nbytes // 2 for name in names))
        for name in names:
            wide = self.arrays[name]
            narrow = Array(wide.shape, named("bfloat16"), slabs.take(wide.nbytes // 2))
            narrow.write()[...] = wide.read()
            holders[wide.storage] -= 1
            if not holders[wide.storage]:  # its slab may live on for other weights
                slabs.reuse(wide.storage)
            self.arrays[name] = _own(narrow)
        slabs.trim()
        self._widen(frozenset(names))

    def _widen(self, names: frozenset[str]) -> None:
        whole = self._network

        def network() -> Network:
            from glassnet.graph.network.rewrites import halving

            return halving.widening(whole(), names)

        if names:
            self._halved, self._network = names, network
            self.digest = repr((self.digest, sorted(names)))


def _is_worth_halving(weight: Array) -> bool:
    """A depthwise convolution, whose filters have one channel, rounds nothing."""
    return weight.dtype == FLOAT32 and weight.nbytes >= SMALLEST and weight.shape[1:2] > (1,)


def _parsed(text: bytes, path: str) -> Network:
    from glassnet._formats import symbol_json
    from glassnet.graph.network.nodes import Network

    return Network(symbol_json.loads(text, path))


def _parameters(path: str) -> dict[str, Array]:
    from glassnet._formats import parameters

    if not isinstance(saved := parameters.load_file(path), Mapping):
        if saved:
            raise MXNetError(f"{path} holds arrays without names, not parameters")
        return {}
    names = sorted(saved, key=lambda name: name.startswith("aux:"))
    return {name[4:] if name[:4] in ("arg:", "aux:") else name: _own(saved[name]) for name in names}


def _own(parameter: Parameter) -> Array:
    return made_expendable(parameter if isinstance(parameter, Array) else parameter.to_dense())
