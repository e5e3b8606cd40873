"""The pretrained all-MiniLM-L6-v2, imported from ONNX, beside ONNX Runtime.

    python benchmarks/onnx_minilm.py [--check] [LENGTH...]

Both go from NumPy arrays to a NumPy array, on the same number of threads. The run fails if an
answer differs, or if any shape after the first traces or compiles anything.
It needs onnx, onnxruntime and huggingface_hub, and downloads 90 MB once.
"""

from __future__ import annotations

import argparse
import functools
import statistics
import sys
import threading
import time
from collections.abc import Callable
from unittest import mock

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from markdown import figure, table
from measuring import median_seconds, relative_error

import glassnet
from glassnet.codegen import driver
from glassnet.runtime.native import jit
from glassnet.runtime.threads import thread_count

MODEL = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
VOCABULARY = 30522
TOLERANCE = 1e-4
ROUNDS, SECONDS = 7, 0.25
REST = 0.3
"""Seconds in which an engine's idle threads stop spinning, before the other's turn."""

Inputs = dict[str, np.ndarray]
Engine = Callable[[Inputs], np.ndarray]


def sentences(batch: int, length: int) -> Inputs:
    """Random tokens. Each sentence after the first is shorter, and padded."""
    tokens = np.random.default_rng(length).integers(VOCABULARY, size=(batch, length))
    mask = np.arange(length) < np.linspace(length, 1, batch, endpoint=False)[:, None]
    return {
        "input_ids": tokens,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros_like(tokens),
    }


def engines() -> tuple[Engine, Engine]:
    path, options = hf_hub_download(*MODEL), onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return glassnet.load(path), lambda inputs: session.run(None, inputs)[0]


def check(ours: Engine, theirs: Engine, lengths: list[int]) -> None:
    shapes = [(1, length) for length in lengths] + [(1, 1), (3, 17), (2, 512)]
    ours(sentences(*shapes[0]))
    for thread in threading.enumerate():
        if thread.name == "glassnet":  # it loads the kernels that other sizes need
            thread.join()
    with (
        mock.patch.object(driver, "lower", side_effect=AssertionError("it traced again")),
        mock.patch.object(jit, "load", side_effect=AssertionError("it compiled again")),
    ):
        for shape in shapes:
            inputs = sentences(*shape)
            error = relative_error(ours(inputs), theirs(inputs))
            print(f"{shape[0]} x {shape[1]} tokens: relative error {error:.1e}")
            if error > TOLERANCE:
                sys.exit(f"that is more than {TOLERANCE}")


def milliseconds(both: tuple[Engine, Engine], length: int) -> list[float]:
    """Each engine's median, over rounds in which they take turns."""

    def turn(engine: Engine) -> float:
        time.sleep(REST)
        return 1000 * median_seconds(functools.partial(engine, sentences(1, length)), SECONDS)

    rounds = [list(map(turn, both)) for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("lengths", nargs="*", type=int, default=[8, 32, 128, 256], metavar="LENGTH")
    parser.add_argument("--check", action="store_true", help="compare the answers, but not speed")
    options, both = parser.parse_args(), engines()
    check(*both, options.lengths)
    if not options.check:
        times = {length: milliseconds(both, length) for length in options.lengths}
        rows = [[str(n), *map(figure, (a, b, b / a))] for n, (a, b) in times.items()]
        print(f"\nONNX Runtime {onnxruntime.__version__}, {thread_count()} threads\n")
        print(table(["Tokens", "glassnet, ms", "ONNX Runtime, ms", "Their time over ours"], rows))


if __name__ == "__main__":
    main()
