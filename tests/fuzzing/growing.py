"""Grows a case from a seed."""

import contextlib
import math
import random

from fuzzing import layers, machine
from fuzzing.cases import ENCLOSING, Case, Step, Variable
from fuzzing.checking import trace
from fuzzing.layers import Tensor
from fuzzing.textures import TEXTURES
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import as_dtype
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.shape_inference import ShapeInference
from glassnet.graph.operators.attributes import format_attribute
from glassnet.graph.operators.registry import Role
from glassnet.graph.primitives.control import Scan
from glassnet.graph.sizes import Assumptions

LARGEST_TENSOR = 300_000
MOST_ELEMENTS = 12_000_000
"""In all the values of a case together, which is what the interpreter's time grows with."""
PRIVATE = Role.UPDATED | Role.AUXILIARY | Role.COUNTED
"""The roles of variables that only one node may use."""


class Untraceable(Exception):
    """Tracing a case raised something other than an `MXNetError`."""

    def __init__(self, case):
        self.case = case


def grow(seed, operators=None):
    """A valid case. With `operators`, it has no others."""
    grower = _Grower(seed, operators)
    while not (case := grower.attempt()):
        pass
    return case


class _Grower:
    def __init__(self, seed, operators):
        self.seed, self.rng, self.operators = seed, random.Random(seed), operators

    def attempt(self):
        rng = self.rng
        self.variables, self.shapes, self.steps, self.tensors = {}, {}, [], []
        self.training, self.is_hostile = rng.random() < 0.5, rng.random() < 0.3
        self.style, self.roughness = (
            rng.choice(["real", "real", "whole"]),
            rng.choice([0, 0.3, 0.7]),
        )
        for _ in range(rng.choice([1, 2, 3, 4, 6, 9])):
            any(self.add(*each) for each in layers.proposals(rng, self.pick, self.operators))
        if not self.steps:
            return None
        read = {name for step in self.steps for name in step.inputs}
        names = [tensor.name for tensor in self.tensors]
        heads = [name for name in names if name not in read]
        heads += rng.choices(names, k=rng.choice([0, 0, 1, 3]))  # inner, given and repeated ones
        rng.shuffle(heads)
        case = Case(self.seed, self.variables, self.steps, heads, [self.shapes], self.training)
        case.cpu, case.threads = rng.choice(machine.instruction_sets()), rng.choice([2, 3, 5])
        case.gradient_texture = self.texture()
        if not _runs(case):
            return None
        if rng.random() < 0.5 and _runs(differentiated := case.but(requests=self.requests(case))):
            case = differentiated
        # After an inference forward, backward repeats it in a plan that may choose another form.
        case.winograd = rng.random() < 0.9 and (case.training or not case.requests)
        for _ in range(rng.choice([0, 1, 2, 3])):
            case.rounds.append(self.next_shapes(case))
        return case

    def texture(self):
        return self.rng.choice(list(TEXTURES)) if self.rng.random() < self.roughness else ""

    def pick(self):
        if not self.tensors or self.rng.random() < 0.1:
            return layers.new_tensor(self.rng)
        computed = [tensor for tensor in self.tensors if ":" in tensor.name]
        return self.rng.choice(self.rng.choice([computed[-1:], computed[-3:], self.tensors]))

    def add(self, op, attrs, inputs):
        """Append the proposed node if it is valid, and say whether it is."""
        attrs = {key: format_attribute(value) for key, value in attrs.items()}
        step = Step(f"n{len(self.steps)}", op, attrs, [f"x{i}" for i in range(len(inputs))])
        alone = Case(self.seed, dict.fromkeys(step.inputs), [step], [], [], self.training)
        try:
            inputs, roles = _completed(alone, inputs)
        except MXNetError:
            return False
        if not (traced := _runs(alone)):
            return False
        names = [self.operand(tensor, role).name for tensor, role in zip(inputs, roles)]
        self.steps.append(step._replace(inputs=names))
        for name, value in zip(alone.heads, traced.graph.outputs):
            self.tensors.append(Tensor(traced.shape(value), value.dtype.name, (), name))
        return True

    def operand(self, tensor, role):
        """`tensor` if it exists, or else another of its type, or else a new variable."""
        rng = self.rng
        alike = [each for each in self.tensors if each[:2] == tensor[:2]]
        if not role & PRIVATE and (tensor.name or (alike and rng.random() < 0.4)):
            return tensor if tensor.name else rng.choice(alike)
        tensor = tensor._replace(name=f"v{len(self.variables)}")
        style = rng.choice(["sample", "mixed", self.style]) if tensor.values else self.style
        hostility = rng.choice([0, 0.002, 0.1, 0.5]) if self.is_hostile else 0
        texture = self.texture() if style == self.style else ""
        variable = Variable(tensor.dtype, style, tensor.values, hostility, texture=texture)
        self.variables[tensor.name] = variable
        self.shapes[tensor.name] = tensor.shape
        if not role & PRIVATE:
            self.tensors.append(tensor)
        return tensor

    def requests(self, case):
        roles = case.network.variable_roles
        return {
            name: self.rng.choice(["write", "write", "add"])
            for name, variable in case.variables.items()
            if "float" in variable.dtype and not roles[name] & PRIVATE and self.rng.random() < 0.8
        }

    def next_shapes(self, case):
        """Other shapes for what is not a weight. A few are invalid, and must then be refused."""
        rng, fixed = self.rng, case.weights
        for _ in range(5):
            shapes = rng.choice(case.rounds)
            free = [name for name in shapes if name not in fixed]
            sizes = sorted({size for name in free for size in shapes[name]})
            changes = {
                n: rng.choice([*layers.SIZES, 0, 1, 2 * n]) for n in sizes if rng.random() < 0.4
            }
            spared = rng.choice([0, 0, 0.3])
            shapes = shapes | {
                name: tuple(n if rng.random() < spared else changes.get(n, n) for n in shapes[name])
                for name in free
            }
            if max(map(math.prod, shapes.values()), default=0) <= LARGEST_TENSOR:
                runs = _runs(case.but(rounds=[shapes]))
                if runs or (runs is None and rng.random() < 0.06):
                    return shapes
        return case.rounds[0]


