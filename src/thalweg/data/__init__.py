"""Files and users' arrays to the matrices that kernels take, and back."""
