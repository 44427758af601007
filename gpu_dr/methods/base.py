"""The contract that all five methods share."""

import os
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, as_given, copy_into, is_on_gpu, to_host, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.stages import recording_choices, stage
from gpu_dr.backend.threads import spans
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.planner import block_bytes
from gpu_dr.data.source import ComputedSource, Source
from gpu_dr.data.stack import Stack
from gpu_dr.errors import warn
from gpu_dr.io.arrays import as_array, as_stack
from gpu_dr.methods import checks, stored_form
from gpu_dr.models import Model
from gpu_dr.ops.eigen.largest import signs_of
from gpu_dr.ops.snapshots.preparation import report_lost, without_lost_frames
from gpu_dr.ops.snapshots.space import Space
from gpu_dr.ops.snapshots.view import Snapshots, check_not_empty

# Takes coordinates, and which fitted snapshot each row is (or None); gives snapshots.
Decoding = Callable[[np.ndarray, np.ndarray | None], Array]
_PUBLIC = (
    "route",
    "solver",
    "n_filled",
    "n_outliers",
    "lost",
    "approximate",
    "gamma",
    "landmark_error",
)


class Reduction(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, Model):
    """Snapshots to a few coordinates, and back.

    Attributes:
        n_components_: The number of coordinates.
        n_filled_: How many missing values were filled.
        n_outliers_: How many vectors, or values of other data, were taken out as spurious.
        lost_: The numbers of the snapshots that were too empty to take part.
        n_left_out_: How many points were too seldom valid to take part.
        landmark_error_: With landmarks: the estimated angle, in degrees, between the coordinates
            and the exact ones. Otherwise None.
        approximate_: Whether landmarks or `partial_fit` stood in for the exact method.
    """

    n_components: Any
    weights: Any
    fill: str
    min_valid: float
    outliers: str
    device: str
    memory_limit: float | None

    _FORM: ClassVar[dict[str, Any]] = stored_form.COMMON  # the attributes that are saved
    route_: str
    solver_: str
    lost_: np.ndarray
    landmark_error_: float | None
    _coordinates: np.ndarray  # of the snapshots that are not lost
    _eigenvalues: np.ndarray
    _metadata: Metadata
    _space: Space
    _dtype: str  # of results
    _precision: str  # of the arithmetic
    _on_gpu = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the coordinates of snapshots `X`: an array, memory map, CuPy array or `Stack`."""
        return self._learn(X, self._fit)

    def _learn(self, X: Any, learn: Callable[[Snapshots], None]) -> Self:
        self._forget()
        checks.repair_settings(self.fill, self.min_valid, self.outliers)

        def attempt(stack: Stack) -> Snapshots:
            check_not_empty(stack)
            device = X.device if isinstance(X, Snapshots) else self._device(stack)
            self._check_settings(stack)
            self._check_memory(stack, device)
            with stage(f"fit {type(self).__name__}"), recording_choices() as choices:
                self._remember_training(stack)
                data = X if isinstance(X, Snapshots) else self._prepare(stack, device)
                self.approximate_, self.landmark_error_ = False, None
                learn(data)
            self.route_ = ", ".join([device.name, data.dtype.name, *choices["route"]])
            self.solver_ = ", ".join(choices["solver"]) or "dense"
            return data

        stack = X.original if isinstance(X, Snapshots) else as_stack(X)
        try:
            data, self.lost_ = without_lost_frames(attempt, stack)
        except BaseException:
            self._forget()
            raise
        if data is not X:
            data.report_repairs()
        self._space, self._metadata = data.space, stack.metadata
        self.n_filled_, self.n_outliers_ = data.n_filled, data.n_outliers
        self._dtype, self._precision = working_dtype(stack.dtype).name, data.dtype.name
        self._on_gpu, self._input_files = stack.source.on_gpu, list(stack.source.files())
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_

    def encode(self, snapshots: Any) -> Array:
        """The coordinates (m, n_components) of new snapshots, which may have gaps of their own.

        Spurious values are found by the thresholds of `fit`. A lost snapshot gets NaN.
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
        """Snapshots in their own shape and units; with `lazy`, as a `Stack` of any size."""
        check_is_fitted(self)
        z = checks.coordinates(coordinates, self.n_components_)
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

    def reconstruct(self) -> Stack:
        """The fitted snapshots as the model gives them back. None is its own neighbour."""
        check_is_fitted(self)
        selves = self._with_lost(np.arange(len(self._coordinates)), 0)
        return self._lazy(self._with_lost(self._coordinates), selves)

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
            device=self.device,
            memory_limit=self.memory_limit,
        )

    @property
    def embedding_(self) -> Array:
        """The fitted snapshots' coordinates, (n_t, n_components). NaN for lost ones."""
        return self._result(self._with_lost(self._coordinates))

    @property
    def eigenvalues_(self) -> Array:
        """Of the method's own matrix, not divided by n_t. Always float64."""
        return as_given(self._eigenvalues.copy(), self._on_gpu)

    @property
    def mean_(self) -> Array:
        """The mean snapshot."""
        return self._result(self._space.shaped(self._mean()[None].copy())[0])

    @property
    def n_components_(self) -> int:
        return self._coordinates.shape[1]

    @property
    def n_features_in_(self) -> int:
        return len(self._space.reference)

    @property
    def n_left_out_(self) -> int:
        return 0 if self._space.left_out is None else int(self._space.left_out.sum())

    _n_features_out = n_components_

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write coordinates, mean and any modes, with the grid, as .h5, .mat, .dat or .vtkhdf."""
        from gpu_dr.io.writers.export import export_results

        check_is_fitted(self)
        fields, series = self._exported()
        export_results(
            path,
            self._metadata,
            fields={name: to_host(array) for name, array in fields.items()},
            series={name: to_host(array) for name, array in series.items()},
            overwrite=overwrite,
            inputs=self._input_files,
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if "outliers" not in state["settings"]:
            state = stored_form.from_version_1(state)
        stored_form.check_model_state(state, cls._FORM)
        model = cls(**state["settings"])
        checks.repair_settings(model.fill, model.min_valid, model.outliers)
        model._space = stored_form.space_from(state["space"])
        for name in cls._FORM:
            setattr(model, _attribute(name), state[name])
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_space")

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @abstractmethod
    def _check_settings(self, stack: Stack) -> None: ...

    @abstractmethod
    def _check_memory(self, stack: Stack, device: Device) -> None:
        """Refuse a size that cannot work, before any data is read."""

    @abstractmethod
    def _fit(self, data: Snapshots) -> None: ...

    @abstractmethod
    def _encode_prepared(self, queries: Snapshots) -> np.ndarray: ...

    @abstractmethod
    def _decoding(self, n_rows: int) -> Decoding: ...

    @abstractmethod
    def _mean(self) -> np.ndarray:
        """The mean snapshot, flat."""

    def _encode(self, stack: Stack, notes: list[str]) -> np.ndarray:
        """What had to be repaired is added to `notes`."""
        return self._encode_measured(self._in_space(stack, self._device(stack)), notes)

    def _encode_measured(self, queries: Snapshots, notes: list[str]) -> np.ndarray:
        coordinates = self._encode_prepared(queries)
        coordinates[queries.lost] = np.nan
        notes.extend(queries.repair_notes())
        return coordinates

    def _remember_training(self, stack: Stack) -> None:
        """For models that go on using the data."""

    def _bytes_to_travel(self) -> int:
        """What a Dask worker must hold to encode or decode."""
        return self._coordinates.nbytes + 8 * self.n_components_ * self.n_features_in_

    def _training_source(self) -> Source | None:
        return None

    def _exported(self) -> tuple[dict[str, Array], dict[str, Array]]:
        series = {"embedding": self.embedding_, "eigenvalues": self.eigenvalues_}
        return {"mean": self.mean_[None]}, series

    def _state(self) -> dict[str, Any]:
        settings = self.get_params(deep=False) | {"device": "auto", "memory_limit": None}
        if self.weights is not None:
            settings["weights"] = to_host(self.weights)
        stored = {name: getattr(self, _attribute(name)) for name in self._FORM}
        return {"settings": settings, "space": stored_form.space_state(self._space), **stored}

    def _device(self, stack: Stack | None = None) -> Device:
        """For work on `stack`, or else on the fitted snapshots."""
        if stack is None:
            n, p, elsewhere = len(self._coordinates), self.n_features_in_, self._on_gpu
        else:
            n, p = len(stack), stack.n_points
            elsewhere = stack.source.on_gpu or stack.cluster is not None
        small = n * n * (p + tuning.TERMS_A_PAIR) < tuning.SMALL_JOB and not elsewhere
        return select_device(self.device, self.memory_limit, small=small)

    def _prepare(self, stack: Stack, device: Device) -> Snapshots:
        repairs: Any = {"fill": self.fill, "min_valid": self.min_valid, "outliers": self.outliers}
        return Snapshots(stack, device, weights=self.weights, drops_lost=True, **repairs)

    def _in_space(self, stack: Stack, device: Device) -> Snapshots:
        return Snapshots.in_space(stack, device, self._space, self._precision, self._mean)

    def _set_embedding(
        self, coordinates: np.ndarray, eigenvalues: np.ndarray, next_eigenvalue: float
    ) -> np.ndarray:
        """Keep the coordinates under the sign rule, and return the signs applied."""
        checks.report_tie(eigenvalues, next_eigenvalue)
        signs = signs_of(coordinates)
        self._coordinates = np.multiply(coordinates, signs, order="C")
        self._eigenvalues = np.array(eigenvalues)
        return signs

    def _with_lost(self, rows: np.ndarray, filler: float = np.nan) -> np.ndarray:
        """A row for each snapshot that `fit` was given."""
        return np.insert(rows, self.lost_ - np.arange(len(self.lost_)), filler, axis=0)

    def _result(self, array: np.ndarray) -> Array:
        return as_given(array.astype(self._dtype), self._on_gpu)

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
            return Stack(source, replace(self._metadata, dt=None))
        return Stack(source, self._metadata)

    def _forget(self) -> None:
        for name in (*map(_attribute, self._FORM), "_space", "_cache", "_growing"):
            self.__dict__.pop(name, None)


def _attribute(stored_name: str) -> str:
    is_public = stored_name in _PUBLIC
    return f"{stored_name}_" if is_public else f"_{stored_name}"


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
