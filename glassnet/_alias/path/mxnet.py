"""What `import mxnet` finds in a child of a process that called `glassnet.alias_mxnet()`."""

import importlib
import sys

try:
    import glassnet
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"a parent process made mxnet an alias of glassnet, which {sys.executable} does not have; "
        "install it there, or start this process without the parent's PYTHONPATH",
        name="mxnet",
    ) from error

del sys.modules["mxnet"]  # this module; the import gives whatever has taken its place
glassnet.alias_mxnet()
importlib.import_module("mxnet")
