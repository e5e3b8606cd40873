"""Dimension expressions mean what the same arithmetic on integers means."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glassnet.graph import dims, sizes

A, B = dims.symbol("a"), dims.symbol("b")
SYMBOLS = [dims.as_atom(A), dims.as_atom(B)]
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (dims.maximum, max),
    (dims.minimum, min),
]
leaves = st.one_of(st.sampled_from(["a", "b"]), st.integers(-6, 9))
trees = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(OPERATIONS), inner, inner),
        st.tuples(st.just((operator.floordiv,) * 2), inner, st.sampled_from([1, 2, 3, 4, 6, -2])),
    ),
    max_leaves=8,
)


def value_of(tree, variables, side):
    if isinstance(tree, tuple):
        functions, *operands = tree
        return functions[side](*(value_of(each, variables, side) for each in operands))
    return variables.get(tree, tree)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(trees, st.integers(0, 40), st.integers(0, 40))
def test_normal_form_keeps_the_value(tree, a, b):
    dim, want = value_of(tree, {"a": A, "b": B}, 0), value_of(tree, {"a": a, "b": b}, 1)
    assert dims.substitute(dim, dict(zip(SYMBOLS, (a, b)))) == want
    assert dims.evaluate(dim, dict(zip(SYMBOLS, (a, b)))) == want
    assert sizes.evaluator(SYMBOLS, [], [dim]).evaluate(a, b) == (want,)
    assert want >= 0 or not dims.never_negative(dim)


def test_equal_expressions_are_one_object():
    assert (A + 1) * (B + 2) is 2 * A + B + A * B + 2
    assert ((A + 1) // 2 + 1) // 2 is (A + 3) // 4
    assert (A + 1) * (B + 2) // (B + 2) is A + 1


def test_a_decision_becomes_a_guard():
    assumptions = sizes.Assumptions()
    with assumptions.active():
        size = assumptions.size("n", 5)
        assert sizes.at_least(size, 3) and not sizes.equal(size, 7)
    holds = sizes.evaluator(list(assumptions.hints), list(assumptions.guards), []).evaluate
    assert [n for n in range(9) if holds(n) is not None] == [3, 4, 5, 6, 8]


def test_an_unknown_size_decides_nothing():
    with pytest.raises(sizes.Undecided):
        sizes.equal(A, 3)
    with pytest.raises(TypeError, match="symbolic"):
        bool(A)
