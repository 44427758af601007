"""Telling NumPy arrays from CuPy arrays, without importing CuPy."""

import importlib
import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array


def is_on_gpu(array: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def gpu_module() -> Any:
    return importlib.import_module("gpu_dr.backend.checked_cupy")


def array_module(array: object) -> Any:
    return gpu_module() if is_on_gpu(array) else np


def to_host(array: Array) -> np.ndarray:
    return array.get() if is_on_gpu(array) else np.asarray(array)


def beside(other: object, array: Array, dtype: Any = None) -> Array:
    """`array` on the device that holds `other`, copied only if it must be."""
    if is_on_gpu(other):
        return array_module(other).asarray(array, dtype=dtype)
    return np.asarray(to_host(array), dtype=dtype)


def as_given(array: Array, on_gpu: bool) -> Array:
    """A result goes where its input was."""
    return gpu_module().asarray(array) if on_gpu else to_host(array)


def working_dtype(dtype: Any) -> np.dtype:
    """The smaller of float32 and float64 that holds every value of `dtype`."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)
