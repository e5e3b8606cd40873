"""Operators that read images at computed positions, and that prepare images."""
