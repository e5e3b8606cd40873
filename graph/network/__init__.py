"""Operator graphs as users write them: nodes, symbol JSON, inference and lowering."""
