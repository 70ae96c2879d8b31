"""A stand-in for a GPU, for tests alone.

The real host code runs, and CuPy's real transpiler turns the real kernels into CUDA C++. That code
is then built with g++ against `cuda.h`, and `cupy` itself is replaced by a strict imitation.
"""
