"""Telling a flow's regime, and its whole state, from a few samples at any times and sensors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from gpu_dr.backend.arrays import is_on_gpu, to_device_of, to_host
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.stages import stage
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import ArraySource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, warn
from gpu_dr.io.stored.state_check import Numbers, check_metadata, check_state, require
from gpu_dr.models import Model
from gpu_dr.ops.snapshots.spurious import check_outliers
from gpu_dr.regimes.engine import METHODS, Engine
from gpu_dr.regimes.library import (
    Run,
    check_n_modes,
    learn_run,
    level_and_spreads,
    mean_and_variance,
    usable_points,
)
from gpu_dr.regimes.placement import propose_sensors
from gpu_dr.regimes.queries import ESTIMATE, as_columns, as_noise, as_numbers, check_clock
from gpu_dr.regimes.records import Record, as_records, labels_of, screened
from gpu_dr.regimes.run_state import restore_run, state_of
from gpu_dr.regimes.sensors import Places, Sensors, Units
from gpu_dr.regimes.validation import validate_library
from gpu_dr.regimes.verdict import Calibration, Classification, Drift
from gpu_dr.regimes.windows import Timeline, follow, in_pieces

_SETTINGS = (
    "method",
    "n_modes",
    "frequency_drift",
    "gain_drift",
    "offset_drift",
    "zero_drift",
    "outliers",
)
_MOST_SENSORS_WITH_UNITS = 4096
_STATE_FORM = {
    "runs": [dict],
    "settings": dict,
    "method": set(METHODS),
    "validation": dict,
    "shape": [int],
    "names": (None, [str]),
    "metadata": Metadata,
    "drift": dict,
    "calibration": {"limit": float, "temperature": float},
    "units": {
        "factor": (None, Numbers("f", "p", least=1e-300)),
        "shift": (None, Numbers("f", "p")),
    },
    "default_noise": (None, {ESTIMATE}),
}

_BY_CHANCE = 0.05  # of known queries are called unknown
_FEW_SAMPLES = 1000  # in all queries of a call


class RegimeClassifier(Model):
    """A library of flow regimes, learned from dense records and queried with sparse samples.

    Args:
        method: "phase" keeps the learned amplitudes and searches the phases; "gaussian" keeps
            only covariances; "lasso" is the sparse coding of Bright, Lin and Kutz; "auto" tries
            them on the end of each record.
        n_modes: POD modes of each record: a count, or up to 32 by a share of the energy or by
            "auto" (Gavish-Donoho).
        frequency_drift: How far a rig's frequencies may differ from the records', relatively.
        gain_drift: The same for its gain.
        offset_drift: The shift that all sensors may share, in the data's units. By default the
            largest record's fluctuation, and the gain's effect on the mean level.
        zero_drift: How far each sensor's own zero may have moved. By default the median record's
            fluctuation.
        outliers: "auto" treats spurious values of the records as gaps, as `POD` does; "keep"
            takes them as they are.
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes. By default 80% of the free memory.

    Attributes:
        runs_: For each record its `label`, `mean`, `modes`, `frequencies`, `widths` and `kind`.
            Sensors of another unit are rescaled in these.
        drift_: The allowances in use: `frequency`, `gain`, `offset` and `zero`.
        method_: The method in use.
        validation_: The accuracy of each method that "auto" tried.

    Raises:
        InputError: From `fit`, if a record is too short, or the records' sensors differ.

    References:
        Bright, Lin and Kutz, Physics of Fluids 25, 2013.

    Examples:
        >>> records, dt = dr.cylinder_pressure()
        >>> library = dr.RegimeClassifier("phase").fit(records, dt)
        >>> rows, taps = 7 * np.arange(30), 11 * np.arange(30) % 64
        >>> library.classify(rows * dt, taps, records["Re60"][rows, taps]).label
        'Re60'
    """

    runs_: list[Run]
    method_: str
    validation_: dict[str, float]
    snapshot_shape_: tuple[int, ...]
    sensor_names_: list[str] | None
    metadata_: Metadata
    drift_: Drift
    calibration_: Calibration
    _units: Units
    _default_noise: str | None

    def __init__(
        self,
        method: str = "auto",
        *,
        n_modes: float | str = 0.999,
        frequency_drift: float = 0.02,
        gain_drift: float = 0.2,
        offset_drift: float | None = None,
        zero_drift: float | None = None,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.method, self.n_modes = method, n_modes
        self.frequency_drift, self.gain_drift = frequency_drift, gain_drift
        self.offset_drift, self.zero_drift, self.outliers = offset_drift, zero_drift, outliers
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
        records, units = _in_like_units(records, device)
        with stage("learn regimes", total=len(records)) as running:
            for record in records:
                runs.append(learn_run(record, self.n_modes, device))
                running.done += 1
        drift = self._drift_for(runs)
        self.method_, self.validation_, self.calibration_ = validate_library(
            records, self.method, self.n_modes, drift, device
        )
        self._units, self._default_noise = units, None
        self.runs_, self.drift_, self.sensor_names_, self._placed = runs, drift, names, None
        self.snapshot_shape_ = records[0].stack.shape[1:]
        self.metadata_ = records[0].stack.metadata.timeless()
        return self

    def _drift_for(self, runs: list[Run]) -> Drift:
        """The mean's own pattern in space says nothing of how far a rig may drift."""
        level, spreads = level_and_spreads(runs)
        usable = usable_points(runs)
        sizes = [math.sqrt(run.variance[usable].mean()) for run in runs]
        largest = max(*sizes, 0.01 * spreads.max())
        offset = math.hypot(largest, self.gain_drift * min(abs(level), spreads.max(), 10 * largest))
        return Drift(
            self.frequency_drift,
            self.gain_drift,
            offset if self.offset_drift is None else self.offset_drift,
            float(np.median(sizes)) if self.zero_drift is None else self.zero_drift,
        )

    def _believed(self, noise: Any) -> Any:
        return self._default_noise if noise is None else noise

    def _check_settings(self) -> None:
        if self.method not in ("auto", *METHODS):
            raise InputError(f"method must be auto, {', '.join(METHODS)}; not {self.method!r}.")
        check_outliers(self.outliers)
        check_n_modes(self.n_modes)
        Drift(self.frequency_drift, self.gain_drift, self.offset_drift or 0, self.zero_drift or 0)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "runs_")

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
            sensors = self._sensors()
            device = select_device(*place, small=small)
            engines[small] = Engine(
                self.runs_, sensors, self.method_, self.drift_, device, self.calibration_
            )
        return engines[small]

    def _sensors(self) -> Sensors:
        places = Places.of(self.snapshot_shape_, self.metadata_)
        return Sensors(usable_points(self.runs_), self.sensor_names_, places, self._units)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_placed": None}

    def classify(self, times: Any, sensors: Any, values: Any, noise: Any = None) -> Classification:
        """The regime of one query of `(m,)` samples, or of each in a `(batch, m)`.

        Args:
            times: In the unit of `dt`, from any origin. Dates count as seconds.
            sensors: Flat indices or names; in a vector field also as "u(12.5, 3)".
            values: The readings. NaN marks a missing one.
            noise: Their standard deviation. By default they are as noisy as the records were.
                "estimate" believes any level, so that a new regime may pass for a noisy known one.
        """
        columns = as_columns(times, sensors, values)
        batch = [np.atleast_2d(column) for column in columns]
        engine = self._engine(small=batch[2].size <= _FEW_SAMPLES)
        answers = engine.answer(batch, as_noise(self._believed(noise), len(batch[2])))
        _report(found := answers.found, answers.only_noisy)
        if is_on_gpu(values):
            moved = {
                n: to_device_of(values, getattr(found, n)) for n in ("scores", "known", "noise")
            }
            found = replace(found, **moved)
        if columns[2].ndim == 2:
            return found
        label, known, level = found.label.tolist()[0], bool(found.known[0]), float(found.noise[0])
        return Classification(
            label, found.scores[0], known, level, found.labels, list(found.faulty[0])
        )

    def reconstruct(
        self,
        times: Any,
        sensors: Any,
        values: Any,
        at: Any,
        noise: Any = None,
        *,
        return_std: bool = False,
    ) -> Any:
        """Snapshots at the times `at`, past or future, as this rig would measure them.

        `(len(at), ...)` for one query. A batch adds a first axis, and `at` may have it too. `at`
        shares the origin of `times`; but beside dates, plain numbers are seconds from the query's
        start. With `return_std`, the standard deviation of each value comes second.
        """
        engine = self._engine(small=True)  # the queries take turns
        columns = as_columns(times, sensors, values)
        batch = [np.atleast_2d(column) for column in columns]
        check_clock(to_host(at), engine.shortest_period, "at")
        from_start = batch[0].dtype.kind == "M" and to_host(at).dtype.kind != "M"
        at, n_queries = np.atleast_1d(as_numbers(at, "at")), len(batch[2])
        if at.shape[:-1] not in ((), (n_queries,)) or not np.isfinite(at).all():
            raise InputError(f"at must be finite times, (n,) or ({n_queries}, n), not {at.shape}.")
        at = np.broadcast_to(at, (n_queries, at.shape[-1]))
        if from_start:
            at = at + np.fmin.reduce(as_numbers(batch[0], "times"), axis=1, keepdims=True)
        n_points = math.prod(self.snapshot_shape_)
        n_bytes = 8 * (1 + return_std) * (at.size + at.shape[1]) * n_points
        engine.device.require(n_bytes, "The result", "ask for less")
        results, n_unknown = np.empty((1 + return_std, *at.shape, n_points)), 0
        levels = as_noise(self._believed(noise), n_queries)
        for row, (run, known, found, std) in enumerate(
            engine.forecasts(batch, levels, at, return_std)
        ):
            state = np.matmul(found.series, run.modes, out=results[0, row])
            state += found.gain * run.mean + found.offset
            state[:, found.sensors] += found.zeros
            state[:] = self._units.outward(state)
            if std is not None:
                results[1, row] = self._units.outward(std, shifted=False)
            n_unknown += not known
        if n_unknown:
            which = "these samples" if n_queries == 1 else f"{n_unknown} of {n_queries} queries"
            warn(f"No regime explains {which}. The reconstruction is that of the nearest one.")
        shaped = results.reshape(-1, *at.shape[columns[2].ndim == 1 :], *self.snapshot_shape_)
        return (
            tuple(to_device_of(values, each) for each in shaped)
            if return_std
            else to_device_of(values, shaped[0])
        )

    def explained_share(self, std: Any, label: Any) -> np.ndarray:
        """How much of a regime's fluctuation the samples explain at each time, from 0 to 1.

        `std` is from `reconstruct`, and `label` names the regime that it was made for.
        """
        variances = [run.variance for run in self.runs_ if run.label == label]
        if not variances:
            raise InputError(f"There is no regime {label!r}. Choose from {self.labels_}.")
        std = to_host(std).reshape(*np.shape(std)[: -len(self.snapshot_shape_)], -1)
        left = np.nansum((std * (1 if self._units.factor is None else self._units.factor)) ** 2, -1)
        return (1 - left / (np.mean(variances, axis=0).sum() or np.inf)).clip(0, 1)

    def follow(
        self,
        times: Any,
        sensors: Any,
        values: Any,
        window: float,
        step: float | None = None,
        noise: Any = None,
    ) -> Timeline:
        """Classify a long log in windows of time that start `step` apart (default: `window`)."""
        return self.follow_pieces(
            in_pieces(as_columns(times, sensors, values)), window, step, noise
        )

    def follow_pieces(
        self, pieces: Iterable[Sequence[np.ndarray]], window: float, step: float | None, noise: Any
    ) -> Timeline:
        """`follow`, for a log that comes as one set of times, sensors and values after another."""
        timeline, only_noisy = follow(self.engine, pieces, window, step, self._believed(noise))
        _report(timeline, only_noisy)
        return timeline

    def propose_sensors(self, count: int, region: Sequence[float] | None = None) -> np.ndarray:
        """The flat indices of the `count` most informative points, best first.

        In a vector field, `region=(x_min, x_max, y_min, y_max)` confines them.
        """
        engine = self.engine
        if region is None:
            return propose_sensors(engine.runs, count, engine.device)
        if engine.sensors.places is None:
            raise InputError("A region needs records of vector fields. Leave it out.")
        return propose_sensors(
            engine.runs, count, engine.device, engine.sensors.places.within(region)
        )

    def name_sensors(self, indices: Iterable[int]) -> list[str]:
        """Their names; in a vector field their components and positions, as "u(12.5, 3)"."""
        self._check_fitted()
        return list(map(str, map(self._sensors().name, indices)))

    def _state(self) -> dict[str, Any]:
        return {
            "runs": [state_of(run) for run in self.runs_],
            "settings": {name: getattr(self, name) for name in _SETTINGS},
            "method": self.method_,
            "validation": self.validation_,
            "shape": self.snapshot_shape_,
            "names": self.sensor_names_,
            "metadata": self.metadata_,
            "drift": asdict(self.drift_),
            "calibration": asdict(self.calibration_),
            "units": vars(self._units),
            "default_noise": self._default_noise,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if "calibration" not in state:  # version 1, which goes on answering as it did
            settings = {"outliers": "keep", "zero_drift": 0.0} | state["settings"]
            added = {"calibration": asdict(Calibration()), "units": vars(Units())}
            state = state | added | {"default_noise": ESTIMATE, "settings": settings}
        lengths = check_state(state, _STATE_FORM)
        model = cls(**{name: state["settings"][name] for name in _SETTINGS})
        model._check_settings()
        shape = model.snapshot_shape_ = tuple(state["shape"])
        require(all(length > 0 for length in shape) and state["runs"], "size")
        check_metadata(state["metadata"], shape)
        check_state(list(state["validation"].values()), [float])
        model.runs_ = [restore_run(run, math.prod(shape)) for run in state["runs"]]
        model.sensor_names_ = Sensors(usable_points(model.runs_), state["names"]).names
        model.method_, model.validation_ = state["method"], state["validation"]
        model.metadata_, model.drift_ = state["metadata"], Drift(**state["drift"])
        model.calibration_, model._units = (
            Calibration(**state["calibration"]),
            Units(**state["units"]),
        )
        require(1 <= model.calibration_.temperature < 100, "calibration")
        require(lengths.get("p", math.prod(shape)) == math.prod(shape), "units")
        model._default_noise = state["default_noise"]
        return model


def _in_like_units(records: list[Record], device: Device) -> tuple[list[Record], Units]:
    """Or a temperature in kelvin, or a voltage, would count for nothing among pressures."""
    stack = records[0].stack
    if stack.ndim != 2 or stack.n_points > _MOST_SENSORS_WITH_UNITS:
        return records, Units()
    moments = np.array([mean_and_variance(record.stack, device) for record in records])
    with np.errstate(all="ignore"):  # learning names a record that is empty or out of range
        units = Units.of(moments[:, 0], moments[:, 1])
    if units.factor is None:
        return records, units
    stacks = (
        Stack(ArraySource(units.inward(np.asarray(r.stack))), r.stack.metadata) for r in records
    )
    return [
        replace(record, stack=each) for record, each in zip(records, stacks, strict=True)
    ], units


def _report(found: Classification, only_noisy: np.ndarray) -> None:
    n = len(only_noisy)
    if faulty := list(dict.fromkeys(str(name) for names in found.faulty for name in names)):
        where = "" if n == 1 else f" of {sum(map(bool, found.faulty)):,} of {n:,} queries"
        warn(f"Left out{where} as dead, stuck or wild: the sensors {', '.join(faulty[:8])}.")
    if only_noisy.any() and 2 * only_noisy.sum() > (~found.known).sum() > _BY_CHANCE * n:
        level = float(np.median(found.noise[only_noisy]))
        which = "This query is" if n == 1 else f"{only_noisy.sum():,} of {n:,} queries are"
        warn(
            f"{which} unknown at the noise of the records, and would need a noise of {level:.2g}. "
            f'If the readings are that noisy, give noise={level:.2g}, or noise="{ESTIMATE}".'
        )
