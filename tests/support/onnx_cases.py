"""Runs ONNX's own node tests through the importer."""

import warnings

import numpy as np
import onnx
from every_dtype import BFLOAT16, BY_CODE
from interpreting import interpreted
from onnx.backend.test.loader import load_model_tests

import glassnet as mx
from glassnet._onnx import forms
from glassnet._onnx.importing.registry import CONVERTERS, EXPANDED, OPSETS
from glassnet._onnx.importing.tensors import DependsOnData
from glassnet.graph.network.nodes import Entry, Network

OPERATORS = {*CONVERTERS, *EXPANDED}
DTYPES = set(map(onnx.helper.np_dtype_to_tensor_dtype, BY_CODE))


def load():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for case in cases:
        if case.model is None:  # older releases ship files
            case.model = onnx.load(f"{case.model_dir}/model.onnx")
            folder, graph = f"{case.model_dir}/test_data_set_0", case.model.graph
            case.data_sets = exclusion(case) or [
                [
                    [onnx.load_tensor(f"{folder}/{kind}_{i}.pb") for i in range(len(values))]
                    for kind, values in (("input", graph.input), ("output", graph.output))
                ]
            ]
    return cases


def _nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def exclusion(case):
    """Why the manual does not claim this case, if it does not."""
    graph, nodes = case.model.graph, list(_nodes(case.model.graph))
    if any(node.domain or node.op_type not in OPERATORS for node in nodes):
        return "operator"
    attributes = [each for node in nodes for each in node.attribute]
    types = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
    types |= {each.i for each in attributes if each.name == "to"}
    types |= {each.t.data_type for each in attributes if each.HasField("t")}
    if not types <= DTYPES:
        return "dtype"
    if any(node.op_type.startswith(("Random", "Bernoulli")) for node in nodes):
        return "random"
    if case.model.opset_import[0].version > OPSETS[-1]:
        return "opset"
    if "training_mode" in case.name or (
        "training_dropout" in case.name and "zero" not in case.name
    ):
        return "training"
    return None


def _as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def check(case, path, compiled=True, constants=()):
    """Assert the expected outputs. Returns the inputs that had to become initializers.

    A case with sizes among its inputs is checked again with those as `constants`.
    """
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    # A test has the oldest opset in which its operator has today's form.
    model.opset_import[0].version = max(model.opset_import[0].version, OPSETS[0])
    given, expected = (list(map(_as_array, arrays)) for arrays in case.data_sets[0])
    inputs, fixed = {each.name: a for each, a in zip(model.graph.input, given, strict=True)}, []

    def fix(names):
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(inputs.pop(n), n) for n in names
        )

    fix(constants)
    while True:
        onnx.save(model, path)
        try:
            form = forms.form_of(forms.read(path), {})
            break
        except DependsOnData as error:
            assert error.inputs
            fixed += error.inputs
            fix(error.inputs)
    symbol = mx.sym.load_json(mx.sym.Symbol(form.network().heads).tojson())
    used = {name: inputs[name] for name in symbol.list_inputs() if name in inputs}
    used |= {name: array.read() for name, array in form.arrays.items()}
    arrays = {name: mx.nd.array(array, dtype=array.dtype) for name, array in used.items()}
    if compiled or symbol._network().has_sizes_from_data:
        results = [
            each.asnumpy() for each in symbol.bind(mx.cpu(), arrays, aux_states=arrays).forward()
        ]
    else:
        results = interpreted(symbol, {name: array.asnumpy() for name, array in arrays.items()})
    for result, want in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (want.shape, want.dtype)
        if want.dtype == BFLOAT16:  # as in ONNX's own runner, which allows two units
            pair = result.astype("f"), want.astype("f")
            np.testing.assert_allclose(*pair, rtol=2**-6, atol=case.atol)
        elif want.dtype.kind == "f":
            np.testing.assert_allclose(result, want, rtol=case.rtol, atol=case.atol)
        else:
            np.testing.assert_array_equal(result, want)
    extents = [Entry(node) for node in symbol._network().nodes if node.op == "_onnx_extent"]
    if measured := Network(extents).variables.keys() & list(inputs)[bool(len(inputs) > 1) :]:
        check(case, path, compiled, [*constants, *fixed, *measured])
    return fixed
