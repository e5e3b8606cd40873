"""Quantizes a hybrid block."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glassnet import ndarray
from glassnet._support.errors import ArgumentError
from glassnet.context import Context
from glassnet.contrib._blocks import block_of, model_of
from glassnet.gluon import HybridBlock, SymbolBlock
from glassnet.io import DataBatch
from glassnet.ndarray import NDArray

from ._calibration import observe
from ._symbols import BACKEND, CPU, Names, calib_graph, listed, quantize_graph


def _batches(calib_data: Iterable[Any]) -> Iterator[list[NDArray]]:
    """The arrays of each batch. A loader's have their labels last."""
    for batch in calib_data:
        if isinstance(batch, DataBatch):
            yield list(batch.data)
            continue
        given = batch if isinstance(batch, list | tuple) else [batch]
        first, *rest = (x if isinstance(x, NDArray) else ndarray.array(x) for x in given)
        # MXNet takes the second of more than four axes for the clips or crops of one example.
        yield [first.reshape(-1, *first.shape[2:]) if first.ndim > 4 else first, *rest]


def _trace(network: HybridBlock, arrays: Sequence[NDArray]) -> None:
    """Make the block's graph, for as many of `arrays` as it takes."""
    known = network._cached_graph
    count = len(known[0]) if known else len(arrays)
    network.hybridize()
    while True:
        try:
            network._ready(arrays[:count])
            return
        except TypeError:
            if (count := count - 1) == 0:
                raise


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Iterable[Any] | None = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context = CPU,
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> SymbolBlock:
    """A block on `ctx` that computes what `network` does, fused and in 8-bit integers.

    `network` is hybridized. See `quantize_model` and `quantize_graph` for the other arguments.

    Args:
        exclude_layers_match: nodes with any of these in their names stay in float32.
        calib_data: a DataIter, a DataLoader, or anything else that gives batches.
        data_shapes: a DataDesc for each input. Without it, the first batch tells the shapes.
    """
    if not isinstance(network, HybridBlock):
        raise ArgumentError(f"a HybridBlock is needed, not {type(network).__name__}")
    batches = _batches(() if calib_data is None else calib_data)
    first = list(itertools.islice(batches, 1))
    forms = data_shapes or ()
    example = [ndarray.zeros(each[1], dtype=getattr(each, "dtype", None)) for each in forms]
    if not (example or first):
        raise ArgumentError("quantizing a block needs data_shapes, or calib_data with a batch")
    places = (each.list_ctx()[0] for each in network.collect_params().values())
    home = next(places, ctx)
    _trace(network, [each.as_in_context(home) for each in example or first[0]])
    inputs, (symbol, args, aux) = model_of(network)

    excluded = listed(exclude_layers, "exclude_layers")
    for part in listed(exclude_layers_match, "exclude_layers_match"):
        excluded += [node.name for node in symbol._network().nodes if part in node.name]
    symbol = symbol.get_backend_symbol(BACKEND)
    result, new_args, _, collector = quantize_graph(
        symbol, args, aux, ctx, excluded, exclude_operators, calib_mode, quantized_dtype,
        quantize_mode, quantize_granularity, LayerOutputCollector, logger,
    )  # fmt: skip
    if collector is not None:
        if calib_data is None:
            raise ArgumentError(f"calib_mode={calib_mode!r} needs calib_data")
        used = symbol.list_inputs()
        read = {str(each.name): place for place, each in enumerate(inputs) if each.name in used}
        data = ([x[place] for place in read.values()] for x in itertools.chain(first, batches))
        observe((symbol, args, aux), list(read), data, collector, num_calib_examples, ctx)
        mode = str(calib_mode)
        result, *_ = calib_graph(result, new_args, aux, collector, mode, quantized_dtype, logger)
    return block_of(result.get_backend_symbol(BACKEND), inputs, new_args | aux, ctx)


def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Iterable[Any] | None = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context = CPU,
    logger: Any = None,
) -> SymbolBlock:
    """`quantize_net_v2`, with one scale for the weights of each dense layer."""
    return quantize_net_v2(
        network, quantized_dtype, quantize_mode, "tensor-wise", exclude_layers,
        exclude_layers_match, exclude_operators, calib_data, data_shapes, calib_mode,
        num_calib_examples, ctx, None, logger,
    )  # fmt: skip
