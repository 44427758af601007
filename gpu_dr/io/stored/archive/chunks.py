"""A run of snapshots as one piece: their coefficients, then a few parts for each group."""

import numpy as np

from gpu_dr.backend.threads import spans
from gpu_dr.data.source import as_slice
from gpu_dr.io.stored.archive import blocks
from gpu_dr.io.stored.archive.basis import Basis
from gpu_dr.io.stored.archive.deflate import join_parts, split_parts
from gpu_dr.io.stored.archive.layout import Layout
from gpu_dr.io.stored.archive.levels import Levels, decode_levels, encode_levels

_GAP_REFITS = 3
_PRODUCT_VALUES = 2**20  # a thinner product waits for the modes to come from memory


def scaled_difference(
    rows: np.ndarray, other: np.ndarray, scale: np.ndarray | float, excluded: np.ndarray | None
) -> np.ndarray:
    """`(rows - other) / scale` in the type of `other`, and zero where excluded."""
    with np.errstate(over="ignore", invalid="ignore"):
        difference = np.subtract(rows, other, dtype=other.dtype)
        difference /= scale
    if excluded is not None:
        difference[excluded] = 0
    return difference


class ChunkEncoder:
    """Codes against the basis as a reader will see it, so the residual mends its rounding."""

    def __init__(
        self, layout: Layout, basis: Basis, offset: np.ndarray, residual_in_time: bool
    ) -> None:
        """`offset` is the base less the mean, over the unit. Coefficients are about the mean."""
        self.layout, self.basis, self.residual_in_time = layout, basis, residual_in_time
        overlaps = (basis.modes @ basis.modes.T).astype(float)
        self._unmix = np.linalg.pinv(overlaps, 1e-3, hermitian=True).astype(layout.real)
        self._shift = basis.modes @ offset

    def encode(self, snapshots: np.ndarray, excluded: np.ndarray | None) -> bytes:
        """`excluded` marks gaps, and outliers to be kept bit for bit."""
        layout = self.layout
        residual = scaled_difference(snapshots, self.basis.base, self.basis.unit, excluded)
        parts = [b""]
        if layout.rank:
            parts[0] = self._encode_coefficients(self._project(residual, excluded))
            residual -= _decode_coefficients(layout, parts[0], len(residual)) @ self.basis.modes
            if excluded is not None:
                residual[excluded] = 0
        for span in spans(len(snapshots), layout.group):
            rows = residual[span]
            coded = blocks.encode_block(rows, layout.tiling, layout.step, self.residual_in_time)
            parts.append(coded)
            if excluded is None:
                parts += [b"", b""]
            else:
                gaps = np.isnan(snapshots[span])
                parts.append(blocks.encode_mask(gaps ^ self.basis.missing, layout.tiling))
                parts.append(blocks.encode_outliers(snapshots[span], excluded[span] & ~gaps))
            if layout.correction:
                rows -= blocks.decode_block(
                    coded, len(rows), layout.tiling, layout.step, rows.dtype
                )
                parts.append(self._corrections(rows, None if excluded is None else excluded[span]))
        return join_parts(parts)

    def _corrections(self, left: np.ndarray, excluded: np.ndarray | None) -> bytes:
        left *= self.basis.unit / self.layout.correction
        if excluded is not None:
            left[excluded] = 0
        positions = np.flatnonzero(np.abs(left) > 0.5)
        levels = Levels(positions, np.rint(left.reshape(-1)[positions]))
        return encode_levels(levels) if len(positions) else b""

    def _project(self, rows: np.ndarray, excluded: np.ndarray | None) -> np.ndarray:
        modes = self.basis.modes
        coefficients = (rows @ modes.T + self._shift) @ self._unmix
        if excluded is not None and (excluded & ~self.basis.missing).any():
            for _ in range(_GAP_REFITS):
                filled = np.where(excluded, coefficients @ modes, rows)
                coefficients = (filled @ modes.T + self._shift) @ self._unmix
        return coefficients

    def _encode_coefficients(self, coefficients: np.ndarray) -> bytes:
        tiling, step = self.layout.coefficient_tiling, self.layout.step
        ways = (
            blocks.encode_block(coefficients, tiling, step, in_time) for in_time in (False, True)
        )
        return min(ways, key=len)


def decode_chunk(
    layout: Layout,
    basis: Basis,
    data: bytes,
    n: int,
    rows: np.ndarray,
    points: slice,
    out: np.ndarray,
) -> None:
    """Write chosen `rows` of a chunk of `n` to `out`. Only their groups are decoded.

    Products always span the same rows, so a snapshot has the same bits however it is asked for.
    """
    groups = spans(n, layout.group)
    per_group = 3 + bool(layout.correction)
    coded_coefficients, *parts = split_parts(data, 1 + per_group * len(groups))
    coefficients = _decode_coefficients(layout, coded_coefficients, n)
    numbers, within = np.divmod(rows, layout.group)
    batch = max(1, _PRODUCT_VALUES // (layout.group * layout.n_points))
    for first in np.unique(numbers // batch) * batch:
        start = groups[first].start
        smooth = np.dot(coefficients[start : start + batch * layout.group], basis.modes)
        for number in np.intersect1d(numbers, first + np.arange(batch)):
            own = smooth[groups[number].start - start :][: layout.group]
            own_parts = parts[per_group * number : per_group * (number + 1)]
            group, chosen = _finish_group(layout, basis, own, *own_parts), numbers == number
            wanted, places = (
                _as_index(index) for index in (within[chosen], np.flatnonzero(chosen))
            )
            out[places] = group[wanted, points]


def _as_index(numbers: np.ndarray) -> slice | np.ndarray:
    """A slice where one will do, which saves a copy."""
    return as_slice(numbers) or numbers


def _decode_coefficients(layout: Layout, data: bytes, n: int) -> np.ndarray:
    if not layout.rank:
        return np.empty((n, 0), layout.real)
    return blocks.decode_block(data, n, layout.coefficient_tiling, layout.step, layout.real)


def _finish_group(
    layout: Layout,
    basis: Basis,
    values: np.ndarray,
    residual: bytes,
    gaps: bytes,
    outliers: bytes,
    corrections: bytes = b"",
) -> np.ndarray:
    """`values` are what the modes give, and are overwritten."""
    if residual:
        values += blocks.decode_block(
            residual, len(values), layout.tiling, layout.step, layout.real
        )
    values *= basis.unit
    if corrections:
        levels = decode_levels(corrections, values.size)
        values.reshape(-1)[levels.positions] += layout.correction * levels.values
    values += basis.base
    np.clip(values, layout.low, layout.high, out=values)
    if np.dtype(layout.dtype).kind != "f":
        np.rint(values, out=values)
    values = values.astype(layout.dtype, copy=False)
    if gaps or basis.missing.any():
        values[blocks.decode_mask(gaps, len(values), layout.tiling) ^ basis.missing] = np.nan
    blocks.restore_outliers(outliers, values)
    return values
