"""Ways to look into a network: dumps of its compilation, and monitors of its runs."""
