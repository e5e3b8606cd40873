"""`mx.mod`: a symbol with its parameters, run on batches."""

from glassnet.module import executor_group as executor_group
from glassnet.module.base_module import BaseModule
from glassnet.module.bucketing_module import BucketingModule
from glassnet.module.module import Module
from glassnet.module.python_module import PythonLossModule, PythonModule
from glassnet.module.sequential_module import SequentialModule

__all__ = [
    "BaseModule", "BucketingModule", "Module", "PythonLossModule", "PythonModule",
    "SequentialModule",
]  # fmt: skip
