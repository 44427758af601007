"""What every method of scoring takes and gives."""

import numbers
from dataclasses import dataclass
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
    offset: float  # in the data's units

    def __post_init__(self) -> None:
        for name, limit in {"frequency": 0.25, "gain": 1, "offset": 10 * LARGEST_VALUE}.items():
            value = getattr(self, name)
            if not (isinstance(value, numbers.Real) and 0 <= float(value) < limit):
                raise InputError(
                    f"{name}_drift must be at least 0 and below {limit:g}, not {value!r}."
                )


@dataclass(frozen=True)
class Verdict:
    """`(batch, runs)` arrays on the host."""

    scores: np.ndarray
    known: np.ndarray
    noise: np.ndarray
    logarithmic: bool = False


class Scorer(Protocol):
    def difficulty(self, spans: np.ndarray) -> np.ndarray:
        """For queries that last this long: those with equal numbers may share a call."""

    def bytes_per_query(self, m: int, difficulty: int) -> int: ...

    def judge(self, samples: Samples, difficulty: int) -> Verdict: ...

    def predict(
        self, samples: Samples, difficulty: int, run: int, at: np.ndarray
    ) -> tuple[np.ndarray, float, float]:
        """Series, gain and offset, for the state `series @ modes + gain * mean + offset`."""


@dataclass(frozen=True)
class Classification:
    """The answer to one query, or arrays of answers to a batch.

    Attributes:
        label: The best regime, even where `known` is False.
        scores: One for each of `labels`, adding up to 1.
        known: False where no regime explains the samples.
        noise: The standard deviation given, or else the one estimated.
        labels: All regimes of the library.
    """

    label: Any
    scores: Any
    known: Any
    noise: Any
    labels: list[Any]
