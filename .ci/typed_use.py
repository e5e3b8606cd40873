"""What strict mypy must know from an installed wheel. An `ignore` that is not needed fails too."""

import glassnet as mx

data = mx.sym.var("data")
layer = mx.sym.Convolution(data, kernel=(3, 3), num_filter=8, layout="NHWC", name="conv")
boxes = mx.sym.contrib.MultiBoxPrior(layer, sizes=[0.5], lr_mult=0)
joined = mx.sym.concat(layer, mx.symbol.op.relu(layer), dim=1)
total = mx.nd.sum(mx.nd.zeros((2, 3)), axis=1, keepdims=True)
product = mx.nd.linalg.gemm2(total, mx.nd.random.uniform(shape=(1, 2)), out=None)

mx.sym.Convolution(data, kernal=(3, 3))  # type: ignore[call-arg]
mx.sym.Convolution(data, num_filter=[8])  # type: ignore[arg-type]
mx.sym.Convolutoin(data)  # type: ignore[attr-defined]
mx.nd.relu(data)  # type: ignore[arg-type]
mx.sym.relu(total)  # type: ignore[arg-type]
mx.load("model", output="conv")  # type: ignore[call-arg]
from_symbol: int = layer  # type: ignore[assignment]
from_array: int = total  # type: ignore[assignment]
