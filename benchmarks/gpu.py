"""Times networks on a GPU beside PyTorch's eager mode, and matmul beside cuBLAS.

Networks go from a NumPy array to a NumPy array. Both engines run them in strict float32, which is
glassnet's default, and in TF32, which is PyTorch's for convolutions. A wrong answer gets no time.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import engines
import numpy as np
import seeded
from measuring import median_seconds, relative_error
from preparation import prepare
from workloads import WORKLOADS, Workload

import glassnet as mx

NETWORKS = {
    **{name: WORKLOADS[name] for name in ("resnet18", "resnet50", "mobilenetv2", "lstm")},
    "resnet50_batch32": Workload("infer", "resnet50", (32, 3, 224, 224)),
    **{name: each for name, each in WORKLOADS.items() if each.kind == "train"},
}
MATMULS = {
    f"matmul_{size}_{dtype}": (size, dtype)
    for size in (512, 1024, 4096)
    for dtype in ("float32", "float16")
}
QUEUED = 20
"""Products between two waits, so that the time is the device's and not that of a round trip."""


def network_row(workload: Workload, folder: Path, seconds: float, torch_device: str) -> str:
    import torch

    model, data = prepare(workload, folder), seeded.uniform("data", workload.shape)
    torch.backends.cudnn.benchmark, cells = True, []
    for precision, tolerance in ("float32", workload.tolerance), ("tf32", 2e-2):
        os.environ["GLASSNET_PRECISION"] = precision
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        steps = (
            engines.module_step("glassnet", model, "gpu"),
            engines.torch_step(model, torch_device),
        )
        if (error := relative_error(*(step(data) for step in steps))) > tolerance:
            return f"wrong answer in {precision}: off by {error:.1e}"
        own, peer = (median_seconds(lambda step=step: step(data), seconds) for step in steps)
        cells.append(f"{1e3 * own:9.3f} ms   PyTorch {peer / own:5.2f} in {precision}")
    return "".join(cells)


def matmul_row(size: int, dtype: str, seconds: float, torch_device: str) -> str:
    import torch

    os.environ["GLASSNET_PRECISION"], torch.backends.cuda.matmul.allow_tf32 = "float32", False
    factors = [seeded.uniform(name, (size, size)).astype(dtype) for name in ("left", "right")]
    ours = [mx.nd.array(each, mx.gpu(), dtype) for each in (*factors, factors[0])]
    theirs = [torch.from_numpy(each).to(torch_device, copy=True) for each in (*factors, factors[0])]

    def time_of(multiply: Callable[[], object], wait: Callable[[], object]) -> float:
        return (
            median_seconds(lambda: ([multiply() for _ in range(QUEUED)], wait()), seconds) / QUEUED
        )

    own = time_of(lambda: mx.nd.dot(*ours[:2], out=ours[2]), mx.nd.waitall)
    cublas = time_of(
        lambda: torch.matmul(*theirs[:2], out=theirs[2]), lambda: theirs[2][0, 0].item()
    )
    error = relative_error(ours[2].asnumpy(), theirs[2].cpu().numpy())
    if error > 50 * np.finfo(dtype).eps:
        return f"wrong answer: off by {error:.1e}"
    return (
        f"{1e3 * own:9.3f} ms   cuBLAS  {cublas / own:5.2f}   {2e-12 * size**3 / own:.1f} TFLOP/s"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"of {', '.join(NETWORKS | MATMULS)}; default: all"
    )
    parser.add_argument("--seconds", type=float, default=1, help="for each time")
    parser.add_argument("--torch-device", default="cuda")
    options = parser.parse_args()
    if unknown := set(options.names) - {*NETWORKS, *MATMULS}:
        parser.error(f"there is no {', '.join(sorted(unknown))}")
    print(f"{mx.gpu()._device.model}. A ratio is the peer's time over glassnet's.")
    rows, common = [], (options.seconds, options.torch_device)
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or NETWORKS | MATMULS:
            if name in NETWORKS:
                rows.append(network_row(NETWORKS[name], Path(folder), *common))
            else:
                rows.append(matmul_row(*MATMULS[name], *common))
            print(f"{name:22}{rows[-1]}", flush=True)
    return any(row.startswith("wrong") for row in rows)


if __name__ == "__main__":
    raise SystemExit(main())
