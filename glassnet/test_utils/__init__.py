"""Helpers for programs' own tests: `mx.test_utils`."""

# Test files take their modules from `from mxnet.test_utils import *`, so there is no `__all__`.
# ruff: noqa: F401, F403

import logging
import os
import sys
import time
from collections import OrderedDict

import numpy as np
import numpy.random as rnd
import numpy.testing as npt

import glassnet as mx
from glassnet.context import Context, current_context
from glassnet.ndarray import array
from glassnet.runtime import Features
from glassnet.symbol import Symbol
from glassnet.util import getenv, setenv, use_np

from ._checkers import *
from ._comparison import *
from ._downloads import *
from ._harness import *
from ._matrices import *
from ._samples import *
from ._sparse import *
from ._statistics import *
from ._training import *
