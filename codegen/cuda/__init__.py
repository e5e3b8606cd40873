"""The schedule of a group on a GPU's blocks and threads, and the loop IR as CUDA C++."""
