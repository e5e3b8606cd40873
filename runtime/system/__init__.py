"""All that depends on the operating system. Both sides define these names, and `posix` explains.

Only the hooks around a fork stand lower, in `_support.forking`, as the graph's locks need them.
"""

import sys

if sys.platform == "win32":
    from glassnet.runtime.system.windows import *  # noqa: F403
else:
    from glassnet.runtime.system.posix import *  # noqa: F403

# ruff: noqa: F405
__all__ = [
    "CLOCK", "HAS_JITLINK", "KILL", "START_METHOD", "allow_matrix_registers", "allowed_cores",
    "can_map", "copy_access", "cpu_quota", "discard", "has_arm_dot_products", "initialize_lock",
    "is_trusted", "level_2_bytes", "memory_budgets", "now", "read_at", "read_into", "renamable",
    "start_thread", "thread_functions",
]  # fmt: skip
