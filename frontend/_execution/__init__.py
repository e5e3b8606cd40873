"""What executors are made of: bound arrays, their programs, and the backward pass."""
