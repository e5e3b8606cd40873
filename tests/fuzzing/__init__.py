"""A differential fuzzer: compiled code against the NumPy interpreter. `make fuzz` runs it.

`growing` makes a `cases.Case` from a seed, with the nodes that `layers` propose. `checking` runs it
on a `machine` with guard pages, and holds each tensor against the `bounds` of sound rounding.
`campaign` does that in `workers`, and hands what fails to `shrinking`.
"""
