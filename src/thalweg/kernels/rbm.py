"""The inner loop of a restricted Boltzmann machine's exact partition function."""

import numpy as np

from thalweg.kernels.runtime.jit import kernel
from thalweg.kernels.runtime.views import padded, width, zero


@kernel
def products(high: np.ndarray, low: np.ndarray, out: np.ndarray) -> None:
    """out[i, j] = the product over d of 1 + high[i, d] low[d, j]. The rows of `low` are whole vectors."""
    size = low.shape[1]
    for j in range(size // width(low)):
        for i in range(len(high)):
            product = zero(padded(out, 0)) + 1.0
            for d in range(len(low)):
                product *= 1.0 + high[i, d] * padded(low, d * size)[j]
            padded(out, i * size)[j] = product
