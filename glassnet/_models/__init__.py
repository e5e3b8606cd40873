"""A saved model's files, as a symbol and NDArrays."""
