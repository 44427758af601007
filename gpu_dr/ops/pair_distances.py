"""Exact squared distances of chosen pairs of rows."""

import numpy as np

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.threads import spans


def pair_squared_distances(queries: Array, points: Array, rows: Array, columns: Array) -> Array:
    """`|queries[rows[i]] - points[columns[i]]|²` in float64, from direct differences."""
    out = array_module(points).empty(len(rows), np.float64)
    for pairs in spans(len(rows), 2**16 // max(1, points.shape[1])):
        differences = queries[rows[pairs]].astype(np.float64) - points[columns[pairs]]
        out[pairs] = (differences * differences).sum(axis=1)
    return out
