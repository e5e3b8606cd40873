"""Import from ONNX and export to it, on networks and NumPy arrays."""

from __future__ import annotations

from glassnet._support.errors import MXNetError

MISSING = "ONNX files need the onnx package: pip install 'glassnet[onnx]'"


def require_onnx() -> None:
    """Call this before importing a module that imports `onnx`."""
    try:
        import onnx  # noqa: F401
    except ImportError:
        raise MXNetError(MISSING) from None
