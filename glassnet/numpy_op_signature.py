"""From the name of one of NumPy's operators to its function, as MXNet's own tests ask for it."""

from typing import Any

from glassnet import numpy, numpy_extension


def _get_builtin_op(op_name: str) -> Any:
    """The function for a name such as `_np_sum` or `_npx_relu`, or None."""
    _, prefix, name = op_name.split("_", 2)
    return getattr(numpy_extension if prefix == "npx" else numpy, name, None)
