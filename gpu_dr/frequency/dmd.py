"""Dynamic mode decomposition: modes that each grow or decay at one frequency."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import chose, stage
from gpu_dr.backend.threads import single_threaded_blas
from gpu_dr.data.metadata import at_times
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import Stretch
from gpu_dr.errors import InputError, warn, whole_number
from gpu_dr.flow.phases import lagged_pairs, resolves_time
from gpu_dr.frequency.exponentials import Rates, optimised
from gpu_dr.frequency.in_time import NOT_RESOLVED, as_complex, as_pairs, even_stretches, expansion
from gpu_dr.io.stored.state_check import Numbers, require
from gpu_dr.methods import checks, stored_form
from gpu_dr.methods.fitted import SnapshotModel
from gpu_dr.methods.memory import modes_bytes
from gpu_dr.methods.pod import project
from gpu_dr.ops.eigen.largest import block_size
from gpu_dr.ops.eigen.principal import SecondMoments, row_products
from gpu_dr.ops.snapshots.view import Snapshots

_METHODS = ("optimized", "exact")
_ABOVE_ROUNDING = 30  # times eps, for a direction's singular value


class DMD(SnapshotModel):
    """Dynamic mode decomposition: the record as a sum of modes, each with one exponential in time.

    The mean is kept, and is the mode whose frequency and growth rate are near 0. Runs, and the
    stretches between long gaps, share modes and rates, and each has amplitudes of its own.

    Args:
        n_components: The number of modes. A conjugate pair counts as two.
        method: "optimized" fits the exponentials to the whole record. "exact" maps each snapshot
            to the next, and takes noise for damping.
        weights: As for `POD`, and so are the settings after it.

    Attributes:
        frequencies_: In cycles for each unit of `dt`; one of each pair is negative. Modes come in
            order of their energy over the record.
        growth_rates_: In e-foldings for each unit of `dt`.
        eigenvalues_: The factor by which each mode changes in one step.
        amplitudes_: Not negative, at the first snapshot.
        modes_: `(n_components, *snapshot shape)`, complex, of unit norm under the weights.
        residuals_: The part of each mode's measured history that its exponential misses: near 0
            for a true mode, and near 1 for a spurious one.
        energies_: Each mode's mean squared amplitude over the record.
        n_bridged_: How many lost snapshots the fit stepped over. It needs none interpolated.
        time_resolved_: False if successive snapshots are independent.

    Raises:
        InputError: From `fit`, if the record has no `dt` or uneven times, or holds fewer modes.

    References:
        Tu, Rowley, Luchtenburg, Brunton and Kutz, Journal of Computational Dynamics 1, 2014.
        Askham and Kutz, SIAM Journal on Applied Dynamical Systems 17, 2018.

    Examples:
        >>> dmd = dr.DMD(5).fit(dr.transient_wake(2000)[:400])
        >>> dmd.frequencies_.round().tolist()
        [0.0, 456.0, -456.0, 912.0, -912.0]
        >>> dmd.predict([0.2, 0.21]).shape
        (2, 2, 30, 71)
    """

    _FORM: ClassVar = stored_form.IN_TIME | {
        "kept": Numbers("i", "n", least=0),
        "step": float,
        "rates": Numbers("f", "k 2"),  # complex, as are the next two; in units of one step
        "modes": Numbers("f", "k p 2"),
        "amplitudes": Numbers("f", "stretches k 2"),
        "firsts": Numbers("i", "stretches", below="n"),  # the kept snapshot that starts each
        "residuals": Numbers("f", "k", least=0),
        "energies": Numbers("f", "k", least=0),
        "average": Numbers("f", "p"),
    }

    def __init__(
        self,
        n_components: int = 20,
        method: str = "optimized",
        *,
        weights: Any = "grid",
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    def predict(
        self,
        times: Any,
        *,
        run: str | None = None,
        modes: Sequence[int] | None = None,
        lazy: bool = False,
    ) -> Any:
        """Snapshots at any times, within the record or beyond it.

        Args:
            times: On the clock of `stack.times`, which starts at 0 unless the record's does not.
            run: The run whose amplitudes to use. By default the first.
            modes: Their numbers, from 1. Each brings its conjugate. By default all.
            lazy: Whether to give a `Stack`, which may be of any size.

        Returns:
            An array `(len(times), *snapshot shape)`.

        Raises:
            InputError: If a time is not finite, or there is no such run or mode.
        """
        self._check_fitted()
        times = np.atleast_1d(np.asarray(to_host(times), float))
        if times.ndim != 1 or not (len(times) and np.isfinite(times).all()):
            raise InputError("times must be one or more finite numbers, in the unit of dt.")
        names, fitted = (
            self._metadata.run_names or ("",),
            self._clock()[1][self._kept[self._firsts]],
        )
        if run is not None and (str(run) not in names or names.index(str(run)) not in fitted):
            raise InputError(f"No run {run!r} was fitted. Choose from {', '.join(names)}.")
        number = fitted[0] if run is None else names.index(str(run))
        metadata = at_times(self._metadata.timeless(), times)
        stack = self._at(times, np.full(len(times), number), modes, metadata)
        return stack if lazy else self._result(np.asarray(stack))

    def reconstruct(self, modes: Sequence[int] | None = None) -> Stack:
        """The fitted record as the model gives it back, lost snapshots included.

        Args:
            modes: Their numbers, from 1. Each brings its conjugate. By default all.

        Returns:
            A lazy stack.
        """
        self._check_fitted()
        return self._at(*self._clock(), modes, self._metadata)

    @property
    def n_components_(self) -> int:
        return len(self._rates)

    @property
    def frequencies_(self) -> np.ndarray:
        return self._rates[:, 1] / (2 * np.pi * self._step)

    @property
    def growth_rates_(self) -> np.ndarray:
        return self._rates[:, 0] / self._step

    @property
    def eigenvalues_(self) -> np.ndarray:
        return np.exp(as_complex(self._rates))

    @property
    def amplitudes_(self) -> np.ndarray:
        return np.abs(as_complex(self._amplitudes)[0])

    @property
    def residuals_(self) -> np.ndarray:
        return self._residuals.copy()

    @property
    def energies_(self) -> np.ndarray:
        return self._energies.copy()

    @property
    def modes_(self) -> Array:
        return self._result(self._space.shaped(as_complex(self._modes).copy()), complex)

    def _clock(self) -> tuple[np.ndarray, np.ndarray]:
        """The time and the run of each snapshot that `fit` was given."""
        n = len(self._kept) + len(self.lost_)
        times = self._metadata.times_of(n)
        assert times is not None
        return times, self._metadata.runs_of(n)

    def _at(self, times: np.ndarray, runs: np.ndarray, modes: Any, metadata: Any) -> Stack:
        rates, chosen = as_complex(self._rates), checks.mode_numbers(modes, self.n_components_)
        chosen = np.flatnonzero(np.isin(rates, [*rates[chosen], *rates[chosen].conj()]))
        starts, own_runs = (each[self._kept[self._firsts]] for each in self._clock())
        stretch = np.full(len(times), -1)
        for number, (start, run) in enumerate(zip(starts, own_runs, strict=True)):
            stretch[(runs == run) & ((stretch < 0) | (times >= start))] = number
        ticks = np.where(stretch < 0, np.nan, (times - starts[stretch]) / self._step)
        amplitudes = as_complex(self._amplitudes)[:, chosen]
        strengths = partial(_strengths, rates[chosen], amplitudes, stretch, ticks)
        basis, origin = as_complex(self._modes)[chosen], np.zeros(self.n_features_in_)
        return expansion(self, strengths, basis, origin, metadata, len(times))

    def _check_settings(self, stack: Stack) -> None:
        whole_number("n_components", self.n_components)
        if self.method not in _METHODS:
            raise InputError(f'method must be "optimized" or "exact", not {self.method!r}.')
        longest = max(len(each.ticks) for each in even_stretches(self, len(stack), quiet=True))
        most = longest - 1 if self.method == "optimized" else min(longest - 1, stack.n_points)
        checks.component_count(self.n_components, stack, most)

    def _check_memory(self, stack: Stack, device: Device) -> None:
        count = 2 * block_size(self.n_components)
        n_bytes = modes_bytes(len(stack), stack.n_points, stack.dtype, count)
        device.require(n_bytes, "DMD", "ask for fewer components")

    def _fit(self, data: Snapshots) -> None:
        k = self.n_components
        every = even_stretches(self, data.n, quiet=True)
        stretches = [stretch for stretch in every if len(stretch.ticks) > k]
        solve = _optimized if self.method == "optimized" else _exact
        z, rates, shares, amplitudes = data.in_enough_precision(lambda: solve(data, stretches, k))
        even_stretches(self, data.n)
        if len(stretches) < len(every):
            warn(f"{len(every) - len(stretches):,} stretches of up to {k} snapshots take no part.")
        self.time_resolved_ = resolves_time(z, every)
        if not self.time_resolved_:
            warn(NOT_RESOLVED)
        energies, residuals = _judged(z, stretches, rates, shares @ z, amplitudes)
        modes = _combined(data, shares)
        squares = modes.real**2 + modes.imag**2
        sizes = np.sqrt(
            squares.sum(axis=1, dtype=float)
            if data.space.weights is None
            else squares @ data.space.weights
        )
        sizes[sizes == 0] = 1
        turns, energies = np.exp(1j * np.angle(amplitudes[0])), energies * sizes**2
        # The two of a pair stay together, the positive one first.
        pair = np.unique(rates.real + 1j * abs(rates.imag), return_inverse=True)[1]
        order = np.lexsort((-rates.imag, pair, -np.bincount(pair, energies)[pair]))
        modes *= (turns / sizes).astype(modes.dtype)[:, None]
        self._rates, self._modes = as_pairs(rates[order]), as_pairs(modes[order])
        self._amplitudes = as_pairs((amplitudes * sizes / turns)[:, order])
        self._energies, self._residuals = energies[order], residuals[order]
        self._kept = np.delete(np.arange(data.n + len(self.lost_)), self.lost_)
        self._firsts = np.array([stretch.rows.start for stretch in stretches])
        self._step, self._average = every[0].step, data.mean + data.space.reference

    def _mean(self) -> np.ndarray:
        return self._average

    def _n_kept(self) -> int:
        return len(self._kept)

    def _check_state(self) -> None:
        n = len(self._kept) + len(self.lost_)
        require(self._metadata.times_of(n) is not None and self._step > 0, "clock")
        require(len(self._rates) and len(self._firsts) and self._kept.max() < n, "size")

    def _exported(self) -> tuple[dict[str, Any], dict[str, Array]]:
        modes, names = (
            to_host(self.modes_),
            "frequencies growth_rates amplitudes residuals energies",
        )
        fields = super()._exported()[0] | {"modes_real": modes.real, "modes_imag": modes.imag}
        return fields, {name: getattr(self, f"{name}_") for name in names.split()}


# Coordinates (n, r); rates (k,); each snapshot's share in each mode (k, n); amplitudes (s, k).
type _Found = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _optimized(data: Snapshots, stretches: list[Stretch], k: int) -> _Found:
    z = _leading_coordinates(data, block_size(k))
    chose("solver", "variable projection")
    pieces = [(stretch.ticks, z[stretch.rows]) for stretch in stretches]
    with stage("exponentials"), single_threaded_blas():
        guess = Rates.of(np.linalg.eigvals(_one_step(z[:, :k], stretches)))
        fit = optimised(pieces, k, guess, (_ABOVE_ROUNDING * _rounding(data)) ** 2)
    checks.enough_eigenvalues(k, len(fit.rates))
    each = [fit.shares(number) for number in range(len(pieces))]
    # Each stretch gives its own estimate of a mode. Their leading direction is the one they share.
    estimates = np.stack([own @ rows for own, (_, rows) in zip(each, pieces, strict=True)], axis=1)
    lengths = np.sqrt([len(ticks) for ticks, _ in pieces])
    left = np.linalg.svd(estimates * lengths[:, None], full_matrices=False)[0][..., 0]
    shares = np.zeros((len(left), data.n), complex)
    for number, (stretch, own) in enumerate(zip(stretches, each, strict=True)):
        shares[:, stretch.rows] = own * (left[:, number].conj() * lengths[number])[:, None]
    pairs, amplitudes = fit.rates.are_pairs, (left / lengths).T
    shares = np.vstack([shares, shares[pairs].conj()])
    return (
        z,
        fit.rates.with_conjugates(),
        shares,
        np.hstack([amplitudes, amplitudes[:, pairs].conj()]),
    )


def _exact(data: Snapshots, stretches: list[Stretch], k: int) -> _Found:
    earlier, later = lagged_pairs(stretches, 1)
    moments = SecondMoments(data.subset(earlier), centre=False)
    found = moments.components(moments.eigenpairs(k))
    checks.enough_eigenvalues(k, len(found.modes))
    z = project(data, found.modes, -data.space.reference.astype(np.float64))
    inverse = np.linalg.pinv(z[earlier])
    eigenvalues, vectors = np.linalg.eig((inverse @ z[later]).T)
    rates = np.log(np.where(eigenvalues == 0, 1e-300, eigenvalues).astype(complex))
    shares = np.zeros((k, data.n), complex)
    shares[:, later] = vectors.T @ inverse
    # The amplitudes that fit the whole stretch best (Jovanović, Schmid and Nichols, 2014).
    images, amplitudes = shares @ z, []
    for stretch in stretches:
        last = np.where(rates.real > 0, stretch.ticks[-1], 0) * rates.real
        waves = np.exp(np.outer(stretch.ticks, rates) - last)
        matrix = (waves.conj().T @ waves) * (images.conj() @ images.T)
        sums = ((z[stretch.rows] @ images.conj().T) * waves.conj()).sum(axis=0)
        amplitudes.append(np.linalg.lstsq(matrix, sums)[0] * np.exp(-last))
    return z, rates, shares, np.array(amplitudes)


def _rounding(data: Snapshots) -> float:
    """The stored values' own, which working in float64 does not lessen."""
    stored = data.original.dtype
    return max(data.eps, float(np.finfo(stored).eps) if stored == np.float32 else 0.0)


