"""Makes a failing case smaller for as long as it fails in the same way."""

import contextlib

from fuzzing.cases import Variable
from fuzzing.checking import trace
from glassnet.graph.dtypes import is_real


def shrink(outcome, run, attempts=120):
    """`run` gives the outcome of a case."""
    tried, candidates = set(), _simpler(outcome.case)
    while len(tried) < attempts and (case := next(candidates, None)):
        if (text := case.to_json()) not in tried:
            tried.add(text)
            found = run(case)
            if found.finding and found.finding.kind == outcome.finding.kind:
                outcome, candidates = found, _simpler(case)
    return outcome


def _simpler(case):
    """Variants of `case`, the boldest first."""
    for rounds in _fewer(case.rounds):
        yield case.but(rounds=rounds)
    computed = [name for name in case.entries() if ":" in name]
    for name in computed:
        if len((shorter := case.but(heads=[name])).steps) < len(case.steps):
            yield shorter
    for heads in _fewer(case.heads):
        yield case.but(heads=heads)
    for requests in [[], *_fewer(list(case.requests.items()))] if case.requests else ():
        yield case.but(requests=dict(requests))
    for name in reversed(computed):
        if any(name in step.inputs for step in case.steps):
            with contextlib.suppress(Exception):  # tracing may be what fails
                yield _given_instead(case, name)
    for name, variable in case.variables.items():
        if variable.hostility:
            yield case.but(variables=case.variables | {name: variable._replace(hostility=0)})
    for size in sorted({n for shapes in case.rounds for s in shapes.values() for n in s})[::-1]:
        for smaller in sorted({n for n in (1, 2, size // 2, size - 1) if 0 < n < size}):
            rounds = [
                {name: tuple(smaller if n == size else n for n in s) for name, s in shapes.items()}
                for shapes in case.rounds
            ]
            yield case.but(rounds=rounds)


def _fewer(items):
    if len(items) > 1:
        yield from ([item] for item in items)
        yield from (items[:index] + items[index + 1 :] for index in range(len(items)))


def _given_instead(case, name):
    """`case` with a variable in place of the tensor `name`."""
    part, new, rounds = case.but(heads=[name], requests={}), name.replace(":", "_"), []
    for round, shapes in enumerate(case.rounds):
        traced = trace(part, round)
        value = traced.graph.outputs[0]
        rounds.append(shapes | {new: traced.shape(value)})
    steps = [s._replace(inputs=[new if n == name else n for n in s.inputs]) for s in case.steps]
    request = {new: "write"} if case.requests and is_real(value.dtype) else {}
    variables = case.variables | {new: Variable(value.dtype.name, "real")}
    return case.but(
        variables=variables, steps=steps, rounds=rounds, requests=case.requests | request
    )
