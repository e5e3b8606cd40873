"""Operators that run other code or whose sizes depend on data: loops, branches, `Custom`, masks."""
