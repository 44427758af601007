"""From inner products to squared distances to an RBF kernel, in place."""

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.threads import spans


def gram_to_squared_distances(gram: Array, row_norms: Array, column_norms: Array) -> Array:
    """Overwrite inner products with squared distances. The norms are squared, in float64."""
    xp = array_module(gram)
    for rows in spans(len(gram), 64):
        gram[rows] = xp.maximum(row_norms[rows, None] + column_norms - 2.0 * gram[rows], 0)
    return gram


def distances_to_kernel(squared: Array, gamma: float) -> Array:
    """Overwrite squared distances with `exp(-gamma * squared)`."""
    squared *= -float(gamma)
    return array_module(squared).exp(squared, out=squared)
