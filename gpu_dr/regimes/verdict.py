"""What every method of scoring takes and gives."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gpu_dr.regimes.queries import Samples

FALSE_ALARMS = 1e-3  # the chance that noise alone makes a known regime look unknown
NOISIEST_SHARE = 0.3  # of a run's variance over space and time, if the noise is not given


@dataclass(frozen=True)
class Drift:
    """How far a rig may differ from its training records. Twice as far is unknown."""

    frequency: float  # relative
    gain: float  # relative
    offset: float  # in the data's units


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
    """The answer to one query, or arrays of answers to a batch."""

    label: Any  # the best regime, even where `known` is False
    scores: Any  # one for each of `labels`, adding up to 1
    known: Any  # False where no regime explains the samples
    noise: Any  # the standard deviation given, or else the one estimated
    labels: list[Any]
