"""Each engine's way from a NumPy array to a NumPy array, with copies and waits included."""

from __future__ import annotations

import importlib
import importlib.metadata
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from layers import Layer, Model, lstm_weights
from workloads import SGD

Step = Callable[[np.ndarray], np.ndarray]

TITLES = {
    "glassnet": "glassnet",
    "mxnet": "MXNet",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "torch": "PyTorch",
}
WITH_CACHE = ("glassnet", "openvino")
"""The engines that can keep compiled code on disk."""


def version(engine: str) -> str:
    return importlib.metadata.version(engine)


def _threads() -> int:
    return int(os.environ["OMP_NUM_THREADS"])


def _labels(model: Model) -> np.ndarray:
    return np.arange(model.workload.shape[model.workload.batch_axis]) % 10


def module_step(engine: str, model: Model, device: str = "cpu") -> Step:
    workload, training = model.workload, model.workload.kind == "train"
    if workload.kind == "monitor":
        os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"  # or MXNet hides the nodes that it fuses
    mx = importlib.import_module(engine)
    symbol, arguments, states = mx.model.load_checkpoint(str(model.prefix), 0)
    layout = "TNC" if workload.batch_axis else "NCHW"
    data = [mx.io.DataDesc("data", workload.shape, layout=layout)]
    if training:
        labels = mx.nd.array(_labels(model))
        module = mx.mod.Module(
            mx.sym.SoftmaxOutput(symbol, name="softmax"), context=mx.Context(device)
        )
        module.bind(data, [("softmax_label", labels.shape)])
    else:
        module = mx.mod.Module(symbol, label_names=None, context=mx.Context(device))
        module.bind(data, for_training=False)
    module.set_params(arguments, states)

    def infer(x: np.ndarray) -> np.ndarray:
        module.forward(mx.io.DataBatch([mx.nd.array(x)]), is_train=False)
        return module.get_outputs()[0].asnumpy()

    def train(x: np.ndarray) -> np.ndarray:
        module.forward(mx.io.DataBatch([mx.nd.array(x)], [labels]), is_train=True)
        module.backward()
        module.update()
        mx.nd.waitall()
        return module.get_outputs()[0].asnumpy()

    def watch(x: np.ndarray) -> np.ndarray:
        monitor.tic()
        infer(x)
        reported = {name: text for _, name, text in monitor.toc()}
        return np.log([float(reported[name]) for name in names])  # so that small ones count too

    if training:
        rescale = {"rescale_grad": 1 / labels.size}
        module.init_optimizer(optimizer="sgd", optimizer_params={**SGD, **rescale})
        return train
    if workload.kind == "monitor":
        monitor, names = mx.mon.Monitor(1, monitor_all=True), symbol.get_internals().list_outputs()
        module.install_monitor(monitor)
        return watch
    return infer


def _onnxruntime_step(model: Model) -> Step:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _threads()
    session = onnxruntime.InferenceSession(str(model.onnx), options)
    return lambda x: session.run(None, {"data": x})[0]


def _openvino_step(model: Model) -> Step:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": _threads(),
        "PERFORMANCE_HINT": "LATENCY",
    }
    if model.workload.kind == "start" and not model.workload.cold:
        settings["CACHE_DIR"] = str(model.prefix.with_name("openvino"))
    request = openvino.Core().compile_model(str(model.onnx), "CPU", settings).create_infer_request()
    return lambda x: request.infer([x])[0]


def _torch_layer(
    layer: Layer, weights: dict[str, np.ndarray], training: bool
) -> Callable[..., Any]:
    import torch
    from torch.nn import functional

    stride, pad = layer.pair("stride", 1), layer.pair("pad", 0)
    match layer.operator, layer.attributes:
        case "Convolution", attributes:
            groups = attributes.get("num_group", 1)
            return partial(functional.conv2d, stride=stride, padding=pad, groups=groups)
        case "BatchNorm", {"eps": epsilon, "fix_gamma": False}:
            return lambda x, gamma, beta, mean, variance: functional.batch_norm(
                x, mean, variance, gamma, beta, training=training, eps=epsilon
            )
        case "Activation", {"act_type": "relu"}:
            return torch.relu
        case "Pooling", {"global_pool": True, "pool_type": "avg"}:
            return partial(functional.adaptive_avg_pool2d, output_size=1)
        case "Pooling", {"kernel": kernel, **rest} if rest.keys() <= {"stride", "pad"}:
            return partial(functional.max_pool2d, kernel_size=kernel, stride=stride, padding=pad)
        case "FullyConnected", _:
            return lambda x, weight, bias: functional.linear(x.flatten(1), weight, bias)
        case "clip", {"a_min": low, "a_max": high}:
            return partial(torch.clamp, min=low, max=high)
        case "elemwise_add", _:
            return torch.add
        case "mean", {"axis": axis}:
            return partial(torch.mean, dim=axis)
        case "RNN", {"mode": "lstm", "state_size": width, "num_layers": levels}:
            lstm = torch.nn.LSTM(width, width, levels)
            given = lstm_weights(layer, weights[layer.inputs[1]])
            for level, values in zip(lstm.all_weights, given):
                for parameter, value in zip(level, values):
                    parameter.data.copy_(torch.from_numpy(value))
            return lstm
    raise NotImplementedError(f"{layer.name}: no PyTorch form of {layer.operator}")


def torch_step(model: Model, device: str = "cpu") -> Step:
    """In eager mode."""
    import torch

    if device == "cpu":
        torch.set_num_threads(_threads())
    weights, labels = model.weights(), torch.from_numpy(_labels(model)).to(device)
    training = model.workload.kind == "train"
    arity = {"RNN": 1}  # an LSTM's module holds its own weights, and starts from zero states
    program = [
        (
            _torch_layer(layer, weights, training),
            layer.name,
            layer.inputs[: arity.get(layer.operator)],
        )
        for layer in model.layers
        if layer.operator != "_zeros"
    ]
    tensors = {name: torch.from_numpy(value).to(device) for name, value in weights.items()}
    for name, tensor in tensors.items():
        if tensor.ndim == 4:  # the layout in which PyTorch convolves fastest
            tensors[name] = tensor.contiguous(memory_format=torch.channels_last)
    trained = [tensor.requires_grad_() for name, tensor in tensors.items() if "moving" not in name]
    for function, *_ in program:
        if isinstance(function, torch.nn.Module):
            trained += function.to(device).parameters()
    optimizer = torch.optim.SGD(trained, SGD["learning_rate"], SGD["momentum"], fused=True)

    def forward(x: np.ndarray) -> Any:
        values = {"data": torch.from_numpy(x).to(device), **tensors}
        for function, name, inputs in program:
            result = function(*map(values.get, inputs))
            values[name] = result[0] if isinstance(result, tuple) else result
        return result

    @torch.inference_mode()
    def infer(x: np.ndarray) -> np.ndarray:
        return forward(x).cpu().numpy()

    def train(x: np.ndarray) -> np.ndarray:
        scores = forward(x)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
        return scores.detach().softmax(1).cpu().numpy()

    return train if training else infer


STEPS: dict[str, Callable[[Model], Step]] = {
    "glassnet": partial(module_step, "glassnet"),
    "mxnet": partial(module_step, "mxnet"),
    "onnxruntime": _onnxruntime_step,
    "openvino": _openvino_step,
    "torch": torch_step,
}
"""Each imports its engine, loads a model and returns what is to be timed."""
