"""The filtering case of Mendez (2022): each method's error on a sequence whose truth is known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.background import baselines, manifolds
from gpu_dr.background.model import Background
from gpu_dr.datasets.particles import ParticleSequence, background_error

SWEPT = ("pod", *manifolds.METHODS)
TRUTH = "true background"


@dataclass(frozen=True, eq=False)
class Score:
    """E_B in grey levels, over the whole "frame" and in each window.

    `errors` are those of frames that stop at 0, as a camera's type does. `signed` keeps the
    negative values, as the paper's equation does. `example` is the first cleaned frame.
    """

    method: str
    n_components: int | None
    errors: dict[str, float]
    signed: dict[str, float]
    example: np.ndarray


class Study:
    """Holds an 8-bit sequence in memory. `settings` go to each `Background`."""

    def __init__(self, sequence: ParticleSequence, **settings: Any) -> None:
        self.sequence, self._settings = sequence, settings
        self.images, self.ideal = np.asarray(sequence.images), np.asarray(sequence.ideal)

    def every_method(self, counts: Sequence[int]) -> list[Score]:
        swept = [self.score(method, count) for method in SWEPT for count in counts]
        return [self.truth(), self.score("robust"), *swept, *map(self.score, baselines.STATISTICS)]

    def score(self, method: str, n_components: int | str = "auto") -> Score:
        model = Background(method, n_components, **self._settings).fit(self.images)
        count = model.n_components_ if model.choices_ else None
        return self._scored(method, count, np.asarray(model.transform(dtype=np.int16)))

    def truth(self) -> Score:
        """What no subtraction can mend: the camera's noise, and particles lost to saturation."""
        cleaned = self.images.astype(np.int16)
        for frames, light in self.sequence.background.blocks():
            cleaned[frames] -= np.rint(light.clip(max=255)).astype(np.int16)
        return self._scored(TRUTH, None, cleaned)

    def _scored(self, method: str, count: int | None, cleaned: np.ndarray) -> Score:
        regions = {"frame": None, **self.sequence.windows}

        def errors() -> dict[str, float]:
            return {name: background_error(cleaned, self.ideal, at) for name, at in regions.items()}

        signed = errors()
        cleaned.clip(min=0, out=cleaned)
        return Score(method, count, errors(), signed, cleaned[0].copy())


def best_of_each(scores: Iterable[Score], *, signed: bool = False) -> dict[str, Score]:
    """Each method at the number of modes that suits the whole frame best."""
    by_method: dict[str, list[Score]] = {}
    for score in scores:
        by_method.setdefault(score.method, []).append(score)
    return {
        method: min(own, key=lambda score: (score.signed if signed else score.errors)["frame"])
        for method, own in by_method.items()
    }
