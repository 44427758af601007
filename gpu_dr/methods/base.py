"""The contract that all five methods share."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpu_dr.backend.arrays import Array, as_given, copy_into, is_on_gpu, to_host, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.stages import stage
from gpu_dr.backend.threads import spans
from gpu_dr.data.planner import block_bytes
from gpu_dr.data.source import ComputedSource, Source
from gpu_dr.data.stack import Stack
from gpu_dr.data.stretches import Stretch, checked_stretches, stretches_of
from gpu_dr.errors import warn
from gpu_dr.flow.phases import ModePair, mode_pairs, phase_of
from gpu_dr.flow.spectra import Spectrum, power_spectrum
from gpu_dr.io.arrays import as_array, as_stack
from gpu_dr.methods import checks, stored_form
from gpu_dr.methods.fitted import SnapshotModel
from gpu_dr.ops.eigen.largest import signs_of
from gpu_dr.ops.snapshots.preparation import report_lost
from gpu_dr.ops.snapshots.view import Snapshots

# Takes coordinates, and which fitted snapshot each row is (or None); gives snapshots.
Decoding = Callable[[np.ndarray, np.ndarray | None], Array]


class Reduction(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SnapshotModel):
    """A model that turns snapshots into a few coordinates, and back.

    It has the attributes of `SnapshotModel` too.

    Attributes:
        embedding_: The fitted snapshots' coordinates, `(n_t, n_components)`. NaN for lost ones.
        eigenvalues_: Of the method's own matrix, not divided by n_t. Always float64.
        n_components_: The number of coordinates.
        landmark_error_: With landmarks: the estimated angle, in degrees, between the coordinates
            and the exact ones. Otherwise None.
        approximate_: Whether landmarks or `partial_fit` stood in for the exact method.
    """

    _FORM: ClassVar[dict[str, Any]] = stored_form.COMMON
    landmark_error_: float | None
    _coordinates: np.ndarray  # of the snapshots that are not lost
    _eigenvalues: np.ndarray

    def _learn(self, X: Any, learn: Callable[[Snapshots], None]) -> Self:
        def exactly(data: Snapshots) -> None:
            self.approximate_, self.landmark_error_ = False, None
            learn(data)

        return super()._learn(X, exactly)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def encode(self, snapshots: Any) -> Array:
        """The coordinates (m, n_components) of new snapshots, which may have gaps of their own.

        Spurious values are found by the thresholds of `fit`. A lost snapshot gets NaN.

        Args:
            snapshots: Of the fitted shape, with time along the first axis.

        Raises:
            InputError: If they have another shape, or the training data has changed.
        """
        check_is_fitted(self)
        stack = snapshots.original if isinstance(snapshots, Snapshots) else as_stack(snapshots)
        notes: list[str] = []
        with stage("encode"):
            if isinstance(snapshots, Snapshots):  # in this model's space already
                coordinates = self._encode_prepared(snapshots)
            else:
                checks.snapshot_shape(stack, self._space.shape, type(self).__name__)
                coordinates = self._encode(stack, notes) if len(stack) else self._coordinates[:0]
        for note in notes:
            warn(note)
        report_lost(np.flatnonzero(np.isnan(coordinates[:, 0])), "Their coordinates are NaN")
        dtype = np.result_type(self._dtype, working_dtype(stack.dtype))
        return as_given(coordinates.astype(dtype), stack.source.on_gpu)

    def transform(self, X: Any) -> Array:
        """The same as `encode`."""
        return self.encode(X)

    def decode(self, coordinates: Any, lazy: bool = False) -> Any:
        """Snapshots from coordinates, in their own shape and units.

        Args:
            coordinates: `(m, n_components)`, or fewer columns for the leading coordinates alone.
            lazy: Whether to give a `Stack`, which may be of any size.

        Raises:
            InputError: If there are too many columns, or a row is partly NaN.
            MemoryLimitError: If the result does not fit, and is not lazy.
        """
        check_is_fitted(self)
        z = checks.coordinates(coordinates, self.n_components_)
        if z.shape[1] < self.n_components_:
            return self._of_columns(np.arange(z.shape[1])).decode(coordinates, lazy)
        if lazy:
            return self._lazy(z, None)
        on_gpu = is_on_gpu(as_array(coordinates))
        device = select_device(self.device, self.memory_limit) if on_gpu else self._device()
        frame_bytes = self.n_features_in_ * np.dtype(self._dtype).itemsize
        holder = device if on_gpu else select_device("cpu")
        holder.require(len(z) * frame_bytes, "The decoded snapshots", "pass lazy=True")
        decoding, at_once, _ = self._decoding_in_parts(len(z), device)
        parts = spans(len(z), at_once)
        with stage("decode"):
            if len(parts) == 1:
                return as_given(decoding(z, None).astype(self._dtype, copy=False), on_gpu)
            result = holder.xp.empty((len(z), *self._space.shape), self._dtype)
            for part in parts:
                copy_into(result[part], decoding(z[part], None))
        return as_given(result, on_gpu)

    def inverse_transform(self, X: Any) -> Array:
        """The same as `decode`."""
        return self.decode(X)

    def reconstruct(self, modes: Sequence[int] | None = None) -> Stack:
        """The fitted snapshots as the model gives them back. None is its own neighbour.

        Args:
            modes: The coordinates to use, numbered from 1. By default all. The mean is always kept.

        Returns:
            A lazy stack with the record's grid and times.

        Raises:
            InputError: If there is no such coordinate.
        """
        check_is_fitted(self)
        model = self._of_columns(checks.mode_numbers(modes, self.n_components_))
        selves = self._with_lost(np.arange(len(self._coordinates)), 0)
        return model._lazy(self._with_lost(model._coordinates), selves)

    def spectrum(self, block_size: int | None = None) -> Spectrum:
        """The power spectrum of each coordinate.

        Args:
            block_size: The snapshots in each of Welch's segments. By default 128 to 512.

        Raises:
            InputError: If the record has no `dt`, or uneven times.
        """
        check_is_fitted(self)
        n = self._n_kept() + len(self.lost_)
        stretches = checked_stretches(self._metadata, n, self.lost_, "A spectrum")
        return power_spectrum(self._coordinates, stretches, block_size)

    def pairs(self) -> list[ModePair]:
        """The pairs of coordinates that carry one oscillation each, with their frequencies."""
        has_times = self._metadata.times_of(0) is not None
        return mode_pairs(self._coordinates, self._stretches(), has_times)

    def phase(self, first: int = 1, second: int = 2) -> np.ndarray:
        """Each snapshot's phase in the oscillation that two coordinates carry.

        Args:
            first: The number of one coordinate, from 1. The phase is 0 at its maximum.
            second: That of the other.

        Returns:
            Radians from 0 to 2π that rise with time, for `phase_average`. NaN for lost snapshots.
        """
        stretches = self._stretches()
        pair = self._coordinates[:, checks.mode_numbers([first, second], self.n_components_)]
        return self._with_lost(phase_of(pair, stretches))

    def _stretches(self) -> list[Stretch]:
        check_is_fitted(self)
        return stretches_of(self._metadata, self._n_kept() + len(self.lost_), self.lost_)

    def _n_kept(self) -> int:
        return len(self._coordinates)

    def _of_columns(self, columns: np.ndarray) -> Self:
        """The model that decodes from these coordinates alone."""
        if np.array_equal(columns, np.arange(self.n_components_)):
            return self
        model = copy.copy(self)
        model._coordinates = np.ascontiguousarray(self._coordinates[:, columns])
        model._narrow(columns, self)
        return model

    @abstractmethod
    def _narrow(self, columns: np.ndarray, whole: Self) -> None:
        """Let this copy of `whole` decode from the coordinates that it is left with."""

    @abstractmethod
    def _patterns(self) -> np.ndarray:
        """What each coordinate adds to a snapshot, flat: its mode, or its linear part."""

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the relative error of encoding and decoding `X`, for `GridSearchCV`."""
        from gpu_dr.methods.metrics import reconstruction_error

        decoded = self.decode(self.encode(X), lazy=True)
        data = self._in_space(stack := as_stack(X), self._device(stack))
        data.check()
        return -reconstruction_error(
            data.measured,
            decoded,
            mean=self.mean_,
            weights=self._space.weights,
            device=self.device,
            memory_limit=self.memory_limit,
        )

    @property
    def embedding_(self) -> Array:
        return self._result(self._with_lost(self._coordinates))

    @property
    def eigenvalues_(self) -> Array:
        return as_given(self._eigenvalues.copy(), self._on_gpu)

    @property
    def n_components_(self) -> int:
        return self._coordinates.shape[1]

    _n_features_out = n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def _encode_prepared(self, queries: Snapshots) -> np.ndarray: ...

    @abstractmethod
    def _decoding(self, n_rows: int) -> Decoding: ...

    def _encode(self, stack: Stack, notes: list[str]) -> np.ndarray:
        """What had to be repaired is added to `notes`."""
        return self._encode_measured(self._in_space(stack, self._device(stack)), notes)

    def _encode_measured(self, queries: Snapshots, notes: list[str]) -> np.ndarray:
        coordinates = self._encode_prepared(queries)
        coordinates[queries.lost] = np.nan
        notes.extend(queries.repair_notes())
        return coordinates

    def _bytes_to_travel(self) -> int:
        """What a Dask worker must hold to encode or decode."""
        return self._coordinates.nbytes + 8 * self.n_components_ * self.n_features_in_

    def _training_source(self) -> Source | None:
        return None

    def _exported(self) -> tuple[dict[str, Any], dict[str, Array]]:
        series = {"embedding": self.embedding_, "eigenvalues": self.eigenvalues_}
        return {"mean": self.mean_[None]}, series

    def _set_embedding(
        self, coordinates: np.ndarray, eigenvalues: np.ndarray, next_eigenvalue: float
    ) -> np.ndarray:
        """Keep the coordinates under the sign rule, and return the signs applied."""
        checks.report_tie(eigenvalues, next_eigenvalue)
        signs = signs_of(coordinates)
        self._coordinates = np.multiply(coordinates, signs, order="C")
        self._eigenvalues = np.array(eigenvalues)
        return signs

    def _decoding_in_parts(self, n_rows: int, device: Device) -> tuple[Decoding, int, bool]:
        """Also the rows to give it at once, and whether each call costs a pass over the data."""
        decoding = self._decoding(n_rows)
        in_passes = getattr(decoding, "reads_all_snapshots", False)
        room = device.spare // 8 if in_passes else block_bytes(device) // 2
        at_once = room // (self.n_features_in_ * np.dtype(self._dtype).itemsize)
        return partial(_unless_lost, decoding, self._space.shape), at_once, in_passes

    def _lazy(self, z: np.ndarray, selves: np.ndarray | None) -> Stack:
        decoding, at_once, in_passes = self._decoding_in_parts(len(z), device := self._device())
        compute = partial(_decode_frames, decoding, z, selves, self._dtype, at_once)
        shape = (len(z), *self._space.shape)
        source = ComputedSource(
            compute, shape, self._dtype, self._training_source(), selves is not None
        )
        source.memory_limit, source.reads_in_passes = device.memory_limit, in_passes
        source.bytes_to_travel = self._bytes_to_travel()
        if selves is None:  # other snapshots than the fitted ones: their times are unknown
            return Stack(source, self._metadata.timeless())
        return Stack(source, self._metadata)


def _unless_lost(
    decoding: Decoding, shape: tuple[int, ...], z: np.ndarray, selves: np.ndarray | None
) -> Array:
    """Coordinates of NaN give a snapshot of NaN."""
    if (known := ~np.isnan(z[:, 0])).all():
        return decoding(z, selves)
    snapshots = np.full((len(z), *shape), np.nan)
    if known.any():
        snapshots[known] = to_host(decoding(z[known], None if selves is None else selves[known]))
    return snapshots


def _decode_frames(
    decoding: Decoding,
    z: np.ndarray,
    selves: np.ndarray | None,
    dtype: str,
    at_once: int,
    frames: np.ndarray,
) -> np.ndarray:
    def decode(some: np.ndarray) -> np.ndarray:
        snapshots = decoding(z[some], None if selves is None else selves[some])
        return to_host(snapshots).astype(dtype, copy=False)

    if len(parts := spans(len(frames), at_once)) <= 1:
        return decode(frames)
    return np.concatenate([decode(frames[part]) for part in parts])
