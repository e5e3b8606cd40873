"""A schedule as instructions over memory, on any device."""
