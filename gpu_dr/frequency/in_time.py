"""What the decompositions in time share: even stretches, and sums of complex modes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpu_dr.backend.arrays import Array, to_device_of, to_host
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ComputedSource
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import LONGEST_BRIDGE, Stretch, checked_stretches
from gpu_dr.errors import warn
from gpu_dr.methods.fitted import SnapshotModel
from gpu_dr.ops.snapshots.space import Space

NOT_RESOLVED = (
    "This record is not time-resolved: a snapshot says no more than chance of the next ones. Its "
    "frequencies mean nothing, so use POD."
)


def even_stretches(
    model: SnapshotModel, n_kept: int, *, quiet: bool = False, needs_times: bool = True
) -> list[Stretch]:
    """Of the record that a model is being fitted on. Unless `quiet`, it notes what was bridged."""
    n, name = n_kept + len(model.lost_), type(model).__name__
    stretches = checked_stretches(model._metadata, n, model.lost_, name, needs_times)
    if quiet:
        return stretches
    model.n_bridged_ = count = sum(stretch.n_bridged for stretch in stretches)  # type: ignore[attr-defined]
    if count:
        warn(f"{count:,} lost snapshots were bridged, none in a gap of over {LONGEST_BRIDGE}.")
    if len(stretches) > len(np.unique(model._metadata.runs_of(n))):
        warn(
            f"Gaps of over {LONGEST_BRIDGE} snapshots split the record into {len(stretches):,} "
            f"stretches, which {name} keeps apart."
        )
    return stretches


def as_pairs(values: np.ndarray) -> np.ndarray:
    """Complex values as a model file holds them: with a last axis of two parts."""
    return np.stack([values.real, values.imag], axis=-1)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pairs).view(np.result_type(pairs.dtype, np.complex64))[..., 0]


def expansion(
    model: SnapshotModel,
    strengths: Callable[[np.ndarray], np.ndarray],
    modes: np.ndarray,
    origin: np.ndarray,
    metadata: Metadata,
    n: int,
) -> Stack:
    """Lazy snapshots: `origin` and the real part of `strengths(frames) @ modes`."""
    device, dtype = model._device(), model._dtype
    basis = device.put(np.vstack([modes.real, -modes.imag, origin], dtype=dtype))
    compute = partial(_summed, strengths, basis, model._space)
    source = ComputedSource(compute, (n, *model._space.shape), dtype)
    source.memory_limit, source.bytes_to_travel = device.memory_limit, basis.nbytes
    return Stack(source, metadata)


def _summed(
    strengths: Callable[[np.ndarray], np.ndarray], basis: Array, space: Space, frames: np.ndarray
) -> np.ndarray:
    if not len(frames):
        return np.empty((0, *space.shape), basis.dtype)
    found = strengths(frames)
    rows = np.column_stack([found.real, found.imag, np.ones(len(found))])
    return space.shaped(to_host(to_device_of(basis, rows, basis.dtype) @ basis))
