"""Fused groups in, kernels and their launches out. Runs nothing."""
