"""Packaging. A build reads the four linked folders where they are, and so needs no links."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

LINKED = {f"glassnet.{folder}": folder for folder in ("graph", "codegen", "runtime", "tools")}


class BuildWithStubs(build_py):
    """Adds the operators' type stubs, which are generated so that they cannot go out of date."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            built = os.path.abspath(self.build_lib)
            command = sys.executable, "-B", "-m", "glassnet.tools._stubs", f"{built}/glassnet"
            subprocess.run(command, check=True, cwd=built)


setup(
    name="glassnet",
    version="0.1.0",
    description="A graph compiler that runs Apache MXNet 1.x models and shows every tensor",
    long_description=Path("README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    package_dir={"glassnet": "glassnet", **LINKED},
    packages=[
        *find_packages(include=["glassnet*"], exclude=[f"{name}*" for name in LINKED]),
        *(f"glassnet.{name}" for name in find_packages(include=[f"{f}*" for f in LINKED.values()])),
    ],
    package_data={
        "glassnet": ["py.typed", "_alias/path/mxnet.py"],
        "glassnet._inspection.dumps": ["page/*"],
        "glassnet.codegen.cuda": ["prelude.cuh"],
        "glassnet.codegen.cuda.products": ["tilings.json"],
    },
    install_requires=[
        "numpy>=1.23",
        "numpy>=2; sys_platform == 'win32'",  # earlier ones make integers of 32 bits there
        "llvmlite>=0.45,<0.51",  # see runtime/native/internals.py
        "charset-normalizer>=3.3",
        "filelock>=3.12",
        "ml-dtypes>=0.4",
        "networkx>=3.0",
        "platformdirs>=4.0",
        "tqdm>=4.66",
    ],
    extras_require={
        "image": ["pillow>=10.1"],
        "safetensors": ["safetensors>=0.4.5"],
        "sparse": ["scipy>=1.10"],
        "bench": ["matplotlib>=3.7", "onnx>=1.16"],
        "onnx": ["onnx>=1.16"],
        "cuda12": ["cupy-cuda12x>=13.3", "cuda-bindings>=12.9,<13", "nvidia-cuda-nvrtc-cu12>=12.1"],
        "cuda13": ["cupy-cuda13x>=13.6", "cuda-bindings>=13,<14", "nvidia-cuda-nvrtc>=13,<14"],
        "dist": ["mpi4py>=4.0"],
        "plot": ["graphviz>=0.20"],
        # The viewer inlines dagre.js, which is internal to netron and may change in any release.
        "viewer": ["netron>=9.0,<9.4"],
        "dev": [
            "graphviz>=0.20",
            "netron>=9.0,<9.4",
            "onnx>=1.16",
            "onnxruntime>=1.18",
            "pytest>=8",
            "pytest-xdist",
            "hypothesis>=6.100",
            "ruff",
            "mypy",
            "types-tqdm",
            "safetensors>=0.4.5",
            "scikit-learn",
            "scipy>=1.10",
            "pillow>=10.1",
            "build",
            "mpi4py>=4.0",
            "mpich>=4.2; sys_platform != 'win32'",
            "cuda-bindings>=13,<14; sys_platform == 'linux'",
            "nvidia-cuda-nvrtc>=13,<14; sys_platform == 'linux'",
            "nvidia-cuda-nvdisasm>=13,<14; sys_platform == 'linux'",
        ],
    },
    cmdclass={"build_py": BuildWithStubs},
    entry_points={"console_scripts": ["glassnet = glassnet.tools.cli:main"]},
)
