"""Reductions over runs of values that lie end to end."""

import numpy as np

from thalweg.kernels.runtime.jit import kernel


@kernel
def find_tops(values: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Fill out[i] with the places of run i's largest values, in falling order; -1 where it has too few above -inf."""
    first, wanted = 0, out.shape[1]
    for i in range(len(counts)):
        run, tops, bar = values[first : first + counts[i]], out[i], -np.inf
        for rank in range(wanted):
            tops[rank] = -1
        for place in range(len(run)):
            if run[place] > bar:
                rank = wanted - 1
                while rank and (tops[rank - 1] < 0 or run[tops[rank - 1]] < run[place]):
                    tops[rank], rank = tops[rank - 1], rank - 1
                tops[rank] = place
                bar = run[tops[-1]] if tops[-1] >= 0 else bar
        first += counts[i]
