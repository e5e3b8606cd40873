"""`mx.np`. It can be imported, but is not supported yet."""

from glassnet._support import errors

_REASON = "use mx.nd, or NumPy itself"


class ndarray:
    """Not supported yet: nothing is an instance of it, which libraries may ask."""

    __init__ = errors.not_supported_yet("mx.np.ndarray", _REASON)


__getattr__ = errors.not_supported_module("mx.np", _REASON)
