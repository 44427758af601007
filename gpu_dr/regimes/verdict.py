"""What every method of scoring takes and gives."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.regimes.library import LARGEST_VALUE
from gpu_dr.regimes.queries import Samples

FALSE_ALARMS = 1e-3  # the chance that noise alone makes a known regime look unknown
NOISIEST_SHARE = 0.3  # of a run's variance over space and time, if the noise is not given


@dataclass(frozen=True)
class Drift:
    """How far a rig may differ from its training records. Twice as far is unknown."""

    frequency: float  # relative
    gain: float  # relative
    offset: float  # in the data's units, and shared by all sensors
    zero: float = 0.0  # of each sensor by itself

    def __post_init__(self) -> None:
        most = 10 * LARGEST_VALUE
        for name, limit in {"frequency": 0.25, "gain": 1, "offset": most, "zero": most}.items():
            value = getattr(self, name)
            if not (isinstance(value, numbers.Real) and 0 <= float(value) < limit):
                raise InputError(
                    f"{name}_drift must be at least 0 and below {limit:g}, not {value!r}."
                )


@dataclass(frozen=True)
class Calibration:
    """What held-out queries showed."""

    limit: float = 2.8  # of a known flow's strangeness, in standard deviations
    temperature: float = 1.0  # divides the log probabilities behind the scores


@dataclass(frozen=True)
class Verdict:
    """`(batch,)` arrays on the host, about the run that was chosen for each query.

    `strangeness` is in standard deviations, and infinite where a drift is beyond its limit.
    """

    winners: np.ndarray
    strangeness: np.ndarray
    noise: np.ndarray
    only_noisy: np.ndarray  # unknown, but more noise would explain it


# Takes the `(batch, runs)` scores, and whether they are logarithms; gives a run for each query.
type Choice = Callable[[np.ndarray, bool], np.ndarray]


@dataclass(frozen=True)
class Forecast:
    """The state is `series @ modes + gain * mean + offset`, plus `zeros` at `sensors`."""

    series: np.ndarray
    gain: float
    offset: float
    sensors: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    zeros: np.ndarray = field(default_factory=lambda: np.empty(0))


class Scorer(Protocol):
    def difficulty(self, spans: np.ndarray) -> np.ndarray:
        """For queries that last this long: those with equal numbers may share a call."""

    def bytes_per_query(self, m: int, difficulty: int) -> int: ...

    def judge(self, samples: Samples, difficulty: int, choose: Choice) -> Verdict: ...

    def predict(self, samples: Samples, difficulty: int, run: int, at: np.ndarray) -> Forecast: ...


@dataclass(frozen=True)
class Classification:
    """The answer to one query, or arrays of answers to a batch.

    Attributes:
        label: The best regime, even where `known` is False.
        scores: One for each of `labels`, adding up to 1.
        known: False where no regime explains the samples.
        noise: The standard deviation given, or else the one that would explain the samples.
        labels: All regimes of the library.
        faulty: The dead, stuck or wild sensors that were left out, by name or flat index.
    """

    label: Any
    scores: Any
    known: Any
    noise: Any
    labels: list[Any]
    faulty: Any
