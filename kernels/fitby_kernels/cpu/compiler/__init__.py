"""The only package that imports Numba: how kernels are compiled, and the instructions they use."""
