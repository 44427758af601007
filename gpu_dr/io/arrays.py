"""Arrays of any library as stacks, without copying them."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import Array, is_on_gpu
from gpu_dr.backend.cluster import Cluster
from gpu_dr.backend.device import select_device
from gpu_dr.data.distributed import OnWorkers
from gpu_dr.data.memory_map import MemoryMapSource, map_behind
from gpu_dr.data.metadata import axes_of
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack
from gpu_dr.data.views import ChosenPoints, Reshaped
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
    if is_xarray(snapshots):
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


def is_xarray(values: Any) -> bool:
    return type(values).__module__.startswith("xarray.")


def arranged(snapshots: Any, **request: Any) -> Stack:
    """An array or a stack with its axes in order, by the arguments of `load` that name them."""
    from gpu_dr.io.readers.containers.catalog import Catalog, Entry
    from gpu_dr.io.readers.containers.labelled import from_xarray
    from gpu_dr.io.readers.containers.snapshots import lay_out

    if is_xarray(snapshots):
        return from_xarray(snapshots, **request)
    stack = as_stack(snapshots)
    if all(value is None for value in request.values()):
        return stack
    before, is_stack = stack.metadata, stack is snapshots
    if is_stack:
        own = axes_of(stack.kind, stack.shape[1:])
        request["axes"] = request["axes"] or (own and f"t{own}") or None
    entries = {axis: Entry.of(values) for axis, values in before.coordinates.items()}
    entries["the array"] = Entry(stack.shape, stack.dtype, list)
    layout = lay_out(Catalog(None, entries, default=("the array",)), **request)
    order, flipped, found = layout.arrangement.axes, layout.arrangement.flipped, layout.metadata
    if is_stack and order[0] != 0:
        raise InputError("A stack has time along its first axis, so axes must start with t.")
    array = (
        np.arange(stack.n_points).reshape(1, *stack.shape[1:]) if is_stack else as_array(snapshots)
    )
    kept = [axis for axis in order if axis is not None]
    array = array.transpose(*kept, *sorted(set(range(array.ndim)) - set(kept)))
    array = array[(None,) * (order[0] is None) + (...,) + (0,) * (array.ndim - len(kept))]
    array = array[tuple(slice(None, None, -1 if n in flipped else 1) for n in range(array.ndim))]
    if not is_stack:
        source = as_stack(array).source
        return Stack(
            source if source.shape == layout.shape else Reshaped(source, layout.shape), found
        )
    places = {"kind": found.kind, "x": found.x, "y": found.y, "z": found.z}
    names = (
        before.components if (found.kind, layout.shape[1]) == (stack.kind, stack.shape[1]) else None
    )
    metadata = replace(before, components=names or found.components, **places)  # type: ignore[arg-type]
    return Stack(ChosenPoints(stack.source, array.reshape(layout.shape[1:])), metadata)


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

    Returns:
        A stack that every job takes. Once the client has closed, this process reads it.

    Raises:
        DeviceError: If no scheduler answers, or it has no workers.

    Examples:
        >>> from distributed import Client
        >>> with Client(n_workers=1, processes=False, dashboard_address=None) as client:
        ...     dr.POD(2).fit(dr.distribute(dr.transient_wake(50), client)).embedding_.shape
        (50, 2)
    """
    stack = as_stack(snapshots)
    return Stack(OnWorkers(stack.source, Cluster.at(scheduler)), stack.metadata)
