"""One experiment: a graph, the shapes that it is bound to in turn, and how it is run."""

import dataclasses
import functools
import itertools
import json
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

import glassnet as mx
from fuzzing.textures import TEXTURES
from glassnet.graph.dtypes import convert, is_real
from glassnet.graph.network.nodes import Entry, Node
from glassnet.graph.operators.registry import Role

HOSTILE = [np.nan, np.inf, -np.inf, 0, -0.0, -1, -1000, 1000, 2**31, -(2**31) - 1, 2**32, 2**63]
HOSTILE += [-(2**63), 1e30, -1e30, 1e-40, 0.5]


class Variable(NamedTuple):
    dtype: str
    style: str
    """`real`, `whole`, `sample` (`values` over and over) or `mixed` (`values` in any order)."""
    values: tuple = ()
    hostility: float = 0
    """The share of elements that are replaced by `HOSTILE` ones."""
    takes_turns: bool = False
    """Whether each round has only one of those, the next."""
    texture: str = ""
    """One of `TEXTURES`."""

    def draw(self, shape, rng, round):
        dtype = np.dtype(self.dtype)
        if self.style == "sample":
            data = np.resize(self.values, shape)
        elif self.style == "mixed":
            data = rng.choice(self.values, shape)
        elif self.style == "whole" or not is_real(dtype):
            data = rng.integers(-3, 4, shape)
        else:
            data = rng.normal(size=shape)
        if self.texture:
            data = TEXTURES[self.texture](np.asarray(data), rng)
        data = convert(np.asarray(data), dtype)
        if self.hostility:
            choices = [HOSTILE[round % len(HOSTILE)]] if self.takes_turns else HOSTILE
            hostile = convert(np.asarray(rng.choice(choices, shape)), dtype)
            data = np.where(rng.random(shape) < self.hostility, hostile, data)
        return data


class Step(NamedTuple):
    """A node. Its outputs are called `name:0`, `name:1`, ..."""

    name: str
    op: str
    attrs: dict
    inputs: list


@dataclass
class Case:
    seed: int
    variables: dict
    steps: list
    heads: list
    rounds: list
    """The variables' shapes in each binding."""
    training: bool = False
    requests: dict = field(default_factory=dict)
    cpu: str = ""
    threads: int = 1
    winograd: bool = True
    gradient_texture: str = ""

    def symbol(self):
        return mx.sym.Symbol(map(self.entries().get, self.heads))

    def entries(self):
        entries = {name: Entry(Node("null", name)) for name in self.variables}
        for step in self.steps:
            outputs = _outputs(step, [entries[name] for name in step.inputs])
            entries.update((f"{step.name}:{index}", each) for index, each in enumerate(outputs))
        return entries

    @functools.cached_property
    def network(self):
        return self.symbol()._network()

    @functools.cached_property
    def weights(self):
        return self.network.variables_only_behind(Role.WEIGHT)

    def given(self, round, name, type=None):
        """A variable's values, or a gradient's of `type`. Weights change every other round."""
        if name in self.variables:
            variable, shape = self.variables[name], self.rounds[round][name]
            round -= round % 2 * (name in self.weights)
        else:
            shape, dtype = type
            style, texture = "real" if self.seed % 3 else "whole", self.gradient_texture
            variable = Variable(np.dtype(dtype).name, style, texture=texture)
        rng = np.random.default_rng([self.seed, round, zlib.crc32(name.encode())])
        return variable.draw(shape, rng, round)

    def but(self, **changes):
        """A changed copy, without whatever its heads no longer need."""
        case = dataclasses.replace(self, **changes)
        needed, steps = {name.partition(":")[0] for name in case.heads}, []
        for step in reversed(case.steps):
            if step.name in needed:
                needed.update(name.partition(":")[0] for name in step.inputs)
                steps.insert(0, step)

        def kept(named):
            return {name: each for name, each in named.items() if name in needed}

        case.steps, case.rounds = steps, list(map(kept, case.rounds))
        case.variables, case.requests = kept(case.variables), kept(case.requests)
        return case

    def __getstate__(self):
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    def to_json(self):
        return json.dumps(self.__getstate__())

    @staticmethod
    def from_json(text):
        case = Case(**json.loads(text))
        case.variables = {name: Variable(*each) for name, each in case.variables.items()}
        case.steps = [Step(*each) for each in case.steps]
        case.rounds = [{name: tuple(s) for name, s in each.items()} for each in case.rounds]
        return case

    def __str__(self):
        lines = [
            f"{name}: {each.dtype}, {each.style}{', hostile' * bool(each.hostility)}, "
            + f"{each.texture}, " * bool(each.texture)
            + " then ".join(str(s) for s, _ in itertools.groupby(r[name] for r in self.rounds))
            for name, each in self.variables.items()
        ]
        for name, op, attrs, inputs in self.steps:
            arguments = [*inputs, *(f"{key}={value}" for key, value in attrs.items())]
            lines.append(f"{name} = {op}({', '.join(arguments)})")
        settings = "heads", "requests", "training", "cpu", "threads", "winograd", "gradient_texture"
        return "\n".join([*lines, ", ".join(f"{key}={getattr(self, key)}" for key in settings)])


def _outputs(step, inputs):
    if step.op not in ENCLOSING:
        return Node(step.op, step.name, dict(step.attrs), tuple(inputs)).outputs

    def body(x):
        return mx.sym.Symbol(Node(step.attrs["body"], f"{step.name}_body", {}, x._heads).outputs)

    with mx.name.Prefix(f"{step.name}_"):  # so that names do not count earlier graphs' nodes
        symbols = ENCLOSING[step.op](step.name, body, *(mx.sym.Symbol([each]) for each in inputs))
    return [head for symbol in symbols for head in symbol._heads]


def _foreach(name, body, items, start, captured):
    def step(item, state):
        following = body(state * captured + item)
        return following - item, following

    return mx.sym.contrib.foreach(step, items, start, name)


def _while_loop(name, body, start, captured, count):
    def step(state, left):
        return [state * captured], [body(state + captured), left - 1]

    (collected,), (final, _) = mx.sym.contrib.while_loop(
        lambda state, left: left > 0, step, [start, count], max_iterations=3, name=name
    )
    return collected, final


def _cond(name, body, first, second, choice):
    return [mx.sym.contrib.cond(choice > 0, lambda: body(first), lambda: first * second, name)]


ENCLOSING = {"_foreach": _foreach, "_while_loop": _while_loop, "_cond": _cond}


@mx.operator.register("fuzzing_double")
class _DoubleProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return _Double()


class _Double(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] + in_data[0])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] + out_grad[0])
