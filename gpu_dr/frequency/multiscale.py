"""POD with a constraint in frequency, from the Gram matrix: multiscale and filtered POD."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import scipy.fft

from gpu_dr.backend.arrays import Array, array_module, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import chose, stage
from gpu_dr.backend.threads import spans, thread_count
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import Stretch
from gpu_dr.errors import InputError, warn, whole_number
from gpu_dr.flow.phases import resolves_time
from gpu_dr.frequency.in_time import NOT_RESOLVED, even_stretches
from gpu_dr.io.stored.state_check import Numbers
from gpu_dr.methods import checks
from gpu_dr.methods.memory import matrix_bytes
from gpu_dr.methods.pod import POD
from gpu_dr.ops.eigen.largest import Eigenpairs, matrix_eigenpairs
from gpu_dr.ops.eigen.principal import row_products
from gpu_dr.ops.snapshots.view import Snapshots

_TRUSTED_IN_FLOAT32, _VISIBLE = 2e-5, 1e-13  # of the whole energy
_ROWS_AT_ONCE = 128


class _ConstrainedPOD(POD):
    """Temporal modes from a changed Gram matrix, and the snapshots' projections on those."""

    _FORM: ClassVar = POD._FORM | {"n_bridged": int, "time_resolved": bool}
    _NEEDS_TIMES, _MATRICES = True, 2
    center = True

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Not possible: the temporal modes need the whole record."""
        raise InputError(f"{type(self).__name__} needs the whole record at once. Call fit.")

    @abstractmethod
    def _temporal_modes(self, gram: Array, stretches: list[Stretch], data: Snapshots) -> Eigenpairs:
        """From the centred matrix of the stretches, with lost snapshots bridged, to overwrite."""

    def _stretches_for(self, n_kept: int, quiet: bool = True) -> list[Stretch]:
        return even_stretches(self, n_kept, quiet=quiet, needs_times=self._NEEDS_TIMES)

    def _check_settings(self, stack: Stack) -> None:
        checks.component_count(self.n_components, stack, len(stack) - 1)
        self._stretches_for(len(stack))

    def _check_memory(self, stack: Stack, device: Device) -> None:
        super()._check_memory(stack, device)
        n_bytes = self._MATRICES * matrix_bytes(len(stack), stack.dtype)
        device.require(n_bytes, f"{type(self).__name__} of {len(stack):,} snapshots")

    def _fit(self, data: Snapshots) -> None:
        chose("route", "Gram matrix")
        k, stretches = int(self.n_components), self._stretches_for(data.n)
        pairs, self._energy = data.in_enough_precision(lambda: self._solve(data, stretches, k))
        self._stretches_for(data.n, quiet=False)
        shares, temporal = _onto_kept(pairs.vectors, stretches)
        shares -= shares.mean(axis=1, keepdims=True)
        mixed = to_host(data.combine(np.vstack([shares, np.full(data.n, 1 / data.n)])))
        sizes = np.sqrt(row_products(mixed[:-1], data.space.weights).diagonal())
        self._order = order = np.argsort(-sizes.astype(np.float32), kind="stable")
        coordinates = (temporal.T * sizes)[:, order]
        signs = self._set_embedding(coordinates, sizes[order] ** 2, -np.inf)
        self._modes = mixed[order] * (signs / sizes[order]).astype(mixed.dtype)[:, None]
        self._spare_modes, self._spare_coordinates = self._modes[:0], coordinates[:, :0]
        self._average = mixed[-1].astype(np.float64) + data.space.reference
        self._centred, self._counts = True, None
        if not self.time_resolved_:
            warn(NOT_RESOLVED)

    def _solve(self, data: Snapshots, stretches: list[Stretch], k: int) -> tuple[Eigenpairs, float]:
        gram = data.take_gram()
        means = gram.mean(axis=1, dtype=np.float64)
        gram -= means.astype(gram.dtype)
        gram -= (means - means.mean()).astype(gram.dtype)[:, None]
        energy = float(gram.diagonal().sum(dtype=np.float64))

        def products(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
            return to_host(gram[to_device_of(gram, earlier), to_device_of(gram, later)])

        self.time_resolved_ = resolves_time(products, stretches)
        with stage("filter in time"):
            pairs = self._temporal_modes(_bridged(gram, stretches), stretches, data)
        spread = float(data.norms.sum())
        if len(pairs.values) < k or pairs.values[k - 1] < _TRUSTED_IN_FLOAT32 * spread:
            data.ask_for_float64()
        checks.enough_eigenvalues(k, int((pairs.values > _VISIBLE * spread).sum()))
        return pairs.first(k), energy

    def _encode_prepared(self, queries: Snapshots) -> np.ndarray:
        """By least squares, as the spatial modes are not orthogonal."""
        overlaps = row_products(self._modes, self._space.weights)
        return super()._encode_prepared(queries) @ np.linalg.pinv(overlaps, 1e-7, hermitian=True)


class MultiscalePOD(_ConstrainedPOD):
    """Multiscale POD: the modes of most energy that each keep to one band of frequencies.

    The bands are cut sharply from the cosine transform of each stretch, so their temporal modes
    are orthogonal. The spatial modes have unit norm but are not, and `encode` fits them by least
    squares. It holds the Gram matrix, 4 n² bytes for n snapshots.

    Args:
        n_components: The number of modes, over all bands.
        splits: The rising frequencies between the bands, in cycles for each unit of `dt`.
        weights: As for `POD`, and so are the settings after it.

    Attributes:
        bands_: `(n_components, 2)`: the band of each mode. The other attributes are `POD`'s.
        n_bridged_: How many lost snapshots were interpolated.
        time_resolved_: False if successive snapshots are independent.

    Raises:
        InputError: From `fit`, if the record has no `dt` or uneven times, or a split lies beyond
            half the sampling rate.

    References:
        Mendez, Balabane and Buchlin, Journal of Fluid Mechanics 870, 2019.

    Examples:
        >>> mpod = dr.MultiscalePOD(3, splits=[200, 700]).fit(dr.transient_wake(400))
        >>> mpod.bands_.round().tolist()
        [[0.0, 200.0], [200.0, 700.0], [200.0, 700.0]]
    """

    _FORM: ClassVar = _ConstrainedPOD._FORM | {"bands": Numbers("f", "k 2", least=0)}

    def __init__(
        self,
        n_components: int = 10,
        splits: Sequence[float] = (),
        *,
        weights: Any = "grid",
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.splits = splits
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    @property
    def bands_(self) -> np.ndarray:
        return self._bands.copy()

    def _check_settings(self, stack: Stack) -> None:
        super()._check_settings(stack)
        self._edges(self._stretches_for(len(stack))[0].step)

    def _edges(self, step: float) -> np.ndarray:
        try:
            edges = np.array([0, *np.atleast_1d(self.splits), 0.5 / step], float)
        except (TypeError, ValueError):
            edges = np.zeros(2)
        if len(edges) < 3 or not (np.diff(edges) > 0).all():
            raise InputError(
                f"splits must be one or more rising frequencies between 0 and {0.5 / step:.6g}, "
                f"which is half the sampling rate, not {self.splits!r}."
            )
        return edges

    def _fit(self, data: Snapshots) -> None:
        super()._fit(data)
        self._bands: np.ndarray = self._bands[self._order]

    def _temporal_modes(self, gram: Array, stretches: list[Stretch], data: Snapshots) -> Eigenpairs:
        step, k, places = stretches[0].step, int(self.n_components), _places(stretches)
        frequencies = np.concatenate([np.arange(len(s)) / (2 * step * len(s)) for s in stretches])
        for place in places:
            gram[:, place] = _cosines(gram[:, place], 1)
        for place in places:
            gram[place] = _cosines(gram[place], 0)
        bands = [
            (band, np.flatnonzero((frequencies >= band[0]) & (frequencies < band[1])))
            for band in pairwise(self._edges(step))
        ]
        energies, found = to_host(gram.diagonal()), list[tuple[float, Any, np.ndarray]]()
        for band, lines in sorted(bands, key=lambda each: -energies[each[1]].sum()):
            if not len(lines) or (len(found) == k and energies[lines].sum() < found[-1][0]):
                continue
            within = to_device_of(gram, lines)
            block = gram.take(within, 0).take(within, 1)
            pairs = matrix_eigenpairs(block, min(k, len(lines)), data.device, data.eps)
            vectors = np.zeros((len(pairs.values), len(gram)))
            vectors[:, lines] = pairs.vectors
            found += zip(pairs.values, [band] * len(vectors), vectors, strict=True)
            found = sorted(found, key=lambda mode: -mode[0])[:k]
        values, self._bands, vectors = map(np.array, zip(*found, strict=True))
        in_time = [scipy.fft.idct(vectors[:, place], norm="ortho") for place in places]
        return Eigenpairs(values, np.hstack(in_time))


class FilteredPOD(_ConstrainedPOD):
    """Filtered POD, which Sieber and co-workers call spectral POD: POD with a smoothed Gram matrix.

    The matrix is averaged along its diagonals, so each mode keeps to a band about
    `1 / filter_size` of the sampling rate wide, and weak oscillations come out as clean pairs.
    The filter ends with each stretch. The temporal modes are orthonormal; the spatial modes have
    unit norm, and `encode` fits them by least squares. It holds two matrices of 4 n² bytes.

    Args:
        n_components: The number of modes.
        filter_size: How many snapshots the filter reaches to each side: one or two periods of the
            oscillation of interest. 0 gives POD.
        window: "gaussian", "box", or the filter's own weights, which then set its size.
        weights: As for `POD`, and so are the settings after it.

    Attributes:
        n_bridged_: How many lost snapshots were interpolated. The other attributes are `POD`'s.
        time_resolved_: False if successive snapshots are independent.

    Raises:
        InputError: From `fit`, if the times are uneven, or the filter is longer than the record.

    References:
        Sieber, Paschereit and Oberleithner, Journal of Fluid Mechanics 792, 2016.

    Examples:
        >>> fpod = dr.FilteredPOD(4, filter_size=10).fit(dr.transient_wake(2000)[:500])
        >>> [round(pair.frequency, -1) for pair in fpod.pairs()]
        [460.0, 910.0]
    """

    _NEEDS_TIMES, _MATRICES = False, 3

    def __init__(
        self,
        n_components: int = 10,
        filter_size: int = 25,
        window: Any = "gaussian",
        *,
        weights: Any = "grid",
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.filter_size = filter_size
        self.window = window
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    def _check_settings(self, stack: Stack) -> None:
        super()._check_settings(stack)
        whole_number("filter_size", self.filter_size, least=0)
        longest = max(map(len, self._stretches_for(len(stack))))
        if self.filter_size >= longest and isinstance(self.window, str):
            raise InputError(
                f"filter_size={self.filter_size} reaches beyond the longest stretch of the record, "
                f"which has {longest:,} snapshots. Use one or two periods of the flow."
            )
        self._taps()

    def _taps(self) -> np.ndarray:
        if isinstance(self.window, str):
            # Sieber's Gaussian, whose cut-off is that of a box of half its length.
            reach = {"gaussian": 2.285, "box": 0.0}.get(self.window, np.nan)
            taps = np.exp(-(np.linspace(-reach, reach, 2 * self.filter_size + 1) ** 2))
        else:
            taps = np.atleast_1d(np.asarray(self.window, float))
        if taps.ndim != 1 or not (np.isfinite(taps).all() and taps.sum() > 0):
            raise InputError(
                f'window must be "gaussian", "box" or positive weights, not {self.window!r}.'
            )
        return taps / taps.sum()

    def _temporal_modes(self, gram: Array, stretches: list[Stretch], data: Snapshots) -> Eigenpairs:
        xp, taps, places = array_module(gram), self._taps(), _places(stretches)
        filtered = xp.empty_like(gram)
        for rows in places:
            for columns in places:
                _smooth_diagonals(gram[rows, columns], taps, filtered[rows, columns], data.device)
        return matrix_eigenpairs(filtered, int(self.n_components), data.device, data.eps)


def _places(stretches: list[Stretch]) -> list[slice]:
    edges = np.cumsum([0, *map(len, stretches)]).tolist()
    return [slice(*ends) for ends in pairwise(edges)]


def _bridged(gram: Array, stretches: list[Stretch]) -> Array:
    """The Gram matrix that the snapshots would have with the lost ones interpolated."""
    if not any(stretch.n_bridged for stretch in stretches):
        return gram
    before, share = np.concatenate([stretch.neighbours() for stretch in stretches], axis=1)
    lost = np.flatnonzero(share)
    rows, share = (
        to_device_of(gram, before.astype(int)),
        to_device_of(gram, share[lost, None], gram.dtype),
    )
    lost = to_device_of(gram, lost)
    for _ in range(2):
        gram, earlier = gram.take(rows, 0), gram
        gram[lost] += share * (earlier[rows[lost] + 1] - gram[lost])
        gram = array_module(gram).ascontiguousarray(gram.T)
    return gram


def _onto_kept(vectors: np.ndarray, stretches: list[Stretch]) -> tuple[np.ndarray, np.ndarray]:
    """Of modes over all steps: each kept snapshot's share in them, and their values there."""
    before, share = np.concatenate([stretch.neighbours() for stretch in stretches], axis=1)
    kept = share == 0
    shares = np.zeros((int(kept.sum()) + 1, len(vectors)))
    np.add.at(shares, before.astype(int), (vectors * (1 - share)).T)
    np.add.at(shares, before.astype(int) + 1, (vectors * share).T)
    return shares[:-1].T, vectors[:, kept]


