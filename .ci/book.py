"""Runs the MXNet notebooks of Dive into Deep Learning, from a clone of d2l-ai/d2l-en.

Only their surroundings change: the data is made up, "pretrained" weights are random, a loop over
epochs stops after the first, the CPU stands for all GPUs, and no figure is shown. A notebook passes
if it reaches its end. Those count that pass on MXNet, which must be installed beside glassnet.
"""

from __future__ import annotations

import argparse
import ast
import functools
import importlib
import multiprocessing
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import book_data
import matplotlib.pyplot as plt
import pandas  # noqa: F401  # once, for all the processes that are forked
from IPython import display

CELL = re.compile(r"^```\{\.python \.input.*?\n(?:(?:%%|#@)tab (.*?)\n)?(.*?)^```", re.M | re.S)
MAGIC = re.compile(r"^[%!].*", re.M)
SECONDS = 300


def program(page: str) -> str:
    """The cells of a page that MXNet's readers see."""
    cells = (code for tabs, code in CELL.findall(page) if not tabs or re.search("all|mxnet", tabs))
    return MAGIC.sub("", "\n".join(cells))


class OneEpoch(ast.NodeTransformer):
    def visit_For(self, loop: ast.For) -> ast.AST:
        if ast.unparse(loop.target).endswith("epoch"):
            loop.body.append(ast.copy_location(ast.Break(), loop))
        return self.generic_visit(loop)


def execute(source: str, name: str, module: types.ModuleType) -> None:
    source = source.replace("num_batches // 5", "1")  # how often to plot, which would be 0
    sys.modules[module.__name__] = module
    exec(compile(OneEpoch().visit(ast.parse(source)), name, "exec"), vars(module))


def ignore(*args: object, **kwargs: object) -> None:
    return


def offline(*args: object, **kwargs: object) -> None:
    raise OSError("a notebook may not download anything")


def surround(book: Path, engine: str) -> None:
    """Make `mxnet` and `d2l.mxnet` importable."""
    data = book / "data"
    os.environ["MXNET_HOME"] = str(data)
    socket.getaddrinfo = offline
    display.display = display.clear_output = ignore
    if engine == "glassnet":
        importlib.import_module(engine).alias_mxnet()
    mx = importlib.import_module("mxnet")
    if engine == "mxnet":
        mx.gluon.utils.check_sha1 = mx.gluon.data.vision.datasets.check_sha1 = lambda *_: True

    def with_random_weights(make: Callable[[], Any], pretrained: bool = False, **more: Any) -> Any:
        net = make(**more)
        if pretrained:
            net.initialize(mx.init.Xavier())
            net(mx.np.zeros((1, 3, 224, 224)))
        return net

    zoo = mx.gluon.model_zoo.vision
    for name in "resnet18_v2", "resnet34_v2", "vgg19":
        setattr(zoo, name, functools.partial(with_random_weights, getattr(zoo, name)))

    package = sys.modules["d2l"] = types.ModuleType("d2l")
    d2l = package.mxnet = types.ModuleType("d2l.mxnet")
    execute((book / "d2l/mxnet.py").read_text(), "d2l/mxnet.py", d2l)

    def download(url: str, *_: object, **__: object) -> str:
        return str(data / Path(d2l.DATA_HUB.get(url, [url])[0]).name)

    def unpacked(name: str, folder: str | None = None) -> str:
        return str(data / folder) if folder else os.path.splitext(download(name))[0]

    d2l.download, d2l.download_extract = download, unpacked
    d2l.extract = d2l.use_svg_display = ignore
    d2l.try_all_gpus, d2l.get_dataloader_workers = lambda: [mx.cpu()], lambda: 1


def run(page: Path, engine: str, log: Path) -> None:
    """Is the whole life of a process."""
    with log.open("w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    signal.alarm(SECONDS)
    os.chdir(page.parent)
    try:
        surround(page.parents[1], engine)
        notebook = types.ModuleType("__main__")
        notebook.tab = types.SimpleNamespace(
            selected=lambda *names: "mxnet" in str(names), interact_select=ignore
        )
        execute(program(page.read_text()), page.name, notebook)
        sys.modules["mxnet"].nd.waitall()
    except Exception:
        traceback.print_exc()
        sys.exit(1)


def passes(page: Path, engine: str, logs: Path) -> bool:
    log = logs / f"{page.parent.name}.{page.stem}.{engine}.txt"
    process = multiprocessing.get_context("fork").Process(target=run, args=(page, engine, log))
    process.start()
    process.join()
    verdict = f"FAILED with status {process.exitcode}" if process.exitcode else "ok"
    print(f"{page.parent.name}/{page.stem} on {engine}: {verdict}", flush=True)
    return not process.exitcode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", help="the book's git directory")
    parser.add_argument("names", nargs="*", help="pages to run, such as lenet; by default all")
    parser.add_argument("--at-least", type=float, default=0.95, help="fail below this share")
    parser.add_argument("--logs", type=Path, default=Path("build/book"), help="for their output")
    options = parser.parse_intermixed_args()
    options.logs.mkdir(parents=True, exist_ok=True)
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder:
        book, wanted = Path(folder), ["chapter_*.md", "d2l/mxnet.py", "img/*.jpg", "img/*.png"]
        git = ["git", "-C", options.clone, "archive", "HEAD", *wanted]
        subprocess.run(["tar", "-x", "-C", folder], input=subprocess.check_output(git), check=True)
        book_data.write_all(book / "data")
        pages = [
            page
            for page in sorted(book.glob("chapter_*/*.md"))
            if page.stem in (options.names or [page.stem]) and "mxnet" in program(page.read_text())
        ]
        counted = (page for page in pages if passes(page, "mxnet", options.logs.resolve()))
        results = [passes(page, "glassnet", options.logs.resolve()) for page in counted]
    print(f"{sum(results)} of the {len(results)} that run on MXNet, out of {len(pages)} notebooks")
    return int(not results or sum(results) < options.at_least * len(results))


if __name__ == "__main__":
    sys.exit(main())
