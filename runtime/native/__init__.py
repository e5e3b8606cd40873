"""Machine code and what runs it: the JIT and its cache, the thread pool, plans and their memory."""
