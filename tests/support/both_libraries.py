"""Runs a program that imports `mxnet` under the alias, and under MXNET_PYTHON."""

import os
import shutil
import subprocess
import sys

import numpy as np


def results_of(script, tmp_path_factory):
    """A fixture's body. Gives a function from a saved file's name to our arrays and MXNet's.

    The script takes a folder for its `.npz` files, and ends by printing its library's name. MXNet
    runs first, and MXNETS_FOLDER names its folder.
    """
    commands = {
        "mxnet": [os.environ["MXNET_PYTHON"]],
        "glassnet": [sys.executable, "-m", "glassnet.tools.cli", "script"],
    }
    folders = [tmp_path_factory.mktemp(library) for library in commands]
    # Which programs MXNet's oneDNN can run depends on the instruction set, so all machines use one.
    environment = {**os.environ, "DNNL_MAX_CPU_ISA": "AVX2", "MXNETS_FOLDER": str(folders[0])}
    for (library, command), folder in zip(commands.items(), folders):
        done = subprocess.run(
            [*command, script, folder], capture_output=True, text=True, timeout=900, env=environment
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.split()[-1] == library
    yield lambda name: [dict(np.load(folder / f"{name}.npz")) for folder in folders[::-1]]
    for folder in folders:
        shutil.rmtree(folder)
