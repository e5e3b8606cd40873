import numpy as np
import pytest

import glassnet as mx


@pytest.mark.parametrize(
    ("base", "kind"), [(mx.operator.NumpyOp, np.ndarray), (mx.operator.NDArrayOp, mx.nd.NDArray)]
)
def test_the_forerunners_of_custom_operators_train(base, kind):
    class SquaredError(base):
        def list_arguments(self):
            return ["data", "label"]

        def infer_shape(self, in_shape):
            return [in_shape[0]] * 2, [in_shape[0]]

        def forward(self, in_data, out_data):
            assert type(in_data[0]) is kind
            out_data[0][:] = (in_data[0] - in_data[1]) ** 2

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = 2 * (in_data[0] - in_data[1])

    net = SquaredError(need_top_grad=False)(data=mx.sym.var("x"), name="loss")
    executor = net.simple_bind(mx.cpu(), x=(2,))
    (output,) = executor.forward(True, x=np.array([3, 5]), loss_label=np.array([1, 1]))
    executor.backward()
    assert output.asnumpy().tolist() == [4, 16]
    assert executor.grad_dict["x"].asnumpy().tolist() == [4, 8]


def test_an_operator_tells_its_arguments():
    count, names, types = mx.operator.get_operator_arguments("Concat")
    assert count == len(names) and types[0] == "NDArray-or-Symbol[]"
    assert types[names.index("dim")].endswith("optional, default=1")
    with pytest.raises(mx.MXNetError, match="did you mean 'relu'"):
        mx.operator.get_operator_arguments("rellu")
