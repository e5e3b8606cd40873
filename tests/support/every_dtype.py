"""The supported dtypes as objects, of which the product makes bfloat16 only on use."""

from glassnet.graph.dtypes import NAMES, is_half, named

BY_CODE = tuple(map(named, NAMES))
BFLOAT16 = named("bfloat16")
HALVES = tuple(filter(is_half, BY_CODE))
