"""A Trainer's dealings with the other ranks of its job."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial

from glassnet import autograd
from glassnet.kvstore import _collectives
from glassnet.kvstore._replicas import Parameters, Replicas
from glassnet.ndarray import NDArray
from glassnet.optimizer import Updater

from .parameter import Parameter


class Ranks:
    """Gives every rank rank 0's parameters before their first use, and then keeps them equal."""

    def __init__(self, params: Sequence[Parameter]) -> None:
        self._replicas = Replicas()
        self._params = {each.name: each for each in params}
        if len(self._params) < len(params):  # blocks with the same prefix
            self._params = {f"{each.name} (number {i})": each for i, each in enumerate(params)}
        self._settle_deferred()
        self._replicas.align(self._arrays())

    def sum_gradients(self) -> None:
        """A gradient that any rank has computed is then summed, and fresh, on every context."""
        trained = {name: each for name, each in self._params.items() if each._data and each._grad}
        summed = self._replicas.sum(
            {name: each.list_grad()[0] for name, each in trained.items()},
            computed={n for n, p in trained.items() if any(a._fresh_grad for a in p.list_data())},
            added={name for name, each in trained.items() if each.grad_req == "add"},
        )
        with autograd.pause():
            for name in summed:
                total, *others = trained[name].list_grad()
                for gradient in others:
                    total.copyto(gradient)
                for array in trained[name].list_data():
                    array._fresh_grad = True

    def stepping(self, updater: Updater) -> AbstractContextManager[None]:
        return self._replicas.stepping(updater, self._arrays())

    def _settle_deferred(self) -> None:
        """Fill what some rank has a shape for. The first forward pass will broadcast the rest."""
        own = {name: arrays[0].shape for name, arrays in self._arrays().items()}
        every = self._replicas.job.gather("the Trainer's creation", own)
        shapes = {name: shape for each in every for name, shape in each.items()}
        for name, parameter in self._params.items():
            if (pending := parameter._deferred_init) is None:
                continue
            if name in shapes:
                parameter.shape = shapes[name]
                parameter._finish_deferred_init()
            else:
                parameter._deferred_init = pending._replace(share=partial(_broadcast, name))

    def _arrays(self) -> Parameters:
        return {name: each._data for name, each in self._params.items() if each._data}


def _broadcast(name: str, value: NDArray) -> None:
    _collectives.broadcast({name: value})
