"""Storage, the JIT and its cache, the thread pool, and the plans that run on them."""
