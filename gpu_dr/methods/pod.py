"""Proper orthogonal decomposition."""

import numbers
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from gpu_dr.backend.arrays import Array, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, positive_number, whole_number
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.stored.state_check import Numbers
from gpu_dr.methods import checks, stored_form
from gpu_dr.methods.base import Decoding, Reduction
from gpu_dr.methods.memory import modes_bytes
from gpu_dr.ops.eigen.incremental import GrowingComponents
from gpu_dr.ops.eigen.largest import Eigenpairs, dense_is_faster
from gpu_dr.ops.eigen.principal import PrincipalComponents, SecondMoments
from gpu_dr.ops.snapshots.gaps import survey_gaps
from gpu_dr.ops.snapshots.preparation import report_lost
from gpu_dr.ops.snapshots.space import Space
from gpu_dr.ops.snapshots.view import Snapshots

_SPARE_MODES = 20
_FROM_GROWING = "coordinates", "eigenvalues", "modes", "spare_modes", "spare_coordinates", "energy"


class POD(Reduction):
    """Proper orthogonal decomposition, also known as PCA: the best linear subspace.

    Args:
        n_components: A count, a share of the energy such as 0.99, or "auto" for the modes that
            stand above white noise (Gavish and Donoho, 2014).
        center: Whether to remove the mean snapshot first.
        weights: Of the inner product: "grid" for the size of each cell of a stretched grid, None
            for equal ones, or an array with one for each point.
        fill: How gaps are filled: "interpolate", or "gappy" for iterated POD.
        min_valid: A point valid in a smaller share of the snapshots is left out.
        outliers: "auto" treats spurious vectors and impossible values as gaps; "keep" takes the
            data as it is.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Attributes:
        modes_: `(n_components, *snapshot shape)`, orthonormal under the weights.
        embedding_: The coordinates of the fitted snapshots, `(n_t, n_components)`.
        eigenvalues_: The squares of `singular_values_`.
        explained_variance_ratio_: Each mode's share of the whole energy.
        mean_: The mean snapshot. `SnapshotModel` lists what else every model has.

    Raises:
        InputError: From `fit`, if a setting or the data cannot be used.
        RankError: If the data has fewer components.
        MemoryLimitError: If the job cannot fit the budget.

    References:
        Sirovich, Quarterly of Applied Mathematics 45, 1987.

    Examples:
        >>> wake = dr.transient_wake(200)
        >>> pod = dr.POD(3).fit(wake)
        >>> pod.modes_.shape, pod.decode(pod.encode(wake[:5])).shape
        ((3, 2, 30, 71), (5, 2, 30, 71))
    """

    _counts: np.ndarray | None
    _FORM = stored_form.COMMON | {
        "eigenvalues": Numbers("f", "k", least=np.finfo(np.float64).tiny),
        "modes": Numbers("f", "k p"),
        "spare_modes": Numbers("f", "spare p"),  # kept by partial_fit, as they may yet grow
        "spare_coordinates": Numbers("f", "n spare"),
        "average": Numbers("f", "p"),
        "energy": float,
        "centred": bool,
        "counts": (None, Numbers("i", "p", least=0)),  # of each point's valid times, given gaps
    }

    def __init__(
        self,
        n_components: int | float | str = 2,
        center: bool = True,
        *,
        weights: Any = "grid",
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the next snapshots of a recording, without reading the earlier ones again.

        Twice `n_components` and 20 more modes are carried along. What lies beyond them is lost,
        so the result is approximate. A point is left out for as long as it has been valid too
        seldom; once it takes part, it counts as having been at its mean until then.
        """
        whole_number("n_components, for partial_fit,", self.n_components)
        if not self.__sklearn_is_fitted__():
            return self._learn(X, self._start_growing)
        stack = as_stack(X)
        checks.snapshot_shape(stack, self._space.shape, "POD")
        if len(stack) == 0:
            return self
        growing = vars(self).get("_growing") or GrowingComponents(self._components())
        numbers = growing.n + len(self.lost_) + np.arange(len(stack))
        with stage("fit POD"):
            data = self._checked(stack, self._space)
            if len(data.lost) < len(stack):
                self._grow(growing, data)
        self.lost_ = np.append(self.lost_, numbers[data.lost])
        self.n_outliers_ += data.n_outliers
        self._metadata = self._metadata.timeless(self._metadata.dt)
        self._input_files = [*self._input_files, *stack.source.files()]
        data.report_repairs()
        report_lost(numbers[data.lost], "They take no part, and their coordinates are NaN")
        return self

    def _checked(self, stack: Stack, space: Space) -> Snapshots:
        data = Snapshots.in_space(stack, self._device(stack), space, self._precision, self._mean)
        data.cache_for_passes()
        data.check()
        return data

    def _grow(self, growing: GrowingComponents, data: Snapshots) -> None:
        space, counts, screen = self._space, self._counts, data.space.screen
        changed = np.zeros(data.p, bool)
        if data.survey is not None or counts is not None:
            was_out = changed if space.left_out is None else space.left_out
            counts = np.where(was_out, 0, growing.n) if counts is None else counts
            kept = data.measured[np.delete(np.arange(data.n), data.lost)]
            survey = data.survey if not len(data.lost) else survey_gaps(kept, data.device)
            counts = counts + (len(kept) if survey is None else survey.counts)
            left_out = counts < max(1, self.min_valid * (growing.n + len(kept)))
            if (changed := (left_out != was_out) & ~left_out.all()).any():
                means = space.reference if survey is None else survey.means
                space = _with_left_out(space, changed, left_out, means)
            if changed.any() or len(data.lost):
                data = self._checked(kept, replace(space, screen=None))
        added = self._with_spares(data)
        if changed.any():
            growing.forget_points(changed, space.weights)
        growing.add(added, self._most_modes(), self._centred, space.weights)
        self._average = growing.leading.mean + space.reference
        if space.gappy_modes is None and space.gap_means is not None:
            space = replace(space, gap_means=self._average)
        self._space, self._counts = replace(space, screen=screen), counts
        self._growing, self.approximate_ = growing, True
        self.n_filled_ += data.n_filled
        for name in _FROM_GROWING:
            self.__dict__.pop(f"_{name}", None)

    def __getattr__(self, name: str) -> Any:
        """After `partial_fit`, the results are put together when they are first needed."""
        if name[:1] == "_" and name[1:] in _FROM_GROWING and "_growing" in vars(self):
            found = self._growing.whole()
            self._adopt(found, min(self._least_modes(), len(found.modes)), self._space)
            return vars(self)[name]
        return object.__getattribute__(self, name)

    @property
    def modes_(self) -> Array:
        """Spatial modes (n_components, *snapshot shape), orthonormal under the weights."""
        return self._result(self._space.shaped(self._modes.copy()))

    @property
    def singular_values_(self) -> Array:
        return self._result(np.sqrt(self._eigenvalues))

    @property
    def temporal_modes_(self) -> Array:
        """Orthonormal columns (n_t, n_components): `embedding_ / singular_values_`."""
        return self._result(self._with_lost(self._coordinates) / np.sqrt(self._eigenvalues))

    @property
    def explained_variance_ratio_(self) -> Array:
        """Each mode's share of the whole energy."""
        return self._result(self._eigenvalues / self._energy)

    def _check_settings(self, stack: Stack) -> None:
        n, p, wanted = len(stack), stack.n_points, self.n_components
        is_share = isinstance(wanted, numbers.Real) and not isinstance(wanted, numbers.Integral)
        if not (isinstance(wanted, numbers.Integral) or wanted == "auto" or is_share):
            raise InputError(f'n_components must be a count, a share or "auto", not {wanted!r}.')
        if is_share:
            positive_number("n_components, as a share of the energy,", wanted, below=1)
        checks.component_count(self._least_modes(), stack, min(n - self.center, p))

    def _check_memory(self, stack: Stack, device: Device) -> None:
        n_bytes = modes_bytes(len(stack), stack.n_points, stack.dtype, self._least_modes())
        device.require(n_bytes, "POD", "ask for fewer components")

    def _least_modes(self) -> int:
        return int(self.n_components) if isinstance(self.n_components, numbers.Integral) else 1

    def _most_modes(self) -> int:
        return 2 * self._least_modes() + _SPARE_MODES

    def _fit(self, data: Snapshots) -> None:
        moments = SecondMoments(data, self.center)
        if self.n_components == "auto":
            pairs = _above_noise(moments)
        elif isinstance(self.n_components, numbers.Integral):
            pairs = moments.eigenpairs(int(self.n_components))
            checks.enough_eigenvalues(int(self.n_components), len(pairs.values))
        else:
            pairs = _up_to_share(moments, float(self.n_components))
        checks.enough_eigenvalues(1, len(pairs.values))
        n_bytes = modes_bytes(data.n, data.p, data.dtype, len(pairs.values))
        data.device.require(n_bytes, f"POD with {len(pairs.values)} modes", "ask for fewer")
        self._centred = bool(self.center)
        self._adopt(moments.components(pairs), len(pairs.values), data.space)
        self._counts = data.survey.counts if data.survey else None

    def _start_growing(self, data: Snapshots) -> None:
        self._centred = bool(self.center)
        self._adopt(self._with_spares(data), self._least_modes(), data.space)
        self._counts = data.survey.counts if data.survey else None

    def _with_spares(self, data: Snapshots) -> PrincipalComponents:
        n_bytes = 2 * modes_bytes(data.n, data.p, data.dtype, self._most_modes())
        data.device.require(n_bytes, "partial_fit", "ask for fewer components")
        moments = SecondMoments(data, self._centred)
        return moments.components(moments.eigenpairs(self._most_modes()))

    def _adopt(self, found: PrincipalComponents, k: int, space: Space) -> None:
        checks.enough_eigenvalues(k, len(found.modes))
        coordinates, kept = found.temporal.T * found.singular_values, found.first(k)
        signs = self._set_embedding(
            coordinates[:, :k], kept.singular_values**2, kept.next_eigenvalue
        )
        self._modes = kept.modes * signs[:, None].astype(kept.modes.dtype)
        self._spare_modes, self._spare_coordinates = found.modes[k:].copy(), coordinates[:, k:]
        self._average, self._energy = found.mean + space.reference, float(found.energy)

    def _components(self) -> PrincipalComponents:
        coordinates = np.hstack([self._coordinates, self._spare_coordinates])
        singular = np.linalg.norm(coordinates, axis=0)
        modes = np.vstack([self._modes, self._spare_modes])
        temporal, mean = (coordinates / singular).T, self._average - self._space.reference
        return PrincipalComponents(singular, temporal, modes, mean, self._energy, 0)

    def _mean(self) -> np.ndarray:
        return self._average

    def _encode_prepared(self, queries: Snapshots) -> np.ndarray:
        origin = self._average * self._centred
        return project(queries, self._modes, origin - self._space.reference.astype(np.float64))

    def _decoding(self, n_rows: int) -> Decoding:
        modes = self._device().put(self._modes, self._dtype)
        origin = to_device_of(modes, self._average * self._centred, self._dtype)
        return partial(_expand, self._space, modes, origin)

    def _narrow(self, columns: np.ndarray, whole: Self) -> None:
        self._modes = whole._modes[columns]

    def _patterns(self) -> np.ndarray:
        return self._modes

    def _exported(self) -> tuple[dict[str, Array], dict[str, Array]]:
        fields, series = super()._exported()
        series |= {"singular_values": self.singular_values_}
        series |= {"explained_variance_ratio": self.explained_variance_ratio_}
        return fields | {"modes": self.modes_}, series


def _with_left_out(
    space: Space, changed: np.ndarray, left_out: np.ndarray, means: np.ndarray
) -> Space:
    """Points that are left out read as 0, and those that join start from their `means`."""
    start = np.where(left_out, 0, means)
    reference = np.where(changed, start, space.reference).astype(space.reference.dtype)
    gap_means = reference if space.gap_means is None else space.gap_means
    return replace(
        space,
        reference=reference,
        left_out=left_out if left_out.any() else None,
        gap_means=np.where(changed, start, gap_means),
        gappy_modes=None if space.gappy_modes is None else space.gappy_modes * ~left_out,
    )


def project(data: Snapshots, modes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Coordinates along `modes` from `origin`, which is given less the reference."""
    weighted = origin if data.space.weights is None else origin * data.space.weights
    return to_host(data.products(modes)).T - np.array([mode @ weighted for mode in modes])


def _expand(space: Space, modes: Array, origin: Array, z: np.ndarray, _: Any) -> Array:
    rows = to_device_of(modes, z, modes.dtype) @ modes
    rows += origin
    return space.shaped(rows)


def _up_to_share(moments: SecondMoments, share: float) -> Eigenpairs:
    k = 16
    while True:
        k = moments.size if dense_is_faster(moments.size, k) else k
        pairs = moments.eigenpairs(k, lambda values: _count_for(values, share * moments.energy()))
        if (
            len(pairs.values) < k
            or k == moments.size
            or pairs.values.sum() >= share * moments.energy()
        ):
            return pairs
        # No later mode holds more than the last one did, so at least this many are needed.
        lacking = (share * moments.energy() - pairs.values.sum()) / pairs.values[-1]
        k = min(moments.size, 2 * (k + int(lacking)))


def _count_for(values: np.ndarray, energy: float) -> int:
    return int((np.cumsum(values) < energy).sum()) + 1


def _above_noise(moments: SecondMoments) -> Eigenpairs:
    data = moments.data
    data.check()
    left_out = 0 if data.space.left_out is None else int(data.space.left_out.sum())
    short, long = sorted((data.n - moments.centre, data.p - left_out))
    ratio = short / long
    threshold = 0.56 * ratio**3 - 0.95 * ratio**2 + 1.82 * ratio + 1.43

    def count(values: np.ndarray) -> int:
        median = np.median(np.sqrt(np.maximum(values[:short], 0)))
        return max(1, int((values > (threshold * median) ** 2).sum()))

    return moments.eigenpairs(moments.size, count)
