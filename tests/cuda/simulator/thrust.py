"""Thrust's sorting, through NumPy. It is machine code inside CuPy, so its wrappers are replaced."""

import math

import numpy as np

from tests.cuda.simulator.machine import Fault, machine


def _arrays(*layouts):
    """For each address, dtype and shape. A sort also takes as much again from the pool."""
    import cupy

    stream = cupy.cuda.get_current_stream().ptr
    cupy.cuda.alloc(sum(math.prod(shape) * np.dtype(dtype).itemsize for _, dtype, shape in layouts))
    with machine.lock:
        machine.note_launch("sort")
        return [
            machine.device_array(address, dtype, math.prod(shape), stream).reshape(shape)
            for address, dtype, shape in layouts
        ]


def _rising_only(descending):
    if descending:
        raise Fault("The simulator does not implement sorting downwards.")


def sort(dtype, data, keys, shape, descending=False):
    _rising_only(descending)
    _arrays((data, dtype, shape))[0].sort()


def argsort(dtype, indices, data, keys, shape, descending=False):
    _rising_only(descending)
    out, values = _arrays((indices, np.int64, shape), (data, dtype, shape))
    out[...] = values.argsort(kind="stable")


def lexsort(dtype, indices, keys, n_keys, n):
    out, values = _arrays((indices, np.int64, (n,)), (keys, dtype, (n_keys, n)))
    out[...] = np.lexsort(values)
