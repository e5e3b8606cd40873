"""Trains, saves and reloads GluonNLP's BERT and AWD-LSTM, on batches from its own loader."""

import gluonnlp as nlp
import mxnet as mx
import numpy as np
import seeded

WORDS = 30
RANDOM = np.random.RandomState(0)
SENTENCES = [(RANDOM.randint(4, WORDS, length), length) for length in (7, 5, 3, 6)]
cross_entropy = mx.gluon.loss.SoftmaxCrossEntropyLoss()

batchify = nlp.data.batchify.Tuple(nlp.data.batchify.Pad(pad_val=1), nlp.data.batchify.Stack())
loader = nlp.data.ShardedDataLoader(SENTENCES, 4, batchify_fn=batchify, num_workers=1)
((tokens, lengths),) = (
    [part.as_in_context(mx.cpu()).astype("float32") for part in batch] for batch in loader
)


def bert():
    sizes = {"units": 16, "hidden_size": 32, "num_heads": 2, "num_layers": 2, "max_length": 8}
    encoder = nlp.model.BERTEncoder(dropout=0, **sizes)
    model = nlp.model.BERTModel(
        encoder, WORDS, token_type_vocab_size=2, units=16, embed_size=16, use_decoder=False,
        use_classifier=False,
    )  # fmt: skip
    return nlp.model.BERTClassifier(model, num_classes=3, dropout=0)


def awd_lstm():
    """So small a rate goes through the weights' dropout, and drops nothing."""
    rates = {"dropout": 0, "weight_drop": 1e-9, "drop_h": 0, "drop_i": 0, "drop_e": 0}
    return nlp.model.train.AWDRNN(
        "lstm", WORDS, embed_size=8, hidden_size=12, num_layers=2, tie_weights=True, **rates
    )


def classify(net):
    return net(tokens, mx.nd.zeros_like(tokens), lengths)


def next_words(net):
    return net(tokens.T[:-1], net.begin_state(batch_size=4, func=mx.nd.zeros))[0]


for name, build, run, labels in [
    ("bert", bert, classify, mx.nd.array([0, 1, 2, 1])),
    ("awd_lstm", awd_lstm, next_words, tokens.T[1:]),
]:
    for mode in "eager", "hybridized":
        net = build()
        net.initialize(mx.init.Xavier())
        net.hybridize(mode == "hybridized")
        run(net)
        seeded.reseed(net)
        losses = seeded.train(net, lambda net: cross_entropy(run(net), labels))  # noqa: B023
        outputs = run(seeded.reloaded(name, net, build()))
        seeded.save(f"{name}-{mode}", losses=losses, outputs=outputs)
