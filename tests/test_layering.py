"""Who may import whom. Imports inside functions count, and those for type checkers alone do not."""

import ast
import functools
from pathlib import Path

import networkx as nx
import pytest

import glassnet

ROOT = Path(__file__).parents[1]

# Each part may import those that it lists, and all that they may. A module belongs to the longest
# name that it starts with.
MAY_IMPORT = {
    "_support": "",
    "graph": "_support",
    "graph.analyses": "graph",
    "graph.passes": "graph.analyses",
    "graph.reference": "graph.passes",
    "graph.operators": "graph",
    "graph.network": "graph.operators",
    # Code generation sees primitives, and never an operator.
    "codegen.plan": "codegen.target",
    "codegen.target": "graph",
    "codegen.options": "codegen.target",
    "codegen": "codegen.plan codegen.options graph.analyses",
    "codegen.templates": "codegen",
    "codegen.cpu": "codegen.templates",
    "codegen.cuda": "codegen.templates",
    "codegen.scheduling": "codegen.templates",
    "codegen.assembler": "codegen.scheduling",
    "codegen.driver": "codegen.assembler codegen.cpu codegen.cuda graph.network graph.passes",
    # What runs a plan does not import what makes one.
    "runtime.system": "graph",
    "runtime": "runtime.system",
    "runtime.memory": "runtime codegen.target",
    "runtime.plans": "runtime.memory codegen.plan codegen.options",
    "runtime.native": "runtime.plans codegen.cpu",
    "runtime.gpu": "runtime.plans codegen.cuda",
    "runtime.programs": "runtime.native runtime.gpu codegen.driver",
    "runtime.watching": "runtime.plans codegen.driver graph.reference",
    "runtime._features": "runtime.native",
    "runtime.__init__": "runtime._features",
    # These know networks and arrays, but neither Symbol nor NDArray.
    "_distributed": "runtime",
    "_formats": "runtime.memory graph.network",
    "_onnx": "_formats graph.passes",
    "_operators": "graph.operators",
    "_inspection.dumps": "runtime.programs runtime.watching",
    # MXNet's API, and glassnet's own.
    "attribute base engine error log lr_scheduler name registry _alias": "_support",
    "numpy_dispatch_protocol": "_support",
    "context": "runtime.gpu",
    "util": "context",
    "recordio _models.model_files": "_formats",
    "ndarray": "_formats _operators base context name runtime.programs",
    "initializer metric random": "ndarray registry util",
    "optimizer": "_distributed lr_scheduler ndarray registry",
    "executor": "_inspection.dumps ndarray",
    "symbol": "attribute executor",
    "autograd monitor operator passes visualization": "symbol _models.model_files",
    "_models.checkpoints": "symbol _models.model_files",
    "kvstore": "autograd optimizer",
    "_pixels": "ndarray",
    "io": "_distributed _pixels recordio",
    "image": "io",
    "module": "_models.checkpoints initializer io kvstore metric",
    "callback model executor_manager": "module",
    "rnn": "_models.checkpoints initializer io",
    "numpy": "numpy_dispatch_protocol random symbol",
    "numpy_extension": "image numpy util",
    "numpy_op_signature": "numpy_extension",
    "contrib.text": "_formats ndarray registry",
    "gluon": "contrib.text image kvstore metric passes rnn util",
    "profiler": "gluon runtime.watching",
    "onnx": "_onnx gluon",
    "_models contrib": "module onnx",
    "test_utils": "gluon runtime.__init__ util",
    "_inspection": "_models module runtime.watching",
    "debug": "_inspection",
    "tools": "_models debug model random _alias",
}
ALLOWED = nx.DiGraph({part: b.split() for a, b in MAY_IMPORT.items() for part in a.split()})
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("glassnet."): path
    for folder in ("glassnet", "graph", "codegen", "runtime", "tools")
    for path in (ROOT / folder).rglob("*.py")
    if not any(each.is_symlink() for each in path.parents if ROOT in each.parents)
}


def running_nodes(node):
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield child
            yield from running_nodes(child)


def names_imported_by(module):
    """In full. After `import glassnet as mx`, the use of `mx.nd` imports it."""
    nodes, roots = list(running_nodes(ast.parse(FILES[module].read_text("utf-8")))), set()
    for node in nodes:
        if isinstance(node, ast.Import):
            roots |= {each.asname or each.name for each in node.names if each.name == "glassnet"}
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = f"glassnet.{module}".split(".")[: -node.level or 0]
            base = ".".join([*package, *filter(None, [node.module])])
            yield from (f"{base}.{each.name}" for each in node.names)
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in roots:
            homes = glassnet._SHORT_NAMES | glassnet._DEFINED_IN
            yield f"glassnet.{homes.get(node.attr, node.attr)}"


def prefixes(name):
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(len(parts), 0, -1)]


@functools.cache
def imports():
    found = nx.DiGraph()
    for module in FILES.keys() - {"__init__"}:
        for name in names_imported_by(module):
            own = prefixes(name.removeprefix("glassnet.")) if name.startswith("glassnet.") else ()
            files = (each for p in own for each in (p, f"{p}.__init__") if each in FILES)
            if (target := next(files, module)) != module:
                found.add_edge(module, target)
    return found


def part_of(module):
    return next(each for each in prefixes(module) if each in ALLOWED)


def test_the_table_has_no_cycle_and_no_unused_row():
    assert nx.is_directed_acyclic_graph(ALLOWED)
    assert set(map(part_of, FILES.keys() - {"__init__"})) == set(ALLOWED)


@pytest.mark.parametrize("part", sorted(ALLOWED))
def test_a_part_imports_only_what_the_table_allows(part):
    allowed = {part, *nx.descendants(ALLOWED, part)}
    edges = imports().edges
    assert [(a, b) for a, b in edges if part_of(a) == part and part_of(b) not in allowed] == []


def test_there_is_no_cycle():
    assert [each for each in nx.strongly_connected_components(imports()) if len(each) > 1] == []


def test_relative_lazy_and_inner_imports_are_seen():
    assert imports().has_edge("ndarray.ndarray", "ndarray._eager")
    assert imports().has_edge("model._feed_forward", "module.__init__")
    assert imports().has_edge("symbol.symbol", "executor._binding")
