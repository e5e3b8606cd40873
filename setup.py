"""Packaging. Each top-level source folder is mapped to its place under `glassnet`."""

from setuptools import find_packages, setup

FOLDERS = {
    "glassnet": "frontend",
    "glassnet.graph": "graph",
    "glassnet.codegen": "codegen",
    "glassnet.runtime": "runtime",
    "glassnet.tools": "tools",
}

setup(
    name="glassnet",
    version="0.1.0",
    description="A graph compiler that runs Apache MXNet 1.x models and shows every tensor",
    license="Apache-2.0",
    python_requires=">=3.10",
    package_dir=FOLDERS,
    packages=[
        *FOLDERS,
        *(f"{name}.{sub}" for name, folder in FOLDERS.items() for sub in find_packages(folder)),
    ],
    package_data={"glassnet": ["py.typed"]},
    install_requires=["numpy>=1.24", "llvmlite>=0.45", "networkx>=3.0", "tqdm>=4.66"],
    extras_require={
        "sparse": ["scipy>=1.10"],
        "dev": [
            "pytest>=8",
            "hypothesis>=6.100",
            "ruff",
            "mypy",
            "types-tqdm",
            "scikit-learn",
            "scipy>=1.10",
            "build",
        ],
    },
    entry_points={"console_scripts": ["glassnet = glassnet.tools.cli:main"]},
)
