"""Telling a flow's regime, and its whole state, from a few samples at any times and sensors."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from gpu_dr.backend.arrays import Array, beside, is_on_gpu, to_host
from gpu_dr.backend.device import select_device
from gpu_dr.backend.stages import stage
from gpu_dr.errors import InputError, warn
from gpu_dr.io.stack import Metadata
from gpu_dr.io.stored.state_check import check_metadata, check_state, require
from gpu_dr.regimes.engine import METHODS, Engine
from gpu_dr.regimes.library import Run, check_n_modes, learn_run, level_and_spreads, usable_points
from gpu_dr.regimes.placement import propose_sensors
from gpu_dr.regimes.queries import Sensors, as_columns, as_noise, as_numbers, check_clock
from gpu_dr.regimes.records import Record, as_records, labels_of, screened
from gpu_dr.regimes.run_state import restore_run, state_of
from gpu_dr.regimes.validation import choose_method
from gpu_dr.regimes.verdict import Classification, Drift
from gpu_dr.regimes.windows import Timeline, follow

_SETTINGS = ("method", "n_modes", "frequency_drift", "gain_drift", "offset_drift", "outliers")
_OFFSET_IN_SPREADS = 0.6
_STATE_FORM = {
    "runs": [dict],
    "settings": dict,
    "method": set(METHODS),
    "validation": dict,
    "shape": [int],
    "names": (None, [str]),
    "metadata": Metadata,
    "drift": dict,
}

_FEW_SAMPLES = 1000  # in all queries of a call


class RegimeClassifier:
    """A library of flow regimes, learned from dense records and queried with sparse samples.

    Args:
        method: "phase" keeps the learned amplitudes and searches the phases; "gaussian" keeps
            only covariances; "lasso" is the sparse coding of Bright, Lin and Kutz; "auto" tries
            them on the end of each record.
        n_modes: POD modes of each record: a count, or up to 32 by a share of the energy or by
            "auto" (Gavish-Donoho).
        frequency_drift: How far a rig's frequencies may differ from the records', relatively.
        gain_drift: The same for its gain.
        offset_drift: The same for its zero, in the data's units. By default it follows from the
            records' spread and level.
        outliers: "auto" treats spurious values of the records as gaps, as `POD` does; "keep"
            takes them as they are.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Attributes:
        runs_: For each record its `label`, `mean`, `modes`, `frequencies` and `kind`.
        method_: The method in use.
        validation_: The accuracy of each method that "auto" tried.
    """

    runs_: list[Run]
    method_: str
    validation_: dict[str, float]
    snapshot_shape_: tuple[int, ...]
    sensor_names_: list[str] | None
    metadata_: Metadata
    drift_: Drift

    def __init__(
        self,
        method: str = "auto",
        *,
        n_modes: float | str = 0.999,
        frequency_drift: float = 0.02,
        gain_drift: float = 0.2,
        offset_drift: float | None = None,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.method, self.n_modes = method, n_modes
        self.frequency_drift, self.gain_drift = frequency_drift, gain_drift
        self.offset_drift, self.outliers = offset_drift, outliers
        self.device, self.memory_limit = device, memory_limit
        self._placed: tuple[tuple[Any, ...], dict[bool, Engine]] | None = None

    def fit(
        self, records: Mapping[Any, Any], dt: Any = None, sensor_names: Sequence[str] | None = None
    ) -> Self:
        """Learn the regimes.

        Args:
            records: `{label: series}`. A series is `(n_t, ...)`, evenly sampled and several
                periods long, or a list of such runs.
            dt: The time between snapshots: one for all, or a dict by label. A `Stack` may bring
                its own.
            sensor_names: A name for each point of a flattened snapshot.
        """
        return self.fit_records(as_records(records, dt), sensor_names)

    def fit_records(self, records: list[Record], sensor_names: Sequence[str] | None) -> Self:
        """`fit`, for records that have been checked."""
        self._check_settings()
        device = select_device(self.device, self.memory_limit)
        names = Sensors(np.ones(records[0].stack.n_points, bool), sensor_names).names
        records, runs = [screened(record, self.outliers, device) for record in records], []
        with stage("learn regimes", total=len(records)) as running:
            for record in records:
                runs.append(learn_run(record, self.n_modes, device))
                running.done += 1
        level, spreads = level_and_spreads(runs)
        usual = math.hypot(_OFFSET_IN_SPREADS * spreads.max(), self.gain_drift * level)
        offset = usual if self.offset_drift is None else self.offset_drift
        drift = Drift(self.frequency_drift, self.gain_drift, offset)
        self.method_, self.validation_ = (
            choose_method(records, self.n_modes, drift, device)
            if self.method == "auto"
            else (self.method, {})
        )
        self.runs_, self.drift_, self.sensor_names_, self._placed = runs, drift, names, None
        self.snapshot_shape_ = records[0].stack.shape[1:]
        self.metadata_ = replace(records[0].stack.metadata, dt=None)
        return self

    def _check_settings(self) -> None:
        if self.method not in ("auto", *METHODS):
            raise InputError(f"method must be auto, {', '.join(METHODS)}; not {self.method!r}.")
        if self.outliers not in ("auto", "keep"):
            raise InputError(f'outliers must be "auto" or "keep", not {self.outliers!r}.')
        check_n_modes(self.n_modes)
        Drift(self.frequency_drift, self.gain_drift, self.offset_drift or 0)

    def _check_fitted(self) -> None:
        if not hasattr(self, "runs_"):
            raise InputError("This RegimeClassifier is not fitted. Call fit first.")

    @property
    def labels_(self) -> list[Any]:
        """The regimes, in the order of the scores."""
        return labels_of(self.runs_)

    @property
    def engine(self) -> Engine:
        """The library on its device, where it stays between calls."""
        return self._engine(small=False)

    def _engine(self, small: bool) -> Engine:
        self._check_fitted()
        place = self.device, self.memory_limit
        if self._placed is None or self._placed[0] != place:
            self._placed = place, {}
        engines, small = self._placed[1], small and self.device == "auto"
        if small not in engines:
            sensors = Sensors(usable_points(self.runs_), self.sensor_names_)
            device = select_device(*place, small=small)
            engines[small] = Engine(self.runs_, sensors, self.method_, self.drift_, device)
        return engines[small]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_placed": None}

    def classify(self, times: Any, sensors: Any, values: Any, noise: Any = None) -> Classification:
        """The regime of one query of `(m,)` samples, or of each in a `(batch, m)`.

        Args:
            times: In the unit of `dt`, from any origin. Dates count as seconds.
            sensors: Flat indices or names.
            values: The readings. NaN marks a missing one.
            noise: Their standard deviation. Without it, a new regime may pass for a noisy record
                of a known one.
        """
        columns = as_columns(times, sensors, values)
        batch = [np.atleast_2d(column) for column in columns]
        engine = self._engine(small=batch[2].size <= _FEW_SAMPLES)
        found = engine.classify(batch, as_noise(noise, len(batch[2])))
        if is_on_gpu(values):
            moved = {n: beside(values, getattr(found, n)) for n in ("scores", "known", "noise")}
            found = replace(found, **moved)
        if columns[2].ndim == 2:
            return found
        label, known, level = found.label.tolist()[0], bool(found.known[0]), float(found.noise[0])
        return Classification(label, found.scores[0], known, level, found.labels)

    def reconstruct(
        self, times: Any, sensors: Any, values: Any, at: Any, noise: Any = None
    ) -> Array:
        """Snapshots at the times `at`, past or future, as this rig would measure them.

        `(len(at), ...)` for one query. A batch adds a first axis, and `at` may have it too.
        """
        engine = self._engine(small=True)  # the queries take turns
        columns = as_columns(times, sensors, values)
        batch = [np.atleast_2d(column) for column in columns]
        check_clock(to_host(at), engine.shortest_period, "at")
        at, n_queries = np.atleast_1d(as_numbers(at, "at")), len(batch[2])
        if at.shape[:-1] not in ((), (n_queries,)) or not np.isfinite(at).all():
            raise InputError(f"at must be finite times, (n,) or ({n_queries}, n), not {at.shape}.")
        at = np.broadcast_to(at, (n_queries, at.shape[-1]))
        n_points = math.prod(self.snapshot_shape_)
        engine.device.require(8 * (at.size + at.shape[1]) * n_points, "The result", "ask for less")
        states, n_unknown = np.empty((*at.shape, n_points)), 0
        forecasts = engine.forecasts(batch, as_noise(noise, n_queries), at)
        for state, (run, known, series, gain, offset) in zip(states, forecasts, strict=True):
            np.matmul(series, run.modes, out=state)
            state += gain * run.mean + offset
            n_unknown += not known
        if n_unknown:
            which = "these samples" if n_queries == 1 else f"{n_unknown} of {n_queries} queries"
            warn(f"No regime explains {which}. The reconstruction is that of the nearest one.")
        states = states.reshape(*at.shape, *self.snapshot_shape_)
        return beside(values, states if columns[2].ndim == 2 else states[0])

    def follow(
        self,
        times: Any,
        sensors: Any,
        values: Any,
        window: float,
        step: float | None = None,
        noise: float | None = None,
    ) -> Timeline:
        """Classify a long log in windows of time that start `step` apart (default: `window`)."""
        return follow(self.engine, as_columns(times, sensors, values), window, step, noise)

    def propose_sensors(self, count: int) -> np.ndarray:
        """The flat indices of the `count` most informative points, best first."""
        return propose_sensors(self.engine.runs, count, self.engine.device)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the library to an HDF5 file, which `load_model` opens."""
        from gpu_dr.io.stored.model_file import write_model

        self._check_fitted()
        state = {
            "runs": [state_of(run) for run in self.runs_],
            "settings": {name: getattr(self, name) for name in _SETTINGS},
            "method": self.method_,
            "validation": self.validation_,
            "shape": self.snapshot_shape_,
            "names": self.sensor_names_,
            "metadata": self.metadata_,
            "drift": asdict(self.drift_),
        }
        write_model(path, "RegimeClassifier", state, overwrite=overwrite)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The library that `save` stored. Raises `ValueError` for anything else."""
        check_state(state, _STATE_FORM)
        settings = {"outliers": "keep"} | state["settings"]  # version 1 had no such setting
        model = cls(**{name: settings[name] for name in _SETTINGS})
        model._check_settings()
        shape = model.snapshot_shape_ = tuple(state["shape"])
        require(all(length > 0 for length in shape) and state["runs"], "size")
        check_metadata(state["metadata"], shape)
        check_state(list(state["validation"].values()), [float])
        model.runs_ = [restore_run(run, math.prod(shape)) for run in state["runs"]]
        model.sensor_names_ = Sensors(usable_points(model.runs_), state["names"]).names
        model.method_, model.validation_ = state["method"], state["validation"]
        model.metadata_, model.drift_ = state["metadata"], Drift(**state["drift"])
        return model
