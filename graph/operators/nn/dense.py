"""The fully connected layer."""

from __future__ import annotations

from glassnet.graph import dims
from glassnet.graph.dims import Shape
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import require_positive, require_rank
from glassnet.graph.operators.registry import Weight, operator


@operator("FullyConnected", optional={"bias": lambda no_bias: not no_bias})
def fully_connected(
    data: Value,
    weight: Weight,
    bias: Weight | None,
    *,
    num_hidden: int,
    no_bias: bool = False,
    flatten: bool = True,
) -> Value:
    """Map all axes but the first, or without `flatten` the last one, to `num_hidden` features."""
    if flatten:
        data = data.reshape(data.shape[0], dims.product(data.shape[1:]))
    result = data @ weight.transpose(1, 0)
    return result if bias is None else result + bias.reshape(num_hidden)


@fully_connected.requires
def _(data: Shape, num_hidden: int, flatten: bool) -> dict[str, Shape]:
    require_rank("data", data, 1, or_more=True)
    require_positive(num_hidden=num_hidden)
    return {"weight": (num_hidden, dims.product(data[1:]) if flatten else data[-1])}


@fully_connected.suggests
def _(num_hidden: int) -> dict[str, Shape]:
    return {"bias": (num_hidden,)}


@fully_connected.requires
def _(bias: Shape, num_hidden: int) -> dict[str, Shape]:
    """The bias may also be a column, as it is in models that were trained with sparse weights."""
    return {"bias": (num_hidden, 1) if len(bias) == 2 else (num_hidden,)}
