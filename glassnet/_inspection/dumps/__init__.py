"""Shows a network at each stage of its compilation.

`stages.describe` builds a `Description`, which has the same form at every stage, and `text`, `dot`
and `viewer` render one.
"""
