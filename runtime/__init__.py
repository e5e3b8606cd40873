"""Storage, the JIT and its cache, the thread pool, and the plans that run on them.

The package is also MXNet's `mx.runtime`, which is all that it exports.
"""

from glassnet.runtime._features import Feature, Features, feature_list

__all__ = ["Feature", "Features", "feature_list"]
