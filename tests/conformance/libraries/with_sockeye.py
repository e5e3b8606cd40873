"""Trains a Transformer to copy with Sockeye's commands, resumes, and translates.

MXNet makes the first weights. The commands are child processes, which inherit the alias.
"""

import json
import subprocess
import sys

import numpy as np
import seeded

RANDOM = np.random.RandomState(0)
TEXT = seeded.FOLDER / "text"
TEXT.write_text("".join(f"{' '.join(map(str, RANDOM.randint(0, 6, 4)))}\n" for _ in range(32)))
TRAINING = f"""
    --source {TEXT} --target {TEXT} --validation-source {TEXT} --validation-target {TEXT}
    --num-layers 1 --transformer-model-size 16 --num-embed 16 --transformer-attention-heads 2
    --transformer-feed-forward-num-hidden 32 --transformer-dropout-attention 0
    --transformer-dropout-act 0 --transformer-dropout-prepost 0 --batch-type sentence
    --batch-size 32 --checkpoint-interval 10 --initial-learning-rate 0.01 --max-seq-len 6
    --decode-and-evaluate 0
"""


def sockeye(command, arguments):
    line = [sys.executable, "-m", f"sockeye.{command}", "--use-cpu", *arguments.split()]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def translations(model):
    text = sockeye("translate", f"-m {model} -i {TEXT} --output-type json --batch-size 8")
    lines = list(map(json.loads, text.splitlines()))
    return [line["translation"] for line in lines], [line["score"] for line in lines]


model = seeded.FOLDER / "model"
if seeded.FOLDER == seeded.MXNETS_FOLDER:
    sockeye("train", f"{TRAINING} -o {seeded.FOLDER / 'first'} --max-updates 1")
for updates in 20, 40:
    start = seeded.MXNETS_FOLDER / "first" / "params.best"
    sockeye("train", f"{TRAINING} -o {model} --params {start} --max-updates {updates}")
checkpoints = [
    dict(field.split("=") for field in line.split("\t")[1:])
    for line in (model / "metrics").read_text().splitlines()
]
words, scores = translations(model)
mxnets_words, mxnets_scores = translations(seeded.MXNETS_FOLDER / "model")
seeded.save(
    "transformer", losses=[float(each["perplexity-val"]) for each in checkpoints], words=words,
    scores=scores, mxnets_words=mxnets_words, mxnets_scores=mxnets_scores,
)  # fmt: skip
