"""Matmuls, convolutions and their gradients, as products of tiles."""
