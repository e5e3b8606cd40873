"""Devices, their memory, and the arrays in it."""
