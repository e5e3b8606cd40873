"""NVIDIA GPUs, through CuPy and NVRTC. Both are imported when a GPU is first asked for."""
