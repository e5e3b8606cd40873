"""`mx.npx.image`: the operators of `mx.nd.image`, and the functions of `mx.image`."""

from __future__ import annotations

from typing import Any

from glassnet._operators import functions

from . import _operators


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if spelling := functions.spellings("image").get(name):
        return globals().setdefault(name, _operators.function(name, spelling))
    from glassnet import image

    return getattr(image, name)
