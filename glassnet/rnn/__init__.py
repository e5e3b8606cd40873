"""`mx.rnn`: recurrent cells that unroll into symbols, and batches of sentences for them."""

# ruff: noqa: F403

from .io import *
from .rnn import *
from .rnn_cell import *
