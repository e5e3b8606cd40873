"""Reading, changing and batching images: `mx.image`."""

from . import detection, image  # noqa: F401
from .detection import *  # noqa: F403
from .image import *  # noqa: F403

det = detection
