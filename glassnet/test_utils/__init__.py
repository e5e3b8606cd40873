"""Helpers for programs' own tests: `mx.test_utils`."""

# ruff: noqa: F403

from glassnet._support import errors

from ._checkers import *
from ._comparison import *
from ._harness import *
from ._samples import *
from ._training import *

# Programs import these by name even where they go on to read their own files.
globals().update(
    (name, errors.not_supported_yet(name, "glassnet downloads nothing; read your own copy"))
    for name in (
        "download", "download_model", "get_bz2_data", "get_cifar10", "get_mnist",
        "get_mnist_iterator", "get_mnist_pkl", "get_mnist_ubyte", "get_zip_data",
    )
)  # fmt: skip
