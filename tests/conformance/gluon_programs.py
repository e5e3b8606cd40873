"""Programs of the kinds that MXNet's users wrote. Each yields arrays, which are saved.

Usage: [glassnet script | python] gluon_programs.py FOLDER [PROGRAM ...]
"""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn, rnn

RANDOM = np.random.RandomState()


def normal(*shape):
    return nd.array(RANDOM.standard_normal(shape))


def integers(limit, *shape):
    return nd.array(RANDOM.randint(limit, size=shape))


def started(net, *inputs, ctx=None):
    """With the same weights under either library, whose own random numbers differ."""
    net.initialize(ctx=ctx)
    net(*inputs)
    for path, each in net._collect_params_with_prefix().items():
        if path.endswith("weight"):
            each.set_data(normal(*each.shape) / np.prod(each.shape[1:]) ** 0.5)
    return net


def stack(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def weights(net):
    return [each.list_data()[-1] for each in net._collect_params_with_prefix().values()]


def gan(hybridize):
    # With eight filters in the first layer, MXNet fails in backward on AVX2.
    maker = stack(
        nn.Conv2DTranspose(6, 4, use_bias=False), nn.BatchNorm(), nn.Activation("relu"),
        nn.Conv2DTranspose(1, 4, 2, 1, activation="tanh"),
    )  # fmt: skip
    judge = stack(
        nn.Conv2D(4, 4, 2, 1, use_bias=False), nn.BatchNorm(), nn.LeakyReLU(0.2), nn.Conv2D(1, 4)
    )
    started(judge, started(maker, normal(4, 3, 1, 1))(normal(4, 3, 1, 1)))
    trainers = []
    for net in judge, maker:
        net.hybridize(hybridize)
        trainers.append(gluon.Trainer(net.collect_params(), "adam", {"beta1": 0.5}))
    criterion = gluon.loss.SigmoidBinaryCrossEntropyLoss()
    accuracy = mx.metric.CustomMetric(lambda label, pred: ((pred.ravel() > 0) == label).mean())
    for _ in range(3):
        real, noise = normal(4, 1, 8, 8), normal(4, 3, 1, 1)
        with autograd.record():
            fake = maker(noise)
            verdict = judge(fake.detach()).reshape((-1, 1))
            loss = criterion(judge(real).reshape((-1, 1)), nd.ones(4))
            loss = loss + criterion(verdict, nd.zeros(4))
            loss.backward()
        trainers[0].step(4)
        accuracy.update([nd.zeros(4)], [verdict])
        with autograd.record():
            fooling = criterion(judge(maker(noise)).reshape((-1, 1)), nd.ones(4))
            fooling.backward()
        trainers[1].step(4)
        yield from (loss, fooling, accuracy.get()[1])
    yield from weights(maker) + weights(judge)


def fine_tuning(hybridize):
    vision, images = gluon.model_zoo.vision, normal(6, 3, 8, 8)
    source, net = (vision.ResNetV2(vision.BasicBlockV2, [1], [4, 8], n, True) for n in (9, 3))
    net.features = started(source, images).features
    net.output.initialize(mx.init.Constant(0.1))
    net.output.collect_params().setattr("lr_mult", 10)
    net.features[:2].collect_params().setattr("grad_req", "null")
    net.collect_params(".*beta|.*gamma|.*bias").setattr("wd_mult", 0)
    net.collect_params().reset_ctx(mx.cpu(1))
    net.hybridize(hybridize, static_alloc=True)
    schedule = mx.lr_scheduler.CosineScheduler(6, 0.02, warmup_steps=2)
    options = {"lr_scheduler": schedule, "learning_rate": 0.02, "momentum": 0.9, "wd": 0.01}
    trainer = gluon.Trainer(net.collect_params(), "nag", options)
    samples = gluon.data.ArrayDataset(images, integers(3, 6)).transform_first(lambda x: x / 2)
    criterion, scores = gluon.loss.SoftmaxCELoss(), mx.metric.create(["acc", "ce"])
    for x, y in [*gluon.data.DataLoader(samples, 4)] * 2:
        x, y = x.as_in_context(mx.cpu(1)), y.as_in_context(mx.cpu(1))
        with autograd.record():
            loss = criterion(net(x), y).mean()
        loss.backward()
        trainer.step(1)
        scores.update([y], [net(x).softmax()])
        yield from (loss, trainer.learning_rate, scores.get()[1])
    yield from weights(net)


def translation(hybridize):
    class Translator(nn.Block):
        def __init__(self):
            super().__init__()
            with self.name_scope():
                self.embed = nn.Embedding(7, 6)
                self.encoder = rnn.GRU(3, bidirectional=True, layout="NTC")
                self.cell, self.query = rnn.LSTMCell(6), nn.Dense(6, use_bias=False)
                self.words = nn.Dense(7, in_units=6, flatten=False, params=self.embed.params)

        def forward(self, source, lengths, target):
            memory, outputs = self.encoder(self.embed(source)), []
            last = nd.SequenceLast(memory, lengths, True, axis=1)
            states = [last, nd.zeros_like(last)]
            for word in self.embed(target).swapaxes(0, 1):
                fit = nd.batch_dot(memory, self.query(states[0]).expand_dims(2))[:, :, 0]
                attention = nd.SequenceMask(fit, lengths, True, -1e6, axis=1).softmax()
                context = (attention.expand_dims(-1) * memory).sum(axis=1)
                output, states = self.cell(nd.concat(word, context), states)
                outputs.append(output)
            return self.words(nd.stack(*outputs, axis=1))

    source, lengths, target = integers(7, 3, 4), nd.array([4, 2, 3]), integers(7, 3, 4)
    net = started(Translator(), source, lengths, target[:, :-1])
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "rmsprop", {"learning_rate": 0.01})
    mask = nd.SequenceMask(nd.ones((3, 3, 1)), lengths - 1, True, axis=1)
    for _ in range(3):
        with autograd.record():
            scores = net(source, lengths, target[:, :-1])
            loss = gluon.loss.SoftmaxCELoss()(scores, target[:, 1:], mask)
        loss.backward()
        yield gluon.utils.clip_global_norm([p.grad() for p in net.collect_params().values()], 0.5)
        trainer.step(3)
        yield from (loss, scores.topk(k=2))
    yield from weights(net)


