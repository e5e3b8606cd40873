"""A job of several processes, over MPI."""
