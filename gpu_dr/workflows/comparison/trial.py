"""Scoring an embedding at each size: on the snapshots it was fitted on, or on held-out ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.errors import InputError, RankError
from gpu_dr.methods.base import Reduction
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.decoders.selection import SKETCH_SIZE, best_decoder, needs_validation
from gpu_dr.methods.decoders.validation import Fold
from gpu_dr.ops.data.snapshots import Snapshots
from gpu_dr.workflows.comparison.residuals import Residual, squared_norms_by_pass

_DECODER_BYTES_A_SNAPSHOT = 40 * 256


@dataclass(frozen=True)
class Embedding:
    """Coordinates at the largest size. Their first columns are those of each smaller size."""

    fitted: np.ndarray
    tested: np.ndarray
    eigenvalues: np.ndarray

    @property
    def size(self) -> int:
        return self.fitted.shape[1]


@dataclass(frozen=True)
class Score:
    error: float
    decoder: Decoder  # settled, and not fitted


Scores: TypeAlias = dict[int, Score]  # by size


class Trial:
    """Fits on `fold.train` and decodes `fold.test`. With no fold, both are all the snapshots."""

    def __init__(self, data: Snapshots, fold: Fold | None = None) -> None:
        self.data, self.holds_out = data, fold is not None
        self.fold = fold or Fold(np.arange(data.n), np.arange(data.n))

    def embed(self, model: Reduction, size: int) -> Embedding:
        """Fit `model` with `size` components, or with as many as the data has."""
        while True:
            try:
                model.set_params(n_components=size).fit(self._training)
                break
            except RankError as error:
                size = min(error.available, size - 1)
                if size < 1:
                    raise
        tested = fitted = to_host(model.embedding_).astype(np.float64)
        if self.holds_out:
            tested = to_host(model.encode(self.data.subset(self.fold.test))).astype(np.float64)
        return Embedding(fitted, tested, to_host(model.eigenvalues_))

    def scores(self, embedding: Embedding, candidates: dict[int, list[Decoder]]) -> Scores:
        """For each size, the best of its candidate decoders, and its error over the mean's."""
        data, sizes = self.data, sorted(candidates, reverse=True)  # the longest tasks first
        measure = self._cheap_measure()
        validates = any(needs_validation(choice) for choice in candidates.values())
        sketch = data.sketch(SKETCH_SIZE)[self.fold.train] if validates else None

        def decode(size: int) -> tuple[int, Decoder, float | Residual]:
            choice = candidates[size]
            z = np.ascontiguousarray(embedding.fitted[:, :size])
            decoder = choice[0] if sketch is None else best_decoder(choice, z, sketch)
            return size, decoder, measure(self.residual(embedding, size, decoder))

        mean = measure(Residual.of_the_mean(self.fold, data.dtype))
        scores = {}
        for batch in decoding_batches(decode, sizes, data):
            done, decoders, found = zip(*batch, strict=True)
            mean, *squared = self._squared_norms((mean, *found))
            if mean == 0:
                raise InputError("The held-out snapshots equal the mean. Hold out a larger share.")
            for size, decoder, error in zip(done, decoders, squared, strict=True):
                scores[size] = Score((error / mean) ** 0.5, decoder)
        return dict(sorted(scores.items()))

    def residual(self, embedding: Embedding, size: int, decoder: Decoder) -> Residual:
        fitted = clone(decoder).fit(embedding.fitted[:, :size].copy(), self.data.device)
        selves = None if self.holds_out else self.fold.test
        mixture = fitted.mixture(embedding.tested[:, :size].copy(), selves)
        return Residual.of(fitted, mixture, self.fold, self.data.dtype)

    @cached_property
    def _training(self) -> Snapshots:
        return self.data.subset(self.fold.train) if self.holds_out else self.data

    def _cheap_measure(self) -> Callable[[Residual], float | Residual]:
        """Gives a residual's squared norm where the Gram matrix can, and else hands it back."""
        data = self.data
        # Beyond this, a row of the Gram matrix is dearer than the snapshot itself.
        if "gram" not in data.cache or data.n > 2 * data.p:
            return lambda residual: residual
        columns = data.gram()
        if self.holds_out:
            columns = columns.take(data.device.put(self.fold.train), axis=1)
        return lambda residual: residual.squared_norm_from(columns, data) or residual

    def _squared_norms(self, found: tuple[float | Residual, ...]) -> list[float]:
        left = [item for item in found if isinstance(item, Residual)]
        measured = iter(squared_norms_by_pass(left, self.data) if left else ())
        return [next(measured) if isinstance(item, Residual) else item for item in found]


def decoding_batches(
    function: Callable[[Any], Any], items: list[Any], data: Snapshots
) -> Iterator[list[Any]]:
    """The results of a function that fits decoders, as many at once as the budget holds."""
    run = map if data.device.is_gpu else map_parallel
    at_once = data.device.memory_limit // (4 * _DECODER_BYTES_A_SNAPSHOT * data.n)
    for batch in spans(len(items), at_once):
        yield list(run(function, items[batch]))
