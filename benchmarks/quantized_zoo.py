"""Time Gluon's zoo networks against MXNet, in the forms to which MXNet converts them.

Both engines run the same files. The ratio is MXNet's time over glassnet's. Distances are those of
the answers, over the length of the float32 answer. Where MXNet cannot run a form on this
processor, its float32 network stands in, and the row says so.
"""

from __future__ import annotations

import argparse
import importlib
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import seeded
from markdown import MISSING, figure, table
from measuring import median_seconds
from processes import Failure, Process

SIZES = {
    "resnet50_v1": 224,
    "mobilenetv2_1.0": 224,
    "squeezenet1.1": 224,
    "densenet121": 224,
    "inceptionv3": 299,
}
ROUNDING = {"fused": 1e-5, "int8": 0, "bfloat16": 0.03, "float16": 0.004}
"""The forms, each with a distance from float32 that is right whatever MXNet answers."""


def images(name: str, count: int) -> np.ndarray:
    return seeded.uniform("images", (count, 3, SIZES[name], SIZES[name]), -2, 2)


def _zoo_network(mx: Any, name: str) -> Any:
    """With weights under which the input still decides the answer, which fits in float16."""
    net = mx.gluon.model_zoo.vision.get_model(name, prefix="net_")
    net.initialize(mx.init.Zero())
    net.hybridize()
    net(mx.nd.array(images(name, 1))).wait_to_read()
    for key, parameter in net.collect_params().items():
        values = seeded.weight(key, parameter.shape, 0.6 if "resnet" in name else 1)
        parameter.set_data(mx.nd.array(values * 1.3 if key.endswith("weight") else values))
    return net


def write(engine: str, name: str, form: str, prefix: Path, calib_mode: str = "naive") -> None:
    """Export a network in one of the forms, or as float32."""
    mx = importlib.import_module(engine)
    net = _zoo_network(mx, name)
    if form == "int8":
        samples = mx.io.NDArrayIter(images(name, 2), batch_size=1)
        net = mx.contrib.quantization.quantize_net(net, calib_data=samples, calib_mode=calib_mode)
        net.hybridize()
        net(mx.nd.array(images(name, 1))).wait_to_read()  # MXNet only exports what has run
    net.export(str(prefix))
    symbol, *parameters = mx.model.load_checkpoint(str(prefix), 0)
    if form == "fused":
        symbol = symbol.get_backend_symbol("MKLDNN")
    elif form.endswith("float16"):
        amp = importlib.import_module(f"{engine}.contrib.amp")
        symbol, *parameters = amp.convert_model(
            symbol, *parameters, form, cast_optional_params=True
        )
    mx.model.save_checkpoint(str(prefix), 0, symbol, *parameters, remove_amp_cast=False)


def run(engine: str, prefix: Path, data: np.ndarray, duration: float) -> tuple[float, np.ndarray]:
    """The seconds from a NumPy input to a NumPy output, and that output."""
    mx = importlib.import_module(engine)
    net = mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", "data", f"{prefix}-0000.params")
    net.hybridize(static_alloc=True, static_shape=True)

    def step() -> np.ndarray:
        return np.asarray(net(mx.nd.array(data)).asnumpy())

    answer = step()
    return median_seconds(step, duration) if duration else 0, answer


def dtypes(engine: str, prefix: Path) -> list[str]:
    """Those of a saved network's tensors, which an engine can tell even if it cannot run it."""
    mx = importlib.import_module(engine)
    symbol, args, aux = mx.model.load_checkpoint(str(prefix), 0)
    given = {name: array.dtype for name, array in (args | aux).items()}
    found = map(np.dtype, symbol.get_internals().infer_type(data=np.float32, **given)[1])
    return [each.names[0] if each.names else each.name for each in found]


def distance(got: np.ndarray, want: np.ndarray, exact: np.ndarray) -> float:
    return float(np.linalg.norm(got - want) / np.linalg.norm(exact))


class Row(NamedTuple):
    name: str
    form: str
    glassnet: float
    mxnet: float
    our_error: float
    their_error: float | None
    """None where MXNet cannot run the form."""
    between: float | None

    @property
    def is_right(self) -> bool:
        """Whether glassnet is about as near to float32 as MXNet is, or nearer."""
        return self.our_error <= max(1.2 * (self.their_error or 0), ROUNDING[self.form])

    def cells(self) -> list[str]:
        form = f"{self.form} (MXNet: float32)" if self.their_error is None else self.form
        times = figure(self.glassnet * 1e3), figure(self.mxnet * 1e3)
        ratio = f"{self.mxnet / self.glassnet:.2f}" if self.is_right else "wrong"
        errors = self.our_error, self.their_error, self.between
        return [
            self.name,
            form,
            *times,
            ratio,
            *(MISSING if x is None else f"{x:.1e}" for x in errors),
        ]


def race(name: str, forms: list[str], batch: int, duration: float) -> list[Row]:
    rows, data = [], images(name, batch)
    with tempfile.TemporaryDirectory() as folder, Process("mxnet") as mxnet:
        prefix = Path(folder, "net")
        mxnet.call(write, "mxnet", name, "float32", prefix)
        plain, exact = mxnet.call(run, "mxnet", prefix, data, duration)
        for form in forms:
            mxnet.call(write, "mxnet", name, form, prefix)
            with Process("glassnet") as glassnet:
                ours, answer = glassnet.call(run, "glassnet", prefix, data, duration)
            try:
                theirs, wanted = mxnet.call(run, "mxnet", prefix, data, duration)
                errors: Any = distance(wanted, exact, exact), distance(answer, wanted, exact)
            except Failure:
                if "float16" not in form:
                    raise
                mxnet.close()  # its engine would raise the same error again
                theirs, errors = plain, (None, None)
            rows.append(Row(name, form, ours, theirs, distance(answer, exact, exact), *errors))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NETWORK", help=f"of {', '.join(SIZES)}")
    parser.add_argument("--forms", nargs="+", choices=ROUNDING, default=list(ROUNDING))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="of timing for each figure")
    options = parser.parse_args()
    if unknown := set(options.names) - set(SIZES):
        parser.error(f"there is no {', '.join(unknown)}; there are {', '.join(SIZES)}")
    rows: list[Row] = []
    for name in options.names or SIZES:
        print(name, file=sys.stderr)
        rows += race(name, options.forms, options.batch, options.seconds)
    header = ["Network", "Form", "glassnet, ms", "MXNet, ms", "Ratio"]
    header += ["glassnet from float32", "MXNet from float32", "glassnet from MXNet"]
    print(table(header, map(Row.cells, rows)))
    ratios = [row.mxnet / row.glassnet for row in rows if row.is_right]
    ahead, mean = sum(ratio > 1 for ratio in ratios), statistics.geometric_mean(ratios or [1])
    print(f"\nAhead of MXNet in {ahead} of {len(rows)}; geometric mean {mean:.2f}.")
    return 0 if ahead == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
