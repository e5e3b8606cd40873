"""Loads and runs plans, on any device. Nothing here imports what makes one."""
