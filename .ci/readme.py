"""Runs a README's programs and glassnet commands here, on a small model: `readme.py README.md`."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from pathlib import Path

from resnet import resnet

import glassnet as mx


def main(path: str) -> None:
    module = mx.mod.Module(resnet(18, classes=10, width=8), label_names=None)
    module.bind([("data", (1, 3, 32, 32))], for_training=False)
    module.init_params(mx.init.Xavier())
    module.save_checkpoint("model", 0)

    text = Path(path).read_text("utf-8")
    programs = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    commands = re.findall(r"^\$ (glassnet .*)", text, re.MULTILINE)
    assert programs and commands
    subprocess.run([sys.executable, "-c", "\n".join(programs)], check=True)
    for command in commands:
        subprocess.run(shlex.split(command, comments=True), check=True, stdout=subprocess.DEVNULL)
    print(f"{len(programs)} program(s) and {len(commands)} command(s) of {path} ran")


if __name__ == "__main__":
    main(*sys.argv[1:])