def _completed(alone, inputs):
    """Infer the missing types of a case's only node. Returns its inputs and their roles."""
    (step,) = alone.steps
    named = dict(zip(step.inputs, inputs))
    alone.variables = {
        name: Variable(each.dtype or "float32", "real") for name, each in named.items()
    }
    alone.rounds = [{name: each.shape or (1,) for name, each in named.items()}]
    alone.heads = [f"{step.name}:0"]
    with _blaming(alone):
        entries = alone.entries()
        alone.heads = [name for name in entries if name not in named]
        if step.op in ENCLOSING:
            return inputs, [Role.DATA] * len(inputs)
        network = Network(map(entries.get, alone.heads))
        shapes = {name: each.shape for name, each in named.items() if each.shape is not None}
        dtypes = {name: as_dtype(each.dtype) for name, each in named.items() if each.dtype}
        with Assumptions().active():
            shapes = ShapeInference(network, shapes) if len(shapes) < len(named) else None
        dtypes = infer_dtypes(network, dtypes, True)
    for name, tensor in named.items():
        shape = shapes.current_sizes(entries[name]) if shapes else tensor.shape
        if not shape or None in shape or math.prod(shape) > LARGEST_TENSOR:
            raise MXNetError(f"no usable shape for {name}")
        named[name] = tensor._replace(shape=shape, dtype=dtypes[entries[name]].name)
        alone.variables[name], alone.rounds[0][name] = Variable(named[name].dtype, "real"), shape
    return list(named.values()), network.heads[0].node.roles()


def _runs(case):
    """The trace of the first round. None if it is refused, and False if it is too large."""
    try:
        with _blaming(case):
            traced = trace(case, 0)
    except MXNetError:
        return None
    largest = max(math.prod(traced.shape(value)) for value in traced.graph.outputs)
    return largest <= LARGEST_TENSOR and _work(traced.graph, traced) <= MOST_ELEMENTS and traced


def _work(graph, traced):
    loops = [each.primitive for each in graph.values if isinstance(each.primitive, Scan)]
    own = sum(500 + math.prod(traced.shape(value)) for value in graph.values)
    return own + sum(traced.size(loop.length) * _work(loop.body, traced) for loop in loops)


@contextlib.contextmanager
def _blaming(case):
    try:
        yield
    except MXNetError:
        raise
    except Exception as error:
        raise Untraceable(case) from error
