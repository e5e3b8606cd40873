"""Rewrites of users' own nodes, which `glassnet.passes` offers."""
