"""Networks that run at any input types, tracing and compiling when they must."""
