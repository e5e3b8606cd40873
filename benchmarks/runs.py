"""What the sections of one run share: a scratch folder, the models in it, and the rounds."""

from __future__ import annotations

import tempfile
from pathlib import Path

from layers import Model
from preparation import export, prepare
from processes import Process
from workloads import WORKLOADS

from glassnet.runtime.native import host
from glassnet.runtime.threads import thread_count


class Run:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds = folder, rounds
        self.target, self.threads = host.target(), thread_count()
        self.problems: list[str] = []
        self._models: dict[str, Model] = {}

    def model(self, workload: str, as_onnx: bool = False) -> Model:
        if workload not in self._models:
            self._models[workload] = prepare(WORKLOADS[workload], self.folder)
        model = self._models[workload]
        if as_onnx and not model.onnx.exists():
            export(model)
        return model

    def process(self, engine: str, cold: bool = False, **variables: str) -> Process:
        """The run has its own kernel cache, so that earlier runs make no difference."""
        cache = tempfile.mkdtemp(dir=self.folder) if cold else str(self.folder / "kernels")
        usual = {"OMP_NUM_THREADS": str(self.threads), "GLASSNET_CACHE_DIR": cache}
        return Process(engine, **{**usual, **variables})
