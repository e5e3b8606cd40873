"""Trains, saves and reloads a graph convolutional network of DGL's."""

import os

os.environ["DGLBACKEND"] = "mxnet"

import dgl
import mxnet as mx
import numpy as np
import seeded
from dgl.nn.mxnet import GraphConv

RANDOM = np.random.RandomState(0)
graph = dgl.add_self_loop(dgl.graph(tuple(RANDOM.randint(0, 20, (2, 60))), num_nodes=20))
features, labels = mx.nd.array(RANDOM.standard_normal((20, 6))), mx.nd.arange(20) % 3


class GCN(mx.gluon.Block):
    def __init__(self):
        super().__init__()
        self.first, self.second = GraphConv(6, 8, activation=mx.nd.relu), GraphConv(8, 3)

    def forward(self, graph, features):
        return self.second(graph, self.first(graph, features))


net, cross_entropy = GCN(), mx.gluon.loss.SoftmaxCrossEntropyLoss()
net.initialize()
net(graph, features)
seeded.reseed(net)
losses = seeded.train(net, lambda net: cross_entropy(net(graph, features), labels), rate=0.5)
seeded.save("gcn", losses=losses, outputs=seeded.reloaded("gcn", net, GCN())(graph, features))
