"""Exports a network, and runs the model on ONNX Runtime."""

import onnx
import onnxruntime

from glassnet._onnx.exporting import model


def exported(network, arrays, weights=(), dynamic=True):
    """The checked model, in which all `arrays` but the `weights` are inputs."""
    inputs = {
        name: model.Input(array.shape, array.dtype, range(array.ndim * dynamic))
        for name, array in arrays.items()
        if name not in weights
    }
    made = model.export(network, inputs, {name: arrays[name] for name in weights})
    onnx.checker.check_model(made, full_check=True)
    return made


def run(made, arrays):
    """The outputs of a model, or of its file, for those of `arrays` that are its inputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = made.SerializeToString() if isinstance(made, onnx.ModelProto) else made
    session = onnxruntime.InferenceSession(source, options)
    return session.run(None, {each.name: arrays[each.name] for each in session.get_inputs()})
