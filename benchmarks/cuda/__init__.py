"""Tools for tuning the CUDA kernels."""
