"""Arrays of any library as stacks, without copying them."""

import os
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, is_on_gpu
from gpu_dr.backend.cluster import Cluster
from gpu_dr.backend.device import select_device
from gpu_dr.data.distributed import _OnWorkers
from gpu_dr.data.memory_map import MemoryMapSource, map_behind
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import DeviceError, InputError

_DLPACK_CUDA = (2, 13)  # device and managed memory


def as_stack(snapshots: Any) -> Stack:
    """Any array of snapshots as a stack, without copying it."""
    if isinstance(snapshots, Stack):
        return snapshots
    if isinstance(snapshots, str | os.PathLike):
        raise InputError(f"Expected snapshots, not a path. Pass load({str(snapshots)!r}).")
    if hasattr(snapshots, "toarray"):
        raise InputError("Sparse input is not supported. Pass its toarray().")
    if type(snapshots).__module__.startswith("xarray."):
        from gpu_dr.io.readers.containers.labelled import from_xarray

        return from_xarray(snapshots)
    array = as_array(snapshots)
    if array.dtype == object:
        array = array.astype(np.float64)
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass real and imaginary parts as components.")
    if array.dtype.kind not in "biuf":
        raise InputError(f"Snapshots must hold numbers, not {array.dtype}.")
    if array.ndim < 2:
        raise InputError(
            f"Snapshots lie along the first axis, but this array has shape {array.shape}. "
            "Reshape your data: array[None] is one snapshot."
        )
    if _is_dask(array):
        from gpu_dr.data.distributed import DaskSource

        if np.isnan(array.shape).any():
            raise InputError("This Dask array's size is unknown. Call its compute_chunk_sizes().")
        return Stack(DaskSource(array, Cluster.current()))
    if (whole_map := map_behind(array)) is not None:
        return Stack(MemoryMapSource(array, whole_map))
    return Stack(ArraySource(array))


def _is_dask(values: Any) -> bool:
    return hasattr(values, "__dask_graph__") and hasattr(values, "numblocks")


def as_array(values: Any) -> Array:
    """NumPy, CuPy or Dask. Arrays of PyTorch, JAX and the like share memory through DLPack."""
    if is_on_gpu(values) or _is_dask(values):
        return values
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return np.asarray(values) if isinstance(values, np.matrix) else np.asanyarray(values)
    values = values.detach() if hasattr(values, "detach") else values
    try:
        on_cuda = values.__dlpack_device__()[0] in _DLPACK_CUDA
        return (select_device("cuda").xp if on_cuda else np).from_dlpack(values)
    except DeviceError:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"This {type(values).__name__} cannot be shared ({error}). "
            "Convert it to float32, on the CPU or one CUDA device."
        ) from error


def distribute(snapshots: Any, scheduler: Any) -> Stack:
    """The same snapshots, to be read and processed by the workers of a Dask cluster.

    Args:
        snapshots: A stack, whose files must have the same path on every worker, or an array.
        scheduler: An address such as "tcp://node1:8786", a Dask cluster or a client.
    """
    stack = as_stack(snapshots)
    return Stack(_OnWorkers(stack.source, Cluster.at(scheduler)), stack.metadata)