def _cosines(matrix: Array, axis: int) -> Array:
    if array_module(matrix) is np:
        return scipy.fft.dct(
            matrix, axis=axis, norm="ortho", overwrite_x=True, workers=thread_count()
        )
    from cupyx.scipy.fft import dct

    return dct(matrix, axis=axis, norm="ortho")


def _smooth_diagonals(matrix: Array, taps: np.ndarray, out: Array, device: Device) -> None:
    """Each band of rows is sheared, so that its diagonals are columns and one product serves."""
    xp, (n_rows, n_columns), reach = array_module(matrix), matrix.shape, len(taps) // 2

    def smooth(band: slice) -> None:
        height = band.stop - band.start
        depth, first = height + len(taps) - 1, band.start - reach
        width = n_columns + depth  # the zeros beside each row are what lies beyond the edges
        flat = xp.zeros(depth * (width + 1) + width, matrix.dtype)
        seen = slice(max(first, 0), min(first + depth, n_rows))
        rows = flat[: depth * width].reshape(depth, width)
        rows[seen.start - first : seen.stop - first, depth:] = matrix[seen]
        weights = np.zeros((height, depth))
        weights[np.arange(height)[:, None], np.arange(height)[:, None] + np.arange(len(taps))] = (
            taps
        )
        sheared = flat[: depth * (width + 1)].reshape(depth, width + 1)
        found = (to_device_of(matrix, weights, matrix.dtype) @ sheared).ravel()
        found = xp.concatenate([found, xp.zeros(depth, found.dtype)])[depth - reach :]
        out[band] = found[: height * width].reshape(height, width)[:, :n_columns]

    device.map(smooth, spans(n_rows, _ROWS_AT_ONCE * (8 if device.is_gpu else 1)))
