"""Turns a graph into steps over buffers, whose kernels come from a back end."""
