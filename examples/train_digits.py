"""Train a convolutional network on scikit-learn's 8 x 8 handwritten digits with `Module.fit`.

Needs `pip install scikit-learn`, which ships the data. Prints the accuracy on a held-out fifth.
"""

import argparse
import logging

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import glassnet as mx

BATCH_SIZE = 40


def network() -> mx.sym.Symbol:
    net = mx.sym.var("data")
    for index, filters in enumerate((16, 32)):
        net = mx.sym.Convolution(
            net, kernel=(3, 3), pad=(1, 1), num_filter=filters, no_bias=True, name=f"conv{index}"
        )
        net = mx.sym.BatchNorm(net, fix_gamma=False, name=f"norm{index}")
        net = mx.sym.Activation(net, act_type="relu")
    net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="max")
    net = mx.sym.Dropout(net, p=0.25)
    net = mx.sym.FullyConnected(net, num_hidden=10, name="classes")
    return mx.sym.SoftmaxOutput(net, name="softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", metavar="PREFIX", help="save the model after each epoch")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    mx.random.seed(options.seed)
    np.random.seed(options.seed)  # NDArrayIter shuffles with NumPy's generator

    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).reshape(-1, 1, 8, 8).astype("float32")
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, labels, test_size=0.2, stratify=labels, random_state=options.seed
    )
    train = mx.io.NDArrayIter(train_images, train_labels, BATCH_SIZE, shuffle=True)
    test = mx.io.NDArrayIter(test_images, test_labels, BATCH_SIZE)

    module = mx.mod.Module(network())
    steps = options.epochs * len(train_images) // BATCH_SIZE
    module.fit(
        train,
        optimizer="adam",
        optimizer_params={
            "learning_rate": 0.01,
            "lr_scheduler": mx.lr_scheduler.CosineScheduler(steps, base_lr=0.01),
        },
        initializer=mx.init.Xavier(),
        num_epoch=options.epochs,
        epoch_end_callback=options.checkpoint and mx.callback.do_checkpoint(options.checkpoint),
    )
    guesses = module.predict(test).asnumpy().argmax(axis=1)
    print(f"held-out accuracy: {np.mean(guesses == test_labels):.4f}")


if __name__ == "__main__":
    main()
