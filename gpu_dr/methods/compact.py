"""A nonlinear model on a few POD coordinates, which needs no training snapshots."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from gpu_dr.backend.arrays import Array, to_host
from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import stage
from gpu_dr.data.stack import Stack
from gpu_dr.errors import GpuDrWarning, InputError, RankError, warn
from gpu_dr.io.stored.state_check import check_state, require
from gpu_dr.methods import stored_form
from gpu_dr.methods.base import Decoding, Reduction
from gpu_dr.methods.decoders.validation import time_folds
from gpu_dr.methods.pod import POD
from gpu_dr.models import METHODS, methods_of, model_class
from gpu_dr.ops.snapshots.view import Snapshots

type ManifoldReduction = Any  # which imports this module

USUAL_MODES = 16
_COUNTS = 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256
_WITHIN, _AIM = 1.02, 1.01  # times the full model's held-out error
_NEGLIGIBLE = 1e-4
_FEWEST_SNAPSHOTS = 36
_REPAIRS = "weights", "fill", "min_valid", "outliers", "device", "memory_limit"


class CompactModel(Reduction):
    """What `compact()` gives: the same method, fitted on the leading POD coordinates.

    It encodes, decodes, saves and exports as the full model does. Its coordinates are close to
    that one's, but not the same.

    Attributes:
        n_modes_: How many POD modes it holds.
        held_out_error_: Its relative error on blocks of time that a trial fit had not seen.
        full_error_: That of the full model on the same blocks.

    Examples:
        >>> small = dr.Isomap(2).fit(dr.transient_wake(200)).compact(8)
        >>> small.n_modes_, small.encode(dr.transient_wake(5)).shape
        (8, (5, 2))
    """

    _pod: POD
    _inner: ManifoldReduction
    held_out_error_: float
    full_error_: float

    def __init__(self, device: str = "auto", memory_limit: float | None = None) -> None:
        self.device, self.memory_limit = device, memory_limit

    @classmethod
    def of(cls, full: ManifoldReduction, training: Stack, n_modes: int | None) -> Self:
        if len(training) < _FEWEST_SNAPSHOTS:
            raise InputError(
                f"{len(training)} snapshots are too few to hold some out; {_FEWEST_SNAPSHOTS} are "
                "needed. Save the full model, which is small."
            )
        with stage("compact"), warnings.catch_warnings(action="ignore", category=GpuDrWarning):
            n_modes, errors = _held_out_trial(full, training, n_modes)
            model = cls._joined(*_fit_parts(full, _leading(full, training, n_modes)), errors)
        if errors[0] > _WITHIN * errors[1] + _NEGLIGIBLE:
            warn(
                f"On {n_modes} modes the held-out error is {errors[0]:.3g}, where the full model "
                f"has {errors[1]:.3g}. Ask for more modes, or keep the full model."
            )
        model.lost_, model._metadata = full.lost_, full._metadata
        model.n_filled_, model.n_outliers_ = full.n_filled_, full.n_outliers_
        model._on_gpu, model._input_files = full._on_gpu, full._input_files
        return model

    @classmethod
    def _joined(cls, pod: POD, inner: ManifoldReduction, errors: Any) -> Self:
        model = cls(pod.device, pod.memory_limit)
        model._pod, model._inner, (model.held_out_error_, model.full_error_) = pod, inner, errors
        for name in ("_space", "_metadata", "_dtype", "_precision", "lost_"):
            setattr(model, name, getattr(pod, name))
        for name in ("_coordinates", "_eigenvalues", "landmark_error_", "route_", "solver_"):
            setattr(model, name, getattr(inner, name))
        model.n_filled_, model.n_outliers_, model.approximate_ = 0, 0, True
        return model

    @property
    def n_modes_(self) -> int:
        return self._pod.n_components_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Not possible: fit the full model, and call its `compact()`."""
        raise InputError("A compact model cannot be fitted. Fit the full one, and call compact().")

    def _check_settings(self, stack: Stack) -> None: ...

    def _check_memory(self, stack: Stack, device: Device) -> None: ...

    def _fit(self, data: Snapshots) -> None: ...

    def _parts(self) -> tuple[POD, ManifoldReduction]:
        for part in (self._pod, self._inner):
            part.device, part.memory_limit = self.device, self.memory_limit
        return self._pod, self._inner

    def _encode_prepared(self, queries: Snapshots) -> np.ndarray:
        pod, inner = self._parts()
        return to_host(inner.encode(np.nan_to_num(pod._encode_prepared(queries))))

    def _decoding(self, n_rows: int) -> Decoding:
        pod, inner = self._parts()
        return partial(_in_turn, inner._decoding(n_rows), pod._decoding(n_rows))

    def _narrow(self, columns: np.ndarray, whole: Self) -> None:
        self._inner = whole._parts()[1]._of_columns(columns)

    def _patterns(self) -> np.ndarray:
        return self._parts()[1]._patterns() @ self._pod._modes

    def _mean(self) -> np.ndarray:
        return self._pod._mean()

    def _bytes_to_travel(self) -> int:
        return self._pod._bytes_to_travel()

    def _state(self) -> dict[str, Any]:
        parts = {"pod": self._pod._state(), "inner": self._inner._state()}
        own = {name: getattr(self, f"{name}_") for name in ("lost", "n_filled", "n_outliers")}
        errors = [self.held_out_error_, self.full_error_]
        about = {"method": type(self._inner).__name__, "metadata": self._metadata}
        return parts | own | about | {"errors": errors}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        kinds: Any = {METHODS[short].name for short in methods_of("embed")} - {"POD"}
        check_state(state, {"pod": dict, "inner": dict, "method": kinds, "errors": [float]})
        own = {name: state[name] for name in ("lost", "n_filled", "n_outliers", "metadata")}
        stored_form.check_model_state(state["pod"] | own, POD._FORM)
        kind: Any = model_class(state["method"])
        pod, inner = POD.from_state(state["pod"]), kind.from_state(state["inner"])
        require(inner._training.shape == pod._coordinates.shape, "parts")
        model = cls._joined(pod, inner, state["errors"])
        model.lost_, model.n_filled_, model.n_outliers_, model._metadata = own.values()
        return model


