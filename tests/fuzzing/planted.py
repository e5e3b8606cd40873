"""Bugs to plant in a worker, which the fuzzer must find: `--prelude fuzzing.planted:NAME`.

Use an empty kernel cache, which then holds wrong code.
"""

import itertools

from glassnet.codegen import functions
from glassnet.codegen.cpu.products import balance
from glassnet.codegen.scheduling import arena
from glassnet.graph import dims, sizes
from glassnet.graph.dtypes import BOOL
from glassnet.runtime.memory.storage import Storage


def exp_loses_five_bits():
    exp = functions._REAL["exp"]
    functions._REAL["exp"] = lambda b, x: exp(b, x) * (1 + 2.0**-18)


def maximum_drops_nan():
    functions._REAL["maximum"] = lambda b, x, y: b.select(x > y, x, y)


def winograd_never_gives_up():
    balance.is_balanced = lambda b, patch, survey: b.constant(True, BOOL)


def cells_lack_a_byte():
    cell_bytes = arena.cell_bytes
    arena.cell_bytes = lambda cell: dims.maximum(cell_bytes(cell) - 1, 0)


def guards_are_ignored():
    evaluator = sizes.evaluator
    sizes.evaluator = lambda symbols, _, results: evaluator(symbols, [], results)


def prepared_weights_go_stale():
    Storage.touch = lambda storage: None


def tracing_never_ends():
    sizes.evaluator = lambda *_: any(False for _ in itertools.count())
