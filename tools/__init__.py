"""The `glassnet` command."""