def _in_turn(first: Decoding, second: Decoding, z: np.ndarray, selves: np.ndarray | None) -> Array:
    return second(to_host(first(z, selves)), None)


def _leading(full: ManifoldReduction, snapshots: Stack, count: int) -> POD:
    repairs = {name: getattr(full, name) for name in _REPAIRS}
    try:
        return POD(min(count, len(snapshots) - 1, snapshots.n_points), **repairs).fit(snapshots)
    except RankError as error:
        return POD(max(1, error.available), **repairs).fit(snapshots)


def _fit_parts(full: ManifoldReduction, pod: POD) -> tuple[POD, ManifoldReduction]:
    inner = clone(full).set_params(weights=None, outliers="keep")
    inner.fit(pod._coordinates.astype(pod._precision))
    if inner._encodes_by_mixing:  # so it can keep the coordinates, which a new fit might not find
        inner._coordinates, inner._eigenvalues = full._coordinates, full._eigenvalues
    return pod, inner


def _held_out_trial(
    full: ManifoldReduction, training: Stack, n_modes: int | None
) -> tuple[int, tuple[float, float]]:
    """The fewest modes that are as good as the full model, or else the best; and both errors."""
    if n_modes is not None and not (isinstance(n_modes, int) and n_modes >= full.n_components_):
        raise InputError(f"n_modes must be {full.n_components_} or more, not {n_modes!r}.")
    fold = time_folds(len(training))[1]  # the one whose blocks all lie inside the record
    known, tested = training[fold.train], training[fold.test]
    trial = clone(full)
    if (landmarks := getattr(full, "n_landmarks", None)) is not None:
        trial.set_params(n_landmarks=min(landmarks, len(known)))
    goal, errors = -trial.fit(known).score(tested), dict[int, float]()
    counts = [count for count in _COUNTS if count > full.n_components_] or [2 * full.n_components_]
    for count in [n_modes] if n_modes else counts:
        parts = _fit_parts(trial, pod := _leading(full, known, count))
        errors[pod.n_components_] = error = -CompactModel._joined(*parts, (0, 0)).score(tested)
        if error <= _AIM * goal + _NEGLIGIBLE or pod.n_components_ < count:
            break
    best = min(errors, key=errors.__getitem__)
    return best, (errors[best], goal)
