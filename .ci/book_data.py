"""Small made-up files, in the layouts of the data sets that Dive into Deep Learning reads."""

from __future__ import annotations

import gzip
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

ASKED_FOR = (
    "the chip baby beautiful man woman son beijing china tokyo bad worst big do did go join a "
    "crane is flying driver came he just left good this movie so great it has time traveller"
)
"""The words that notebooks look up by name."""
WORDS = ASKED_FOR.split()
rng = np.random.RandomState(0)


def sentence(length: int) -> str:
    return " ".join(rng.choice(WORDS, length))


def row(cells: Iterable[object], separator: str = ",") -> str:
    return separator.join(map(str, cells))


def text(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


def picture(path: Path, height: int, width: int, values: Iterable[int] = range(256)) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.choice(list(values), (height, width, 3)).astype("uint8")).save(path)


def write_language(root: Path) -> None:
    text(root / "timemachine.txt", (sentence(10) for _ in range(350)))
    text(root / "fra-eng/fra.txt", (f"{sentence(3)}.\t{sentence(4)}!" for _ in range(700)))
    rare = [f"word{n}" for n in range(3000)]
    lines = (f"{sentence(4)} {row(rng.choice(rare, 12), ' ')}" for _ in range(1500))
    text(root / "ptb/ptb.train.txt", lines)
    paragraphs = (row((sentence(8) for _ in range(4)), " . ") for _ in range(6))
    text(root / "wikitext-2/wiki.train.tokens", paragraphs)
    for width, words in (50, WORDS + rare + rare[:400]), (100, WORDS):
        vectors = (row([word, *rng.randn(width).round(2)], " ") for word in words)
        text(root / f"glove.6B.{width}d/vec.txt", vectors)
    for part in "train", "test":
        for label, n in np.ndindex(2, 8):
            text(root / f"aclImdb/{part}/{('pos', 'neg')[label]}/{n}.txt", [sentence(30)])
        verdicts = ["gold_label", *["entailment", "contradiction", "neutral"] * 8]
        pairs = (row([each, sentence(7), sentence(5), ""], "\t") for each in verdicts)
        text(root / f"snli_1.0/snli_1.0_{part}.txt", pairs)


def write_tables(root: Path) -> None:
    text(root / "airfoil_self_noise.dat", (row(each, "\t") for each in rng.randn(1500, 6)))
    for part, header in ("train", "Id,Area,Kind,SalePrice"), ("test", "Id,Area,Kind"):
        houses = ([n, rng.rand(), rng.choice(WORDS[:3]), 1 + rng.rand()] for n in range(80))
        lines = (row(each[: header.count(",") + 1]) for each in houses)
        text(root / f"kaggle_house_pred_{part}.csv", [header, *lines])
        clicks = (row([n % 2, *rng.randint(0, 3, 34)], "\t") for n in range(2100))
        text(root / f"ctr/{part}.csv", clicks)
    seen = ((user, item) for user, item in np.ndindex(260, 260) if (user + item) % 10 == 0)
    ratings = ([user + 1, item + 1, rng.randint(1, 6), rng.randint(10**6)] for user, item in seen)
    text(root / "ml-100k/u.data", (row(each, "\t") for each in ratings))


def write_pictures(root: Path) -> None:
    for part, kind, n in np.ndindex(2, 2, 8):
        picture(root / f"hotdog/{('train', 'test')[part]}/kind{kind}/{n}.png", 64, 80)
        picture(root / f"pokemon/kind{kind}/{part}{n}.png", 64, 64)
    for part in "train", "val":
        folder, names = root / f"banana-detection/bananas_{part}", [f"{n}.png" for n in range(10)]
        boxes = (f"{name},0,40,50,120,140" for name in names)
        text(folder / "label.csv", ["img_name,label,xmin,ymin,xmax,ymax", *boxes])
        for name in names:
            picture(folder / "images" / name, 256, 256)
        voc = root / "VOCdevkit/VOC2012"
        text(voc / f"ImageSets/Segmentation/{part}.txt", (str(n % 5) for n in range(32)))
        for n in range(5):
            picture(voc / f"JPEGImages/{n}.jpg", 330, 490)
            picture(voc / f"SegmentationClass/{n}.png", 330, 490, (0, 128))
    for name, labels, suffix in ("cifar10", "trainLabels", "png"), ("dog", "labels", "jpg"):
        folder = root / f"kaggle_{name}_tiny"
        text(folder / f"{labels}.csv", ["id,label", *(f"{n},kind{n % 10}" for n in range(50))])
        for n in range(50):
            picture(folder / f"train/{n}.{suffix}", 32, 32)
            picture(folder / f"test/{n % 5 + 1}.{suffix}", 32, 32)


def write_gluon_sets(root: Path) -> None:
    """What `gluon.data.vision` looks for under `$MXNET_HOME/datasets`."""
    count = 40
    labels = (np.arange(count) % 10).astype("uint8")
    for name in "mnist", "fashion-mnist":
        (root / name).mkdir(parents=True)
        for part in "train", "t10k":
            images = struct.pack(">4i", 2051, count, 28, 28) + rng.bytes(count * 784)
            classes = struct.pack(">2i", 2049, count) + labels.tobytes()
            (root / name / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
            (root / name / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(classes))
    (root / "cifar10").mkdir()
    for part in *(f"data_batch_{n}" for n in range(1, 6)), "test_batch":
        records = (bytes([label]) + rng.bytes(3072) for label in labels[:8])
        (root / f"cifar10/{part}.bin").write_bytes(b"".join(records))


def write_all(root: Path) -> None:
    write_language(root)
    write_tables(root)
    write_pictures(root)
    write_gluon_sets(root / "datasets")