def language_model(hybridize):
    class Model(nn.Block):
        def __init__(self):
            super().__init__()
            self.embed, self.lstm, self.words = nn.Embedding(9, 4), rnn.LSTM(5, 2), nn.Dense(9)

        def forward(self, words, states):
            outputs, states = self.lstm(self.embed(words), states)
            return self.words(outputs.reshape((-1, 5))), states

    net, text = Model(), integers(9, 11, 2)
    states = net.lstm.begin_state(func=nd.zeros, batch_size=2, ctx=mx.cpu())
    started(net, text[:4], states).hybridize(hybridize)
    net.collect_params().setattr("grad_req", "add")
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1, "clip_gradient": 0.1})
    perplexity = mx.metric.Perplexity(None)
    for start in range(0, 10, 4):
        labels = text[start + 1 : start + 5]
        with autograd.record():
            scores, states = net(text[start : start + len(labels)], [s.detach() for s in states])
            loss = gluon.loss.SoftmaxCELoss()(scores, labels.reshape((-1,)))
        loss.backward()
        perplexity.update(labels.reshape((-1,)), scores.softmax())
        if start:
            trainer.step(len(loss))
            trainer.set_learning_rate(trainer.learning_rate / 2)
            net.collect_params().zero_grad()
        yield from (loss, perplexity.get()[1])
    yield from weights(net)


