"""Resizing, cropping and recolouring on NumPy arrays, for `mx.image` and `mx.io` alike."""