def _leading_coordinates(data: Snapshots, count: int) -> np.ndarray:
    """The snapshots in a subspace that holds their mean and their leading directions.

    Two power steps from a random start find it. Only the rates rest on it: the modes are then
    fitted to the whole snapshots.
    """
    reference, weights = data.space.reference, None
    if data.p <= 2 * count:
        rows = to_host(data.rows(slice(None), weighted=True)).astype(np.float64)
        chose("route", "whole snapshots")
        weights = data.space.weights
        z = rows + data.space.reference * (1 if weights is None else np.sqrt(weights))
    else:
        chose("route", "a leading subspace")
        data.check()
        start = np.random.default_rng(0).standard_normal((min(count, data.n), data.n))
        # From a file, two passes in any order beat one over whole histories.
        in_memory = data.stack.source.in_memory
        images = data.gram_times(start) if in_memory else data.products(data.combine(start))
        temporal = np.linalg.qr(to_host(images).T)[0].T
        reference, weights = data.space.reference.astype(np.float64), data.space.weights
        rows = np.vstack([to_host(data.combine(temporal)), reference.astype(data.dtype)])
        products = row_products(rows, weights)
        sizes = np.sqrt(products.diagonal()).clip(1e-300)
        values, axes = np.linalg.eigh(products / sizes / sizes[:, None])
        kept = values > max(100 * data.eps**2, 1e-14) * len(values)
        along = to_host(data.products(rows)).T + products[-1]
        z = along / sizes @ (axes[:, kept] / np.sqrt(values[kept]))
    temporal, singular, _ = np.linalg.svd(z, full_matrices=False)
    n_seen = int((singular > _ABOVE_ROUNDING * _rounding(data) * singular[:1]).sum())
    checks.enough_eigenvalues(1, n_seen)
    if singular[min(n_seen, count) - 1] < 1e-3 * singular[min(1, n_seen - 1)]:
        data.ask_for_float64()
    return (temporal * singular)[:, :n_seen]