def custom_blocks(hybridize):
    class Attention(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.project, self.norm = nn.Dense(12, flatten=False, use_bias=False), nn.LayerNorm()
            self.gain = self.params.get("gain", shape=(1, 1, 4), init=mx.init.Constant(0.5))

        def hybrid_forward(self, F, x, gain):
            heads = self.project(x).reshape((0, 0, 2, -1)).transpose((0, 2, 1, 3))
            q, k, v = heads.reshape((-3, 0, 0)).split(axis=2, num_outputs=3)
            fit = F.batch_dot(F.contrib.div_sqrt_dim(q), k, transpose_b=True)
            mixed = F.batch_dot(fit.softmax(), v).reshape((-4, -1, 2, 0, 0)).swapaxes(1, 2)
            return self.norm(x + F.broadcast_mul(gain, F.reshape_like(mixed, x)))

    class Focal(gluon.loss.Loss):
        def hybrid_forward(self, F, pred, label):
            chance = F.where(F.one_hot(label, 3), F.sigmoid(pred), 1 - F.sigmoid(pred))
            loss = -((1 - chance) ** 2) * F.log(F.minimum(chance + 1e-9, 1))
            return F.mean(loss, axis=self._batch_axis, exclude=True)

    class Reversal(autograd.Function):
        def forward(self, x):
            return x * 1

        def backward(self, gradient):
            return -0.3 * gradient

    x, y = normal(4, 5, 4), integers(3, 4)
    pool = nn.HybridLambda(lambda F, x: F.max(x, axis=1))
    net = started(stack(stack(Attention(), nn.GELU(), pool), nn.Dense(3)), x)
    focal = Focal(None, 0)
    for block in net, focal:
        block.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "adadelta")
    x.attach_grad()
    for _ in range(3):
        with autograd.record():
            features = net[0](x)
            loss = focal(net[1](Reversal()(features)), y)
            loss = loss + gluon.loss.TripletLoss()(features, features[::-1], features * 0.5)
        loss.backward(nd.arange(4))
        trainer.step(4)
        yield from (loss, x.grad)
        x[:] += 0.1 * x.grad.sign()
    yield from weights(net)


def several_contexts(hybridize):
    contexts = [mx.cpu(0), mx.cpu(1)]
    layers = nn.Conv1D(3, 3, use_bias=False), nn.BatchNorm(), nn.MaxPool1D(), nn.Dense(1)
    net = started(stack(*layers), normal(2, 2, 8), ctx=contexts)
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "adam", update_on_kvstore=False)
    for _ in range(3):
        xs, ys = (
            gluon.utils.split_and_load(each, contexts, even_split=False)
            for each in (normal(7, 2, 8), normal(7))
        )
        with autograd.record():
            losses = [gluon.loss.HuberLoss()(net(x), y) for x, y in zip(xs, ys)]
        autograd.backward(losses)
        trainer.allreduce_grads()
        yield net[3].weight.grad(contexts[1])
        trainer.update(7)
        yield from losses
    yield from weights(net)


def loops(hybridize):
    class Recurrence(nn.HybridBlock):
        """Gradients are blocked at each kind of input and output of a loop's body."""

        def __init__(self):
            super().__init__()
            self.step = nn.Dense(3, "tanh", in_units=3)

        def hybrid_forward(self, F, xs, first, second):
            def body(x, states):
                hidden = self.step(x * F.BlockGrad(states[0]) + states[1] + F.BlockGrad(first))
                outputs = [hidden * states[0], F.BlockGrad(hidden) * x]
                return outputs, [hidden * first, F.BlockGrad(hidden * 2) + x]

            outputs, states = F.contrib.foreach(body, xs, [first, second])
            return F.add_n(*outputs).sum(axis=0) * states[0] + states[1]

    inputs = normal(4, 2, 3), normal(2, 3), normal(2, 3)
    net = started(Recurrence(), *inputs)
    net.hybridize(hybridize)
    for each in inputs:
        each.attach_grad()
    with autograd.record():
        result = net(*inputs)
    result.backward()
    yield from (result, net.step.weight.grad(), *(each.grad for each in inputs))


PROGRAMS = gan, fine_tuning, translation, language_model, custom_blocks, several_contexts, loops


def main(folder, *names):
    for program in [globals()[name] for name in names] or PROGRAMS:
        for mode in "eager", "hybridized":
            RANDOM.seed(0)
            results = program(mode == "hybridized")
            arrays = [each.asnumpy() if hasattr(each, "asnumpy") else each for each in results]
            np.savez(Path(folder, f"{program.__name__}-{mode}.npz"), *arrays)
    print(mx.__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
