"""Numba code, the vector type, the compile cache and the threads that run them."""
