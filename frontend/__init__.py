"""MXNet 1.x's API on a graph compiler."""
