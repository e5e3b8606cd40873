"""Samplers and data sets beyond the core set."""

from . import text
from .sampler import IntervalSampler
from .text import WikiText2, WikiText103

__all__ = ["IntervalSampler", "WikiText2", "WikiText103", "text"]
