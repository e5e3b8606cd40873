"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Sequence

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.registry import Converter, converts, unsupported
from glassnet._onnx.importing.sizes import formula
from glassnet._onnx.importing.tensors import Tensor, emit_all, scalar
from glassnet._support.errors import MXNetError

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def _layer(mode: str, default_activations: Sequence[str]) -> Converter:
    def convert(
        x: Tensor,
        weight: Tensor,
        hidden_weight: Tensor,
        bias: Tensor | None = None,
        lengths: Tensor | None = None,
        state: Tensor | None = None,
        memory: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        activations: Sequence[str] = (),
        clip: float | None = None,
        direction: str = "forward",
        hidden_size: int | None = None,
        input_forget: int = 0,
        layout: int = 0,
        linear_before_reset: int = 0,
    ) -> list[Tensor]:
        if input_forget or direction not in _DIRECTIONS:
            raise unsupported("input_forget" if input_forget else f"the direction {direction!r}")
        count, gates, size = hidden_weight.axes
        if hidden_weight.shape[2] not in (None, hidden_size or hidden_weight.shape[2]):
            raise MXNetError(f"hidden_size is {hidden_size}, but R has shape {hidden_weight.shape}")

        def time_first(data: Tensor) -> Tensor:
            return f.transpose(data, 1, 0, 2) if layout else data

        x, zero = time_first(x), scalar(0, x.dtype)
        bias = bias or f.expand(zero, [count, formula("(2 * {})", gates)])
        initial = [
            time_first(each) if each else f.expand(zero, [count, x.axes[1], size])
            for each in ([state, memory] if mode == "lstm" else [state])
        ]
        stacked = [weight, hidden_weight, bias, *initial, *filter(None, [peepholes])]
        per_direction = len(default_activations)
        names = [each.lower() for each in activations or [*default_activations] * 2]
        runs = [
            emit_all(
                "_onnx_recurrent",
                x,
                *(f.item(each, 0, index) for each in stacked),
                *filter(None, [lengths]),
                mode=mode,
                activations=f"({', '.join(names[index * per_direction :][:per_direction])},)",
                reverse=reverse,
                clip=clip,
                linear_before_reset=bool(linear_before_reset),
                use_peepholes=peepholes is not None,
                use_lengths=lengths is not None,
            )
            for index, reverse in enumerate(_DIRECTIONS[direction])
        ]
        outputs, *final = (
            f.concatenate([f.unsqueeze(each, -3) for each in results], -3) for results in zip(*runs)
        )
        return [f.transpose(outputs, 2, 0, 1, 3) if layout else outputs, *map(time_first, final)]

    return convert


converts("RNN")(_layer("rnn", ["Tanh"]))
converts("GRU")(_layer("gru", ["Sigmoid", "Tanh"]))
lstm = converts("LSTM")(_layer("lstm", ["Sigmoid", "Tanh", "Tanh"]))
