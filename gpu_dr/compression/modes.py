"""POD modes of a bounded sample of snapshots, so that a long record costs no more."""

from dataclasses import dataclass, replace

import numpy as np

from gpu_dr.backend.arrays import Array, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.compression.record import Record
from gpu_dr.compression.survey import Survey
from gpu_dr.io.stored.archive.layout import highest_rank
from gpu_dr.ops.eigen.largest import dense_eigenpairs
from gpu_dr.ops.products.short_sums import inner_products

_SAMPLE = 1024
_SAMPLE_VALUES = 2**26
_SMALLEST_SAMPLE = 16
_MEDIAN_SAMPLE, _MEDIAN_POINTS = 64, 4096
_GAP_REFITS = 2
_ABOVE_NOISE = 3  # times the median energy


@dataclass(frozen=True, eq=False)
class Modes:
    shapes: np.ndarray  # orthonormal rows
    weights: np.ndarray  # singular values, as the whole record would give them
    n_clear: int  # leading modes that stand clear of the noise, and so can fill gaps
    offsets: np.ndarray  # rows to choose from, of what to store as the base less the mean

    def fill(self, rows: np.ndarray, gaps: np.ndarray) -> None:
        clear = self.shapes[: self.n_clear]
        for _ in range(_GAP_REFITS + 1):
            np.copyto(rows, rows @ clear.T @ clear, where=gaps)


def find_modes(record: Record, survey: Survey, real: np.dtype, device: Device) -> Modes:
    n, n_points = len(record.stack), record.stack.n_points
    wanted = min(_SAMPLE, max(_SMALLEST_SAMPLE, _SAMPLE_VALUES // n_points))
    count = record.affordable(wanted, bytes_per_value=3 * real.itemsize)
    count = min(count, max(1, int((record.host.memory_limit / 64) ** 0.5)))  # its Gram matrix
    # One from each of `count` equal spans, at random: even steps could alias with the flow.
    edges = np.arange(count + 1) * n // count
    frames = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    sample, gaps = np.empty((count, n_points), real), np.zeros((count, n_points), bool)

    def read(span: slice) -> None:
        sample[span], excluded = survey.fluctuation(record.read(frames[span]), real)
        if excluded is not None:
            gaps[span] = excluded & ~survey.missing

    with stage("find modes"):
        map_parallel(read, spans(count, record.chunk))
        if 3 * sample.nbytes > device.spare:
            device = record.host
        modes = _pod(device.put(sample), n)
        for _ in range(_GAP_REFITS if gaps.any() else 0):
            for span in spans(count, record.chunk):
                modes.fill(sample[span], gaps[span])
            modes = _pod(device.put(sample), n)
        return replace(modes, offsets=_offsets(sample[:: -(-count // _MEDIAN_SAMPLE)], modes))


def _offsets(rows: np.ndarray, modes: Modes) -> np.ndarray:
    """Zero; the median; and the median of what the clear modes leave.

    Between particles an image equals its median, not its mean, and zeros cost almost nothing.
    """
    clear = modes.shapes[: modes.n_clear]
    coefficients = rows @ clear.T
    offsets = np.zeros((3 if len(clear) else 2, rows.shape[1]), rows.dtype)

    def find(points: slice) -> None:
        series = np.array(rows[:, points].T, order="C")
        offsets[1, points] = np.sort(series)[:, (len(rows) - 1) // 2]
        if len(clear):
            series -= clear[:, points].T @ coefficients.T
            offsets[2, points] = np.sort(series)[:, (len(rows) - 1) // 2]

    map_parallel(find, spans(rows.shape[1], _MEDIAN_POINTS))
    return offsets


def _pod(sample: Array, n_snapshots: int) -> Modes:
    count, n_points = sample.shape
    tall = count > n_points
    rows = sample.T if tall else sample
    pairs = dense_eigenpairs(inner_products(rows, rows), len(rows))
    energies = pairs.values
    resolved = int(np.count_nonzero(energies > 16 * np.finfo(sample.dtype).eps * energies[0]))
    rank = min(resolved, highest_rank(n_points), max(1, len(energies) // 2))
    weights = np.sqrt(energies[:rank]).astype(sample.dtype)
    shapes = pairs.vectors[:rank].astype(sample.dtype)
    if not tall:
        shapes = to_host(to_device_of(sample, shapes / weights[:, None]) @ sample)
    n_clear = np.count_nonzero(energies[:rank] > _ABOVE_NOISE * np.median(energies))
    return Modes(shapes, weights * (n_snapshots / count) ** 0.5, int(n_clear), shapes[:0])
