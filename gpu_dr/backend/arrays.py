"""Telling NumPy arrays from CuPy arrays and moving between them. CuPy is imported on need."""

import importlib
import sys
from typing import Any

import numpy as np

type Array = Any  # a NumPy or a CuPy array
_LARGE_COPY = 2**20  # bytes: from here on, CuPy's own copies leave most of the link idle


def is_on_gpu(array: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def gpu_module() -> Any:
    return importlib.import_module("gpu_dr.backend.checked_cupy")


def array_module(array: object) -> Any:
    return gpu_module() if is_on_gpu(array) else np


def to_host(array: Array) -> np.ndarray:
    if not is_on_gpu(array):
        return np.asarray(array)
    if array.nbytes < _LARGE_COPY:
        return array.get()
    copy_into(out := np.empty(array.shape, array.dtype), array)
    return out


def to_gpu(array: Array, dtype: Any = None) -> Array:
    if not isinstance(array, np.ndarray) or array.nbytes < _LARGE_COPY:
        return gpu_module().asarray(array, dtype=dtype)
    if np.isfortran(array):
        return to_gpu(array.T, dtype).T
    out = gpu_module().empty(array.shape, np.dtype(dtype or array.dtype).newbyteorder("="))
    copy_into(out, array)
    return out


def copy_into(out: Array, array: Array) -> None:
    """`out[...] = array` for arrays of one shape, on whichever devices they lie."""
    up = is_on_gpu(out)
    if up == is_on_gpu(array) or array.nbytes < _LARGE_COPY or (up and not out.flags.c_contiguous):
        out[...] = to_device_of(out, array)
        return
    from gpu_dr.backend import transfers

    (transfers.upload if up else transfers.download)(array, out)


def to_device_of(other: object, array: Array, dtype: Any = None) -> Array:
    """`array` on the device that holds `other`, copied only if it must be."""
    return to_gpu(array, dtype) if is_on_gpu(other) else np.asarray(to_host(array), dtype=dtype)


def as_given(array: Array, on_gpu: bool) -> Array:
    """A result goes where its input was."""
    return to_gpu(array) if on_gpu else to_host(array)


def working_dtype(dtype: Any) -> np.dtype:
    """The smaller of float32 and float64 that holds every value of `dtype`."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)
