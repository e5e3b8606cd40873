"""What is timed: a network, the shape of its input, and what is done with it."""

from __future__ import annotations

from typing import Literal, NamedTuple

IMAGE = (1, 3, 224, 224)
SEQUENCES = (64, 8, 256)
SGD = {"learning_rate": 0.01, "momentum": 0.9}


class Workload(NamedTuple):
    kind: Literal["infer", "train", "rebind", "monitor", "start"]
    network: str
    shape: tuple[int, ...]
    batch_axis: int = 0
    cold: bool = False
    """Whether each process starts with an empty cache of compiled code."""

    @property
    def peers(self) -> list[str]:
        """MXNet comes first, because the others' answers are checked against its."""
        others = {"train": ["torch"], "monitor": []}.get(self.kind, ["onnxruntime", "openvino"])
        return ["mxnet", *others]

    @property
    def tolerance(self) -> float:
        """Updates amplify rounding, and MXNet's statistics are long sums in float32."""
        return {"train": 2e-2, "monitor": 2e-3}.get(self.kind, 1e-4)


WORKLOADS = {
    "resnet18": Workload("infer", "resnet18", IMAGE),
    "resnet50": Workload("infer", "resnet50", IMAGE),
    "resnet50_batch8": Workload("infer", "resnet50", (8, *IMAGE[1:])),
    "mobilenetv2": Workload("infer", "mobilenetv2", IMAGE),
    "squeezenet": Workload("infer", "squeezenet", IMAGE),
    "densenet121": Workload("infer", "densenet121", IMAGE),
    "encoder": Workload("infer", "encoder", (1, 128, 768)),
    "lstm": Workload("infer", "lstm", SEQUENCES, batch_axis=1),
    "pointwise": Workload("infer", "pointwise", (1024, 1000)),
    "mlp": Workload("infer", "mlp", (1, 784)),
    "train_mlp": Workload("train", "mlp", (128, 784)),
    "train_resnet18": Workload("train", "resnet18", (16, 3, 128, 128)),
    "train_lstm": Workload("train", "lstm", SEQUENCES, batch_axis=1),
    "rebind_resnet18": Workload("rebind", "resnet18", (1, 3, 96, 96)),
    "monitor_resnet18": Workload("monitor", "resnet18", IMAGE),
    "start_cold_resnet50": Workload("start", "resnet50", IMAGE, cold=True),
    "start_warm_resnet50": Workload("start", "resnet50", IMAGE),
}
