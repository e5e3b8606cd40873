"""The CPU: its instruction set, the JIT, and the pool of threads that runs plans."""
