"""Train a character-level LSTM on phrases of different lengths with a `BucketingModule`.

The text is the Python language reference that comes with the interpreter. Each bucket unrolls the
LSTM to its own length, and all share the weights. Prints the perplexity on held-out phrases.
"""

import argparse
import logging
import random
from pydoc_data.topics import topics

import numpy as np

import glassnet as mx

BUCKETS = [8, 16, 24]
BATCH_SIZE = 32
HIDDEN = 96
PADDING = 0


def phrases() -> list[str]:
    """Runs of three words, each once, that fit into a bucket."""
    words = " ".join(topics.values()).lower().split()
    found = {" ".join(words[start : start + 3]) for start in range(0, len(words), 3)}
    return sorted(each for each in found if len(each) <= max(BUCKETS) and each.isascii())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for seed in (mx.random.seed, np.random.seed, random.seed):
        seed(options.seed)

    sentences, vocabulary = mx.rnn.encode_sentences(phrases(), invalid_label=PADDING, start_label=1)
    random.shuffle(sentences)
    held_out = len(sentences) // 10
    test, train = (
        mx.rnn.BucketSentenceIter(part, BATCH_SIZE, BUCKETS, invalid_label=PADDING)
        for part in (sentences[:held_out], sentences[held_out:])
    )
    cell = mx.rnn.LSTMCell(HIDDEN, prefix="lstm_")

    def network(length: int) -> tuple[mx.sym.Symbol, list[str], list[str]]:
        net = mx.sym.Embedding(
            mx.sym.var("data"), input_dim=len(vocabulary), output_dim=32, name="embedding"
        )
        cell.reset()
        net, _ = cell.unroll(length, net, merge_outputs=True)
        net = mx.sym.FullyConnected(
            net.reshape((-1, HIDDEN)), num_hidden=len(vocabulary), name="characters"
        )
        label = mx.sym.var("softmax_label").reshape((-1,))
        net = mx.sym.SoftmaxOutput(
            net, label, use_ignore=True, ignore_label=PADDING, name="softmax"
        )
        return net, ["data"], ["softmax_label"]

    module = mx.mod.BucketingModule(network, train.default_bucket_key)
    perplexity = mx.metric.Perplexity(ignore_label=PADDING)
    module.fit(
        train,
        eval_metric=perplexity,
        optimizer="adam",
        optimizer_params={"learning_rate": 0.01},
        initializer=mx.init.Xavier(),
        num_epoch=options.epochs,
    )
    ((_, value),) = module.score(test, perplexity)
    print(f"held-out perplexity, among {len(vocabulary) - 1} characters: {value:.2f}")


if __name__ == "__main__":
    main()
