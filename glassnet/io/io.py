"""Where MXNet defines the names of `mx.io`; some programs import them from here."""

from glassnet.io import *  # noqa: F403
