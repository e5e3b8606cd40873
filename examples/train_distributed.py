"""Train the network of `train_digits.py` on several processes, and resume after any failure.

    mpirun -n 4 python train_distributed.py PREFIX

Needs `pip install 'glassnet[dist]' mpich scikit-learn`. Every epoch ends with a checkpoint at
PREFIX, and the same command goes on from the latest one.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from train_digits import network

import glassnet as mx

BATCH_SIZE = 48
"""Of all ranks together."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", help="of the checkpoints, in a folder that every rank sees")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()

    kv = mx.kv.create("dist_sync")
    logging.basicConfig(level=logging.WARNING if kv.rank else logging.INFO, format="%(message)s")
    mx.random.seed(kv.rank)  # each rank drops other units

    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).reshape(-1, 1, 8, 8).astype("float32")
    is_held_out = np.arange(len(images)) % 5 == 0
    test = mx.io.NDArrayIter(images[is_held_out], labels[is_held_out], 40)
    # Every rank needs the same number of batches, so the remainder is left out.
    rows = np.flatnonzero(~is_held_out)
    rows = rows[kv.rank :: kv.num_workers][: len(rows) // kv.num_workers]
    train = mx.io.NDArrayIter(images[rows], labels[rows], max(1, BATCH_SIZE // kv.num_workers))

    # A checkpoint's parameters are written after its states, so they show that it is complete.
    done = 0
    while Path(f"{options.prefix}-{done + 1:04}.params").exists():
        done += 1
    if done:
        logging.info("Resuming after epoch %d", done)
        module = mx.mod.Module.load(options.prefix, done, load_optimizer_states=True)
    else:
        module = mx.mod.Module(network())
        module.symbol.save(f"{options.prefix}-symbol.json")
    module.fit(
        train,
        kvstore=kv,
        optimizer_params={"learning_rate": 0.05, "momentum": 0.9},
        initializer=mx.init.Xavier(),
        begin_epoch=done,
        num_epoch=options.epochs,
        epoch_end_callback=mx.callback.module_checkpoint(
            module, options.prefix, save_optimizer_states=True
        ),
    )
    if kv.rank == 0:
        print(f"held-out accuracy: {module.score(test, 'acc')[0][1]:.4f}")


if __name__ == "__main__":
    main()
