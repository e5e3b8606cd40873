"""What can be found out about a primitive graph without changing it."""
