"""Classifies a photograph with a ResNet-18 that was trained in PyTorch, and shows its inside.

    pip install "glassnet[safetensors,viewer]" huggingface_hub scikit-image
    python examples/classify_pretrained.py [FOLDER]

It downloads 45 MB of weights, and writes a checkpoint and resnet18.html into FOLDER.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

import numpy as np
import skimage
from huggingface_hub import hf_hub_download
from resnet import resnet

import glassnet as mx
from glassnet.tools import cli

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ESPRESSO = 967

# Applied in order, these turn PyTorch's names into those of resnet.py.
RENAMINGS = {
    r"^layer(\d)\.(\d)\.": lambda match: f"stage{match[1]}_block{int(match[2]) + 1}_",
    r"^conv1": "stem_conv",
    r"^bn1": "stem_norm",
    r"^fc": "scores",
    r"conv(\d)": r"\1_conv",
    r"bn(\d)": r"\1_norm",
    r"downsample\.0": "shortcut_conv",
    r"downsample\.1": "shortcut_norm",
    r"norm\.weight": "norm_gamma",
    r"norm\.bias": "norm_beta",
    r"running": "moving",
    r"\.": "_",
}


def renamed(name: str) -> str:
    for pattern, replacement in RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


def as_batch(photograph: np.ndarray) -> np.ndarray:
    """Scaled to a height of 224. The network takes any width, so nothing is cropped."""
    pixels = skimage.transform.rescale(photograph, 224 / len(photograph), channel_axis=2)
    return ((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype("float32")


def main(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    symbol, image, page = (folder / f"resnet18{end}" for end in ("-symbol.json", ".npy", ".html"))
    weights = mx.nd.load(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    mx.nd.save(folder / "resnet18.safetensors", {renamed(n): w for n, w in weights.items()})
    mx.sym.softmax(resnet(18), name="probabilities").save(symbol)

    batch = as_batch(skimage.data.coffee())
    (probabilities,) = mx.load(folder / "resnet18")(batch)
    for index in np.argsort(-probabilities)[:3]:
        label = " (espresso)" if index == ESPRESSO else ""
        print(f"class {index}{label}: {probabilities[index]:.1%}")

    np.save(image, batch)
    command = ["dump", str(symbol), "--input", f"data={image}", "--statistics", "-o", str(page)]
    if not (status := cli.main(command)):
        print(f"open {page} to see every layer's statistics")
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else "build/pretrained")))