def _one_step(z: np.ndarray, stretches: list[Stretch]) -> np.ndarray:
    earlier, later = lagged_pairs(stretches, 1)
    return np.linalg.lstsq(z[earlier], z[later])[0]


def _combined(data: Snapshots, shares: np.ndarray) -> np.ndarray:
    """Complex mixes of the snapshots, about 0. The same pass gives the mean."""
    rows = np.vstack([shares.real, shares.imag])
    distinct, places = np.unique(np.abs(rows), axis=0, return_index=True, return_inverse=True)[1:]
    signs = np.where((rows == rows[distinct][places]).all(axis=1), 1, -1).astype(data.dtype)
    mixed = to_host(data.combine(np.vstack([rows[distinct], np.full(data.n, 1 / data.n)])))
    data.learn(mean=mixed[-1].astype(np.float64))
    mixed = mixed[:-1] + np.outer(
        rows[distinct].sum(axis=1).astype(data.dtype), data.space.reference
    )
    real, imaginary = np.split(mixed[places] * signs[:, None], 2)
    return real + 1j * imaginary


def _judged(
    z: np.ndarray,
    stretches: list[Stretch],
    rates: np.ndarray,
    images: np.ndarray,
    amplitudes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's mean squared amplitude, and its residual.

    Its measured history is what the other modes leave along it.
    """
    own, missed, measured = np.zeros((3, len(rates)))
    duals = images.conj().T / (np.abs(images) ** 2).sum(axis=1).clip(1e-300)
    for stretch, at_start in zip(stretches, amplitudes, strict=True):
        ticks = stretch.ticks.astype(float)
        model = _strengths(rates, at_start[None], 0 * stretch.ticks, ticks, np.arange(len(ticks)))
        left = (z[stretch.rows] - (model @ images).real) @ duals
        for total, values in ((own, model), (missed, left), (measured, model + left)):
            total += (np.abs(values) ** 2).sum(axis=0)
    count = sum(len(stretch.ticks) for stretch in stretches)
    return own / count, np.sqrt(missed / measured.clip(1e-300)).clip(max=1)


def _strengths(
    rates: np.ndarray,
    amplitudes: np.ndarray,
    stretch: np.ndarray,
    ticks: np.ndarray,
    frames: np.ndarray,
) -> np.ndarray:
    with np.errstate(all="ignore"):  # a tiny amplitude may meet a huge growth
        return np.exp(np.log(amplitudes[stretch[frames]]) + np.outer(ticks[frames], rates))
