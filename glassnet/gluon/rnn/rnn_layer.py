"""Recurrent layers that take a whole sequence, as one `RNN` operator."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from glassnet import ndarray as nd
from glassnet._support.errors import ArgumentError
from glassnet.gluon import _numpy_inputs
from glassnet.gluon.block import HybridBlock
from glassnet.gluon.nn._arguments import Init, Tensor, one_of, probability
from glassnet.gluon.parameter import Parameter
from glassnet.ndarray import NDArray

from ._base import StateInfo, make_states, zeros_for
from ._containers import BidirectionalCell, HybridSequentialRNNCell
from ._dense import GRUCell, LSTMCell, RNNCell
from ._modifiers import DropoutCell

__all__ = ["GRU", "LSTM", "RNN"]


class _RNNLayer(HybridBlock):
    """`num_layers` of cells, with `dropout` between them.

    `layer(inputs)` starts from zeros and gives the outputs. `layer(inputs, states)` gives the
    outputs and the last states. With `use_sequence_length`, a call also takes each sample's length.
    """

    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: Sequence[Init],
        dtype: Any,
        projection_size: int | None = None,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._mode, self._hidden_size, self._num_layers = mode, hidden_size, num_layers
        self._layout, self._dtype = one_of("layout", layout, ("TNC", "NTC")), dtype
        self._dropout, self._dir = probability("dropout", dropout), 1 + bool(bidirectional)
        self._projection_size, self._use_sequence_length = projection_size, use_sequence_length
        self._clipping: dict[str, Any] = {}
        width = hidden_size * {"lstm": 4, "gru": 3}.get(mode, 1)
        emitted = projection_size or hidden_size
        for layer, side in itertools.product(range(num_layers), "lr"[: self._dir]):
            shapes: dict[str, tuple[int, ...]] = {
                "i2h_weight": (width, emitted * self._dir if layer else input_size),
                "h2h_weight": (width, emitted),
                "i2h_bias": (width,),
                "h2h_bias": (width,),
            }
            if projection_size:
                shapes["h2r_weight"] = (projection_size, hidden_size)
            for (part, shape), init in zip(shapes.items(), initializers):
                name = f"{side}{layer}_{part}"
                options = {"shape": shape, "init": init, "dtype": dtype}
                setattr(self, name, self.params.get(name, allow_deferred_init=True, **options))

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Files name the parameters as if the layer were a stack of cells."""
        found = {}
        for name, parameter in self._reg_params.items():
            cell, _, part = name.partition("_")
            path = [prefix, "_unfused", cell[1:], f"{cell[0]}_cell" * (self._dir == 2), part]
            found[".".join(filter(None, path))] = parameter
        return found

    def _unfuse(self) -> HybridSequentialRNNCell:
        """A stack of cells that shares its parameters. Programs call it by this name."""
        if self._projection_size or self._clipping.get("lstm_state_clip_min") is not None:
            raise ArgumentError("no cell has a layer's projection or clipping")
        kind: Any = {"lstm": LSTMCell, "gru": GRUCell}.get(self._mode) or functools.partial(
            RNNCell, activation=self._mode.removeprefix("rnn_")
        )
        stack = HybridSequentialRNNCell(prefix=self.prefix, params=self.params)
        with stack.name_scope():
            for layer in range(self._num_layers):
                if layer and self._dropout:
                    stack.add(DropoutCell(self._dropout))
                cells = [kind(self._hidden_size, prefix=f"{s}{layer}_") for s in "lr"[: self._dir]]
                stack.add(BidirectionalCell(*cells) if cells[1:] else cells[0])
        return stack

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The shape, layout and dtype of each state."""
        sizes = [self._projection_size or self._hidden_size, self._hidden_size]
        cells = self._num_layers * self._dir
        return [
            {"shape": (cells, batch_size, size), "__layout__": "LNC", "dtype": self._dtype}
            for size in sizes[: 1 + (self._mode == "lstm")]
        ]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Tensor] = nd.zeros, **kwargs: Any
    ) -> list[Tensor]:
        """The states before the first step. `func` makes each from a name, a shape and `kwargs`."""
        names = (f"{self.prefix}h0_{n}" for n in itertools.count())
        return make_states(self.state_info(batch_size), names, func, kwargs)

    def __call__(  # type: ignore[override]
        self, inputs: Tensor, states: Any = None, sequence_length: Tensor = None, **kwargs: Any
    ) -> Any:
        if self._use_sequence_length != (sequence_length is not None):
            raise ArgumentError("sequence_length goes with use_sequence_length=True, and only so")
        if _numpy_inputs.are_among((inputs, states)):
            inputs, states = _numpy_inputs.converted(self, (inputs, states))
        batch_size = self._batch_size(inputs)
        if states is None:
            first = self.begin_state(batch_size, **zeros_for(inputs, self))
        else:
            first = list(states) if isinstance(states, (list, tuple)) else [states]
            self._check_states(first, batch_size)
        lengths = [] if sequence_length is None else [sequence_length]
        outputs, last = super().__call__(inputs, first, *lengths, **kwargs)
        return outputs if states is None else (outputs, last)

    def _batch_size(self, inputs: Tensor) -> int:
        if not isinstance(inputs, NDArray):
            return 0
        if inputs.ndim != 3:
            raise ArgumentError(f"{self.name} takes axes {self._layout}, not shape {inputs.shape}")
        return inputs.shape[self._layout.index("N")]

    def _check_states(self, states: Sequence[Tensor], batch_size: int) -> None:
        needed = [info["shape"] for info in self.state_info(batch_size)]
        given = [state.shape for state in states if isinstance(state, NDArray)]
        if len(states) != len(needed) or (given and given != needed):
            got = given or len(states)
            raise ArgumentError(f"{self.name} needs states of shapes {needed}, but got {got}")

    def hybrid_forward(  # type: ignore[override]
        self,
        F: Any,
        inputs: Tensor,
        states: Sequence[Tensor],
        sequence_length: Tensor = None,
        **kwargs: Tensor,
    ) -> tuple[Tensor, list[Tensor]]:
        def swapped(sequence: Tensor) -> Tensor:
            return sequence if self._layout == "TNC" else F.swapaxes(sequence, dim1=0, dim2=1)

        weights_first = sorted(self._reg_params, key=lambda name: name.endswith("bias"))
        pieces = [F.reshape(kwargs[name], shape=(-1,)) for name in weights_first]
        outputs, *last = F.RNN(
            swapped(inputs),
            F._internal._rnn_param_concat(*pieces, dim=0),
            *states,
            sequence_length=sequence_length,
            use_sequence_length=self._use_sequence_length,
            mode=self._mode,
            state_size=self._hidden_size,
            projection_size=self._projection_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            p=self._dropout,
            state_outputs=True,
            **self._clipping,
        )
        return swapped(outputs), last

    def __repr__(self) -> str:
        features = self._reg_params["l0_i2h_weight"].shape[1]
        parts = {
            f"{features or None} -> {self._hidden_size}, {self._layout}": True,
            f"num_layers={self._num_layers}": self._num_layers != 1,
            f"dropout={self._dropout}": self._dropout,
            "bidirectional": self._dir == 2,
        }
        return f"{type(self).__name__}({', '.join(text for text, shown in parts.items() if shown)})"


class RNN(_RNNLayer):
    """Layers of `RNNCell`, whose `activation` is "relu" or "tanh"."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        mode = "rnn_" + one_of("activation", activation, ("relu", "tanh"))
        initializers = (
            i2h_weight_initializer, h2h_weight_initializer,
            i2h_bias_initializer, h2h_bias_initializer,
        )  # fmt: skip
        super().__init__(
            mode, hidden_size, num_layers, layout, dropout, bidirectional, input_size,
            initializers, dtype, None, **kwargs,
        )  # fmt: skip


class LSTM(_RNNLayer):
    """Layers of `LSTMCell`.

    Args:
        projection_size: if given, a further matrix maps each output to this size.
        state_clip_min, state_clip_max: bounds on the memory. `state_clip_nan` bounds NaN too.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Init = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        initializers = (
            i2h_weight_initializer, h2h_weight_initializer,
            i2h_bias_initializer, h2h_bias_initializer, h2r_weight_initializer,
        )  # fmt: skip
        super().__init__(
            "lstm", hidden_size, num_layers, layout, dropout, bidirectional, input_size,
            initializers, dtype, projection_size or None, **kwargs,
        )  # fmt: skip
        self._clipping = {
            "lstm_state_clip_min": state_clip_min,
            "lstm_state_clip_max": state_clip_max,
            "lstm_state_clip_nan": state_clip_nan,
        }


class GRU(_RNNLayer):
    """Layers of `GRUCell`."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        initializers = (
            i2h_weight_initializer, h2h_weight_initializer,
            i2h_bias_initializer, h2h_bias_initializer,
        )  # fmt: skip
        super().__init__(
            "gru", hidden_size, num_layers, layout, dropout, bidirectional, input_size,
            initializers, dtype, None, **kwargs,
        )  # fmt: skip
