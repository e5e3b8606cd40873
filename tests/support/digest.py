"""Prints hashes of the kernels and the plans of the benchmarks' networks, on every target.

`make digest` before and after a refactoring must print the same. Nothing is compiled or run, and no
name of the compiler's own enters a hash.
"""

import functools
import hashlib
import sys
from pathlib import Path

from glassnet.codegen import driver
from glassnet.codegen.cpu.llvm import print_llvm
from glassnet.codegen.cuda.printer import print_cuda
from glassnet.codegen.memory import Buffer, Strided
from glassnet.codegen.options import Options
from glassnet.codegen.steps import Choose, Launch, Once, Repeat, buffers_of, flattened
from glassnet.codegen.target import TARGETS, cuda_target
from glassnet.graph import dims
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.network.sources import Source

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from networks import NETWORKS
from workloads import WORKLOADS

OPTIONS = [*(Options(target, 4) for target in TARGETS.values()), Options(cuda_target(90), 132)]
NAMES = "resnet18", "mobilenetv2", "squeezenet", "encoder", "lstm", "pointwise", "mlp"


def hashed(lines):
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


@functools.cache
def code(kernel, target):
    if target.is_gpu:
        return hashed([print_cuda(kernel, target).replace(kernel.name, "")])
    return hashed([print_llvm(kernel.build(target), target)])


def schedules(name, options, training):
    """Those of one network, and the values of their symbolic sizes."""
    symbol = NETWORKS[name]()
    inputs = symbol.list_arguments() + symbol.list_auxiliary_states()
    arguments, _, states = symbol.infer_shape(data=WORKLOADS[name].shape)
    types = {name: (shape, FLOAT32) for name, shape in zip(inputs, arguments + states)}
    source = Source(symbol._runnable(), types, set(inputs) - {"data"}, training)
    if training:
        requests = dict.fromkeys(symbol.list_arguments(), "write")
        made = driver.compile_training(source, options, requests)
    else:
        made = driver.compile_forward(source, options)[:1]
    return [each.schedule for each in made], made[0].assumptions.hints


def digest(name, options, training):
    """Of the kernels, and of the steps with their sizes and with buffers numbered by first use."""
    made, hints = schedules(name, options, training)
    kernels, numbers, lines = set(), {}, []

    def show(each):
        if isinstance(each, Strided):
            return [show(part) for part in (each.buffer, each.offset, *each.strides)]
        if isinstance(each, Buffer):
            number = each.data or numbers.setdefault(each, len(numbers))
            return number, each.dtype.name, show(each.size), each.lifetime.value
        if isinstance(each, (int, dims.Expr)):  # a loop's counter is 1
            return dims.evaluate(each, {atom: hints.get(atom, 1) for atom in dims.symbols_of(each)})
        kernels.add(found := code(each, options.target))
        return found

    for step in flattened([step for each in made for step in each.steps]):
        match step:
            case Launch():
                parts = [step.kernel, step.items, step.cycles, *step.arguments]
            case Choose():
                parts = [step.condition, len(step.then), len(step.otherwise)]
            case Repeat():
                parts = [step.length, len(step.body)]
            case Once():
                parts = [len(step.body)]
            case _:
                parts = buffers_of(step)
        lines.append(repr(list(map(show, parts))))
    return (
        f"{len(kernels):4} kernels {hashed(sorted(kernels))} {len(lines):5} steps {hashed(lines)}"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        for options in OPTIONS:
            for mode in "inference", "training":
                found = digest(name, options, mode == "training")
                print(f"{name:12}{options.target.name:7}{mode:10}{found}", flush=True)
