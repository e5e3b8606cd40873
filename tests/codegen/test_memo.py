"""Steps that are copied from an earlier group's are those that the templates would have made."""

import pytest

import glassnet as mx
from glassnet.codegen import driver
from glassnet.codegen.memory import Buffer, Lifetime
from glassnet.codegen.scheduling import memo, schedule
from glassnet.codegen.steps import Choose, Launch, flattened
from glassnet.codegen.target import cuda_target


def convolution(x, **options):
    return mx.sym.Convolution(x, num_filter=16, kernel=(3, 3), pad=(1, 1), **options)


def residual(x):
    for _ in range(3):
        x = mx.sym.relu(x + mx.sym.BatchNorm(convolution(x)))
    return x


def shared_weights(x):
    first, second = mx.sym.var("first"), mx.sym.var("second")
    x = mx.sym.mean(x, (2, 3))
    for weight in (first, second, second, first, second):
        x = mx.sym.tanh(mx.sym.FullyConnected(x, weight, num_hidden=16))
    return x


def limited_workspace(x):
    for megabytes in (64, 64, 0, 64, 0):
        x = convolution(x, workspace=megabytes)
    return x


def squares(x):
    x = mx.sym.reshape(x, (-1, 16, 16))
    for _ in range(3):
        x = mx.sym.batch_dot(mx.sym.batch_dot(x, x), x)
        x = mx.sym.batch_dot(x, mx.sym.ones_like(x))
    return x


def mixed_precision(x):
    """Only the products of widened float16 values may use a GPU's float16 units."""
    x = mx.sym.reshape(x, (-1, 64, 64))
    for is_rounded in (True, True, False, False, True):
        x = mx.sym.tanh(x).astype("float16").astype("float32") if is_rounded else mx.sym.tanh(x)
        x = mx.sym.batch_dot(x, x)
        x = mx.sym.flip(x, 0)
    return x


def outline(steps):
    """The steps as text, with each buffer numbered at its first use."""
    numbers = {}

    def show(each):
        if not isinstance(each, Buffer):
            return each
        name = (
            each.data
            if each.lifetime is Lifetime.CONSTANT
            else numbers.setdefault(each, len(numbers))
        )
        return name, each.dtype, each.size, each.lifetime

    def line(step):
        if isinstance(step, Launch):
            nodes = [value.origin and value.origin.name for value in step.computes]
            filled = step.copies and show(step.copies.buffer)
            return step.kernel, list(map(show, step.arguments)), step.items, nodes, filled
        if isinstance(step, Choose):
            condition = getattr(step.condition, "buffer", step.condition)
            return show(condition), len(step.then), len(step.otherwise)
        return len(step.body)

    return [repr(line(step)) for step in flattened(steps)]


@pytest.mark.parametrize("target", [None, cuda_target(90)], ids=["cpu", "gpu"])
@pytest.mark.parametrize(
    "network", [residual, shared_weights, limited_workspace, squares, mixed_precision]
)
def test_the_memo_changes_no_step(network, target, monkeypatch):
    text, outlines, expanded, added = network(mx.sym.var("data")).tojson(), [], [], []
    expand, add = memo._expand, memo.TemplateMemo.add_kernels

    def noting(unit, options, _):
        options = options._replace(target=target or options.target)
        made = schedule.schedule(unit, options, driver._templates(options.target))
        outlines.append(outline(made.steps))
        return made

    def schedules():
        outlines.clear()
        symbol = mx.sym.load_json(text)
        symbol.simple_bind(mx.cpu(), data=(2, 16, 16, 16), grad_req="null")
        symbol.simple_bind(mx.cpu(), data=(2, 16, 16, 16))._passes._find_recorder(None)
        return outlines.copy()

    def directly(self, draft, group):
        self._emitter.templates.add_kernels(self._emitter, draft, group)

    monkeypatch.setattr(driver, "schedule", noting)
    monkeypatch.setattr(memo, "_expand", lambda *a: expanded.append(a) or expand(*a))
    monkeypatch.setattr(memo.TemplateMemo, "add_kernels", lambda *a: added.append(a) or add(*a))
    remembered = schedules()
    assert 0 < len(expanded) < len(added) and len(remembered) == 3
    monkeypatch.setattr(memo.TemplateMemo, "add_kernels", directly)
    assert schedules() == remembered
