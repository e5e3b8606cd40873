"""Samplers beyond the core set."""

from .sampler import IntervalSampler

__all__ = ["IntervalSampler"]
