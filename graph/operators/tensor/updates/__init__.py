"""The optimizers' update operators."""
