"""The fuzzer of file formats."""
