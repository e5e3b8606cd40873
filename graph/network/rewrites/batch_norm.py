"""Folds batch normalization into the layer before it."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import FLOAT64, Tensor
from glassnet.graph.network import editing
from glassnet.graph.network.editing import unused_name
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.operators.nn.geometry import channel_axis

_NORMALIZATIONS = ("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm")
_LAYERS = ("Convolution", "Deconvolution", "FullyConnected")
_LARGEST_OFFSET = 1024
"""In standard deviations. A folded mean is rounded with the bias, and a larger one would show."""


Values = Mapping[str, ArrayLike | None]
"""By variable. None is for a value that is there, but not as a dense array."""


def fold(network: Network, values: Values) -> tuple[list[Entry], dict[str, tuple[Tensor, str]]]:
    """The new heads. Also each new parameter, with the name of the weight that it comes from."""
    made: dict[str, tuple[Tensor, str]] = {}
    entries = [*network.heads, *(entry for node in network.nodes for entry in node.inputs)]
    uses = collections.Counter(e.node.name if e.node.is_variable else e.node for e in entries)
    outputs, names = {head.node for head in network.heads}, {*network.variables, *values}

    def replace(norm: Node, inputs: Sequence[Entry]) -> list[Entry] | None:
        if not _can_fold(norm) or uses[layer := norm.inputs[0].node] > 1:
            return None
        if not values:
            raise ArgumentError(f"{norm} cannot be folded without the model's parameters")
        if (folded := _folded(layer, norm, values)) is None:
            return None
        data, *old = inputs[0].node.inputs
        new = []
        for slot, entry, value in zip(("weight", "bias"), [*old, None], folded):
            if entry is None or uses[entry.node.name] > 1:
                entry = Entry(Node(VARIABLE, unused_name(f"{layer.name}_{slot}", names)))
                names.add(entry.node.name)
            made[entry.node.name] = value, old[0].node.name
            new.append(entry)
        merged = editing.copied(layer, (data, *new))
        merged.attrs["no_bias"] = "False"
        merged.name = norm.name if norm in outputs else layer.name
        return [Entry(merged)]

    return editing.rebuild(network.heads, replace), made


def _is_one_of(node: Node, operators: Sequence[str]) -> bool:
    return editing.is_understood(node) and node.instance.operator.name in operators


def _can_fold(norm: Node) -> bool:
    """Whether `norm` does nothing but scale and shift the channels of a layer."""
    if not _is_one_of(norm, _NORMALIZATIONS) or len(norm.outputs) > 1:
        return False
    layer = norm.inputs[0].node
    if not _is_one_of(layer, _LAYERS):
        return False
    own, axis = layer.instance.attributes, norm.instance.attributes.get("axis", 1)
    if "kernel" not in own:
        return bool(axis == -1 or (axis == 1 and own["flatten"]))
    return bool((axis - channel_axis(own["layout"])) % (len(own["kernel"]) + 2) == 0)


def _folded(layer: Node, norm: Node, values: Values) -> tuple[Tensor, Tensor] | None:
    """The layer's new weight and bias, if all is known and they fit its dtype."""
    known = {}
    for node in (layer, norm):
        for slot, (source, _) in zip(node.instance.inputs[1:], node.inputs[1:]):
            if slot.name == "gamma" and norm.instance.attributes["fix_gamma"]:
                continue
            array = values.get(source.name) if source.is_variable else None
            if array is None:
                return None
            known[slot.name] = np.asarray(array)
    weight, own = known.pop("weight"), layer.instance.attributes
    channels = own.get("num_filter") or own["num_hidden"]
    if wrong := [name for name, vector in known.items() if vector.size != channels]:
        raise MXNetError(f"{norm}: {wrong[0]} should have {channels} values, as {layer.name} has")
    wide = {name: vector.astype(FLOAT64).ravel() for name, vector in known.items()}
    with np.errstate(all="ignore"):
        deviation = np.sqrt(wide["moving_var"] + norm.instance.attributes["eps"])
        scale, offset = wide.get("gamma", 1) / deviation, wide.get("bias", 0) - wide["moving_mean"]
        if (abs(offset) > _LARGEST_OFFSET * deviation).any():
            return None
        bias = offset * scale + wide["beta"]
        results = _scaled(layer, weight, scale).astype(weight.dtype), bias.astype(weight.dtype)
    return results if all(np.isfinite(each).all() for each in results) else None


def _scaled(layer: Node, weight: Tensor, scale: Tensor) -> Tensor:
    """`weight`, with the part that makes each output channel multiplied by its `scale`."""
    own = layer.instance.attributes
    if layer.instance.operator.name != "Deconvolution":
        factors = scale.reshape(-1, *[1] * (weight.ndim - 1))
    else:  # the weight is (input channels, output channels of their group, ...)
        groups = scale.reshape(own["num_group"], -1)
        factors = np.repeat(groups, len(weight) // len(groups), axis=0)
        factors = factors.reshape(*factors.shape, *[1] * (weight.ndim - 2))
        factors = np.moveaxis(factors, 1, channel_axis(own["layout"]))
    if len(factors) != len(weight):
        raise MXNetError(f"{layer}: its weight cannot have the shape {weight.shape}")
    return np.asarray(weight * factors)
