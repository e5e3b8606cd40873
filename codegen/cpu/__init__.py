"""The CPU's kernel templates."""
