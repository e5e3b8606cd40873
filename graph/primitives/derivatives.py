"""The derivatives of the elementwise functions.

An entry has a rule for each operand: `rule(gradient, result, *operands)`, or None for zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from glassnet.graph import primitives as p
from glassnet.graph.ir import Value

Rule = Callable[..., Value]


def _digamma(x: Value) -> Value:
    """Reflects to positive numbers, steps up by ten, and ends with the asymptotic series."""
    reflected = x < 0.5
    z = p.where(reflected, 1 - x, x)
    steps = sum((1 / (z + n) for n in range(1, 10)), 1 / z)
    z += 10
    w = 1 / (z * z)
    tail = w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w / 132))))
    positive = p.log(z) - 0.5 / z - tail - steps
    return p.where(reflected, positive - math.pi / p.apply("tan", math.pi * x), positive)


DERIVATIVES: dict[str, tuple[Rule | None, ...]] = {
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "subtract": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    "remainder": (lambda g, y, a, b: g, lambda g, y, a, b: -g * p.apply("trunc", a / b)),
    "fma": (lambda g, y, a, b, c: g * b, lambda g, y, a, b, c: g * a, lambda g, y, a, b, c: g),
    "negative": (lambda g, y, x: -g,),
    "abs": (lambda g, y, x: p.where(x > 0, g, p.where(x < 0, -g, 0)),),
    # A tie goes to the first operand.
    "maximum": (lambda g, y, a, b: p.where(a >= b, g, 0), lambda g, y, a, b: p.where(a < b, g, 0)),
    "minimum": (lambda g, y, a, b: p.where(a <= b, g, 0), lambda g, y, a, b: p.where(a > b, g, 0)),
    "select": (
        None,
        lambda g, y, c, a, b: p.where(c, g, 0),
        lambda g, y, c, a, b: p.where(c, 0, g),
    ),
    "power": (
        lambda g, y, a, b: g * p.where(p.equal(b, 0), 0, b * a ** (b - 1)),
        lambda g, y, a, b: g * p.where(p.equal(y, 0), 0, y * p.log(a)),
    ),
    "sqrt": (lambda g, y, x: g * 0.5 / y,),
    "cbrt": (lambda g, y, x: g / (3 * y * y),),
    "exp": (lambda g, y, x: g * y,),
    "expm1": (lambda g, y, x: g * p.exp(x),),
    "log": (lambda g, y, x: g / x,),
    "log1p": (lambda g, y, x: g / (1 + x),),
    "floor": (None,),
    "ceil": (None,),
    "trunc": (None,),
    "erf": (lambda g, y, x: g * (2 / math.sqrt(math.pi)) * p.exp(-(x * x)),),
    "gamma": (lambda g, y, x: g * y * _digamma(x),),
    "log_gamma": (lambda g, y, x: g * _digamma(x),),
    "sin": (lambda g, y, x: g * p.apply("cos", x),),
    "cos": (lambda g, y, x: -g * p.apply("sin", x),),
    "tan": (lambda g, y, x: g * (1 + y * y),),
    "arcsin": (lambda g, y, x: g / p.sqrt(1 - x * x),),
    "arccos": (lambda g, y, x: -g / p.sqrt(1 - x * x),),
    "arctan": (lambda g, y, x: g / (1 + x * x),),
    "sinh": (lambda g, y, x: g * p.apply("cosh", x),),
    "cosh": (lambda g, y, x: g * p.apply("sinh", x),),
    "tanh": (lambda g, y, x: g * (1 - y * y),),
    "arcsinh": (lambda g, y, x: g / p.sqrt(x * x + 1),),
    "arccosh": (lambda g, y, x: g / p.sqrt(x * x - 1),),
    "arctanh": (lambda g, y, x: g / (1 - x * x),),
}
