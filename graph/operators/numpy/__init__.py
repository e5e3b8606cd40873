"""The operators of `mx.np`, under the names and with the attributes that MXNet's files give them.

Each is a line or two over a classic operator, over `general`, or over primitives. The registry
loads this package when it is first asked for a name that starts with `_np`.
"""
