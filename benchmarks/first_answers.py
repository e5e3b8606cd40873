"""A published model's first answer in a new process. Every engine's Python can import this."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import median_seconds, peak_resident_bytes

Inputs = dict[str, np.ndarray]


class Start(NamedTuple):
    first_seconds: float
    seconds: float
    peak_bytes: int
    answer: np.ndarray


def original(path: Path) -> Path:
    """The float32 model that a quantized one, such as `NAME_int8.onnx`, was made from."""
    return (
        path
        if path.with_suffix(".npz").exists()
        else path.with_stem(path.stem.rpartition("_")[0] or path.stem)
    )


def loaded(engine: str, path: Path, bfloat16: bool) -> Callable[[Inputs], np.ndarray]:
    """It fetches all outputs, and gives the first."""
    threads = int(os.environ["OMP_NUM_THREADS"])
    if engine == "glassnet":
        import glassnet

        model = glassnet.load(path, precision="bfloat16" if bfloat16 else None)
        return lambda inputs: y[0] if isinstance(y := model(inputs), list) else y
    if engine == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options)
        return lambda inputs: session.run(None, inputs)[0]
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "CACHE_DIR": f"{os.environ['GLASSNET_CACHE_DIR']}/openvino",
    }
    if path == original(path) and not bfloat16:  # else it takes bfloat16 where the processor has it
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = openvino.Core().compile_model(str(path), "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs)[0]


def start(engine: str, path: Path, bfloat16: bool = False) -> Start:
    inputs, began = dict(np.load(original(path).with_suffix(".npz"))), time.perf_counter()
    answer = (step := loaded(engine, path, bfloat16))(inputs)
    first = time.perf_counter() - began
    return Start(first, median_seconds(lambda: step(inputs), 1), peak_resident_bytes(), answer)


def stalls(path: Path, first: Inputs, shapes: list[tuple[int, ...]]) -> list[float]:
    """How much longer than its repeat a call at each shape takes, a second after the start."""
    import glassnet

    (model := glassnet.load(path))(first)
    time.sleep(1)
    found = []
    for shape in shapes:
        inputs = {
            n: np.random.default_rng(0).random(shape).astype(x.dtype) for n, x in first.items()
        }
        times = [time.perf_counter()]
        times += [(model(inputs), time.perf_counter())[1] for _ in range(2)]
        found.append(2 * times[1] - times[0] - times[2])
    return found
