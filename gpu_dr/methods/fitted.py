"""What every model of snapshots shares: preparing them, and what it keeps of their meaning."""

import os
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpu_dr.backend import tuning
from gpu_dr.backend.arrays import Array, as_given, to_host, working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.stages import recording_choices, stage
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack
from gpu_dr.io.arrays import as_stack
from gpu_dr.methods import checks, stored_form
from gpu_dr.models import Model
from gpu_dr.ops.snapshots.preparation import without_lost_frames
from gpu_dr.ops.snapshots.space import Space
from gpu_dr.ops.snapshots.view import Snapshots, check_not_empty

_PUBLIC = (
    "route solver n_filled n_outliers lost approximate gamma landmark_error n_bridged time_resolved"
)


class SnapshotModel(BaseEstimator, Model):
    """A model that is fitted to weighted snapshots, with their gaps filled.

    Attributes:
        mean_: The mean snapshot.
        metadata_: The grid, the units, the component names and the times of the record.
        n_filled_: How many missing values were filled.
        n_outliers_: How many vectors, or values of other data, were taken out as spurious.
        lost_: The numbers of the snapshots that were too empty to take part.
        n_left_out_: How many points were too seldom valid to take part.
        route_: Where and how the fit ran: the device, the precision, and the ways that it chose.
        solver_: How its eigenvalues were found.

    Examples:
        >>> model = dr.POD(2, device="cpu").fit(dr.transient_wake(50))
        >>> model.route_, model.metadata_.units
        ('cpu, float32, Gram matrix', 'm/s')
    """

    n_components: Any
    weights: Any
    fill: str
    min_valid: float
    outliers: str
    _FORM: ClassVar[dict[str, Any]]  # the attributes that are saved

    route_: str
    solver_: str
    lost_: np.ndarray
    _metadata: Metadata
    _space: Space
    _dtype: str  # of results
    _precision: str  # of the arithmetic
    _on_gpu = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from snapshots.

        Args:
            X: An array, memory map, CuPy or Dask array, or `Stack`, with time along the first axis.
            y: Ignored, as in scikit-learn's transformers.

        Returns:
            The model itself.

        Raises:
            InputError: If a setting or the data cannot be used.
            MemoryLimitError: If the job cannot fit `memory_limit`. That is known before it starts.
        """
        return self._learn(X, self._fit)

    def _learn(self, X: Any, learn: Callable[[Snapshots], None]) -> Self:
        self._forget()
        checks.repair_settings(self.fill, self.min_valid, self.outliers)

        def attempt(stack: Stack, lost: np.ndarray) -> Snapshots:
            check_not_empty(stack)
            self.lost_ = lost
            device = X.device if isinstance(X, Snapshots) else self._device(stack)
            self._check_settings(stack)
            self._check_memory(stack, device)
            with stage(f"fit {type(self).__name__}"), recording_choices() as choices:
                self._remember_training(stack)
                data = X if isinstance(X, Snapshots) else self._prepare(stack, device)
                learn(data)
            self.route_ = ", ".join([device.name, data.dtype.name, *choices["route"]])
            self.solver_ = ", ".join(choices["solver"]) or "dense"
            return data

        stack = X.original if isinstance(X, Snapshots) else as_stack(X)
        self._metadata = stack.metadata
        try:
            data, self.lost_ = without_lost_frames(attempt, stack)
        except BaseException:
            self._forget()
            raise
        if data is not X:
            data.report_repairs()
        self._space = data.space
        self.n_filled_, self.n_outliers_ = data.n_filled, data.n_outliers
        self._dtype, self._precision = working_dtype(stack.dtype).name, data.dtype.name
        self._on_gpu, self._input_files = stack.source.on_gpu, list(stack.source.files())
        return self

    @property
    def mean_(self) -> Array:
        """The mean snapshot."""
        return self._result(self._space.shaped(self._mean()[None].copy())[0])

    @property
    def n_features_in_(self) -> int:
        return len(self._space.reference)

    @property
    def n_left_out_(self) -> int:
        return 0 if self._space.left_out is None else int(self._space.left_out.sum())

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the mean, any modes and their coordinates, with the grid and the times.

        Args:
            path: A .h5, .mat, Tecplot .dat or ParaView .vtkhdf file.
            overwrite: Whether to replace an earlier file. An input is never replaced.
        """
        from gpu_dr.io.writers.export import export_results

        check_is_fitted(self)
        fields, series = self._exported()
        export_results(
            path,
            self._metadata,
            fields={name: a if isinstance(a, Stack) else to_host(a) for name, a in fields.items()},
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
        model._check_state()
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_space")

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    @abstractmethod
    def _check_settings(self, stack: Stack) -> None: ...

    @abstractmethod
    def _check_memory(self, stack: Stack, device: Device) -> None:
        """Refuse a size that cannot work, before any data is read."""

    @abstractmethod
    def _fit(self, data: Snapshots) -> None: ...

    @abstractmethod
    def _mean(self) -> np.ndarray:
        """The mean snapshot, flat."""

    def _remember_training(self, stack: Stack) -> None:
        """For models that go on using the data."""

    def _state(self) -> dict[str, Any]:
        settings = self.get_params(deep=False) | {"device": "auto", "memory_limit": None}
        settings = {name: _storable(value) for name, value in settings.items()}
        if not isinstance(self.weights, str | None):
            settings["weights"] = to_host(self.weights)
        stored = {name: getattr(self, _attribute(name)) for name in self._FORM}
        return {"settings": settings, "space": stored_form.space_state(self._space), **stored}

    def _device(self, stack: Stack | None = None) -> Device:
        """For work on `stack`, or else on the fitted snapshots."""
        if stack is None:
            n, p, elsewhere = self._n_kept(), self.n_features_in_, self._on_gpu
        else:
            n, p = len(stack), stack.n_points
            elsewhere = stack.source.on_gpu or stack.cluster is not None
        small = n * n * (p + tuning.TERMS_A_PAIR) < tuning.SMALL_JOB and not elsewhere
        return select_device(self.device, self.memory_limit, small=small)

    def _prepare(self, stack: Stack, device: Device) -> Snapshots:
        repairs: Any = {"fill": self.fill, "min_valid": self.min_valid, "outliers": self.outliers}
        return Snapshots(stack, device, weights=self.weights, drops_lost=True, **repairs)

    def _in_space(self, stack: Stack, device: Device) -> Snapshots:
        stack = Stack(stack.source, self._metadata.timeless())  # they lie on the fitted grid
        return Snapshots.in_space(stack, device, self._space, self._precision, self._mean)

    def _with_lost(self, rows: np.ndarray, filler: float = np.nan) -> np.ndarray:
        """A row for each snapshot that `fit` was given."""
        return np.insert(rows, self.lost_ - np.arange(len(self.lost_)), filler, axis=0)

    def _result(self, array: np.ndarray, kind: type = float) -> Array:
        """In the input's precision, and where the input was."""
        dtype = np.result_type(self._dtype, np.complex64 if kind is complex else np.float32)
        return as_given(array.astype(dtype, copy=kind is float), self._on_gpu)

    def _forget(self) -> None:
        for name in (*map(_attribute, self._FORM), "_space", "_cache", "_growing"):
            self.__dict__.pop(name, None)

    @property
    def metadata_(self) -> Metadata:
        return self._metadata

    @abstractmethod
    def _n_kept(self) -> int:
        """How many of the fitted snapshots are not lost."""

    def _check_state(self) -> None:
        """What the form of a model file cannot say."""

    def _exported(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Fields on the grid, and other arrays."""
        return {"mean": self.mean_[None]}, {}


def _storable(setting: Any) -> Any:
    return list(setting) if isinstance(setting, range) else setting


def _attribute(stored_name: str) -> str:
    is_public = stored_name in _PUBLIC.split()
    return f"{stored_name}_" if is_public else f"_{stored_name}"
