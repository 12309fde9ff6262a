"""What kernels stand on: compiling, vectors and threads."""
