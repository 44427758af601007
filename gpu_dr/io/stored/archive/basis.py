"""What all snapshots share: the base, the points that are never valid, and the modes."""

from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.io.stored.archive import blocks
from gpu_dr.io.stored.archive.deflate import deflate, inflate, join_parts, split_parts
from gpu_dr.io.stored.archive.layout import Layout
from gpu_dr.io.stored.archive.transform import Tiling

WIDEST_BASE = 2.0**40  # in steps; beyond it, rounding in the transform would show


@dataclass(frozen=True, eq=False)
class Basis:
    base: np.ndarray  # the mean snapshot, or a median
    missing: np.ndarray
    modes: np.ndarray  # (rank, points), each of norm 1 or 0
    unit: np.ndarray | float  # of modes and residual: the scale, times each point's relief


def relief_levels(relief: np.ndarray) -> np.ndarray:
    """For each region, the steps of 2^(1/8) by which it lies above the faintest."""
    return np.rint(8 * np.log2(relief / relief.min())).clip(0, 255).astype(np.uint8)


def relief_of(regions: Tiling, faintest: float, levels: np.ndarray) -> np.ndarray:
    return regions.spread(faintest * 2 ** (levels / 8))


def encode_basis(
    layout: Layout,
    base: np.ndarray,
    missing: np.ndarray,
    modes: np.ndarray,
    levels: np.ndarray | None,
    *,
    exact: bool,
) -> bytes:
    """`modes` come times their singular values, so one step gives each the bits that it earns."""
    if not exact and np.abs(base).max() < WIDEST_BASE * layout.base_step:
        coded_base = blocks.encode_block(base[None], layout.tiling, layout.base_step)
    else:
        coded_base = blocks.encode_exact_block(base[None])
    coded_modes = map_parallel(
        lambda span: blocks.encode_block(modes[span], layout.tiling, layout.step), _batches(layout)
    )
    parts = [coded_base, blocks.encode_mask(missing, layout.tiling), *coded_modes]
    return join_parts(parts if levels is None else [*parts, deflate(levels)])


def decode_basis(layout: Layout, data: bytes) -> Basis:
    batches = _batches(layout)
    coded_base, coded_missing, *coded_modes = split_parts(
        data, 2 + len(batches) + bool(layout.relief)
    )
    unit: np.ndarray | float = layout.scale
    if layout.relief:
        levels = inflate(coded_modes.pop(), layout.regions.n_tiles)[0]
        unit = relief_of(layout.regions, layout.scale * layout.relief, levels).astype(layout.real)
    base = blocks.decode_block(coded_base, 1, layout.tiling, layout.base_step, np.dtype(float))
    modes = np.empty((layout.rank, layout.n_points), layout.real)
    for span, coded in zip(batches, coded_modes, strict=True):
        batch = blocks.decode_block(coded, len(modes[span]), layout.tiling, 1.0, layout.real)
        norms = np.sqrt(np.einsum("ij,ij->i", batch, batch, dtype=float))
        modes[span] = batch / np.where(norms > 0, norms, 1).astype(layout.real)[:, None]
    missing = blocks.decode_mask(coded_missing, 1, layout.tiling)[0]
    return Basis(base[0].astype(layout.real), missing, modes, unit)


def _batches(layout: Layout) -> list[slice]:
    return spans(layout.rank, layout.group)
