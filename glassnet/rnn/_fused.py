"""A stack of cells as one `RNN` operator."""

from __future__ import annotations

import math
from collections.abc import Sequence

from glassnet import initializer
from glassnet import ndarray as nd
from glassnet import symbol as sym
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.ndarray import NDArray
from glassnet.rnn._base import Merge, States
from glassnet.symbol import Symbol

from . import _gates, _sequences
from ._base import BaseRNNCell, CellResult, RNNParams, StateInfo, Unrolled, Weights, take
from ._containers import BidirectionalCell, SequentialRNNCell
from ._dense import GRUCell, LSTMCell, RNNCell
from ._modifiers import DropoutCell
from ._sequences import Steps


class FusedRNNCell(BaseRNNCell):
    """Layers of cells that run as one loop, with all their parameters in one vector.

    Args:
        mode: "lstm", "gru", "rnn_tanh" or "rnn_relu".
        dropout: the fraction dropped between layers in training.
        get_next_state: whether `unroll` returns the last states, or an empty list.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._num_hidden, self._num_layers, self._mode = num_hidden, num_layers, mode
        self._bidirectional, self._dropout = bidirectional, dropout
        self._get_next_state, self._forget_bias = get_next_state, forget_bias
        self._layout = initializer.FusedRNN(
            None, num_hidden, num_layers, mode, bidirectional, forget_bias
        )
        self._parameter = self.params.get("parameters", init=self._layout)

    @property
    def state_info(self) -> StateInfo:
        shape = (self._num_layers * (1 + self._bidirectional), 0, self._num_hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(1 + (self._mode == "lstm"))]

    @property
    def _gate_names(self) -> Sequence[str]:
        return {"lstm": _gates.LSTM, "gru": _gates.GRU}.get(self._mode, _gates.PLAIN)

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        raise MXNetError("a FusedRNNCell needs the whole sequence at once; use unroll, or unfuse")

    def _unroll(
        self, length: int, inputs: Steps, begin_state: States, layout: str, merge: Merge
    ) -> Unrolled:
        self.reset()

        def swapped(sequence: Symbol) -> Symbol:
            axis = _sequences.time_axis(layout)
            return sym.swapaxes(sequence, dim1=0, dim2=axis) if axis else sequence

        outputs, *last = sym.RNN(
            swapped(_sequences.merged(length, inputs, layout)),
            self._parameter,
            *self._first_states(begin_state),
            state_size=self._num_hidden,
            num_layers=self._num_layers,
            bidirectional=self._bidirectional,
            p=self._dropout,
            state_outputs=self._get_next_state,
            mode=self._mode,
            name=f"{self._prefix}rnn",
        )
        for state in last:
            state._set_attr(__layout__="LNC")
        return _sequences.converted(length, swapped(outputs), layout, merge), last

    def unpack_weights(self, args: Weights) -> dict[str, NDArray]:
        arrays, name = dict(args), str(self._parameter.name)
        vector, start = take(arrays, name).reshape(-1), 0
        fixed, with_one_feature = self._size(0), self._size(1)
        features, rest = divmod(vector.size - fixed, with_one_feature - fixed)
        if rest or features < 1:
            raise ArgumentError(f"{name}: {vector.size} parameters do not fit this cell's sizes")
        for part, shape in self._parts(features):
            arrays[part] = vector[start : start + math.prod(shape)].reshape(shape).copy()
            start += math.prod(shape)
        return arrays

    def pack_weights(self, args: Weights) -> dict[str, NDArray]:
        arrays, pieces = dict(args), []
        features = take(dict(args), self._parts(0)[0][0]).shape[-1]
        for part, shape in self._parts(features):
            if (piece := take(arrays, part)).shape != shape:
                raise ArgumentError(f"{part} has shape {piece.shape}, but the cell needs {shape}")
            pieces.append(piece.reshape(-1))
        vector, start = nd.empty(self._size(features), pieces[0].context, pieces[0].dtype), 0
        for piece in pieces:
            vector[start : start + piece.size] = piece
            start += piece.size
        return {**arrays, str(self._parameter.name): vector}

    def unfuse(self) -> SequentialRNNCell:
        """The same network as cells that can be stepped. Both unpack to the same weights."""
        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer - 1}_"))
            cell = self._single(f"{self._prefix}l{layer}_")
            if self._bidirectional:
                backwards = self._single(f"{self._prefix}r{layer}_")
                cell = BidirectionalCell(cell, backwards, None, f"{self._prefix}bi_l{layer}_")
            stack.add(cell)
        return stack

    def _single(self, prefix: str) -> BaseRNNCell:
        if self._mode == "lstm":
            return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
        if self._mode == "gru":
            return GRUCell(self._num_hidden, prefix)
        return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)

    def _parts(self, features: int) -> list[tuple[str, tuple[int, ...]]]:
        """The name and shape of each gate's arrays, in the vector's order."""
        return [(self._prefix + name, shape) for name, shape in self._layout._parts(features)]

    def _size(self, features: int) -> int:
        return sum(math.prod(shape) for _, shape in self._parts(features))
