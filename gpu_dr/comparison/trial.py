"""Scoring an embedding at each size: on the snapshots it was fitted on, or on held-out ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device, select_device
from gpu_dr.backend.threads import map_parallel, spans
from gpu_dr.comparison.residuals import Residual, squared_norms_by_pass
from gpu_dr.errors import InputError, RankError
from gpu_dr.methods.base import Reduction
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.decoders.selection import SKETCH_SIZE, best_decoder, needs_validation
from gpu_dr.methods.decoders.validation import Fold
from gpu_dr.ops.snapshots.view import Snapshots

_DECODER_BYTES_A_SNAPSHOT = 40 * 256
_DECODED_ON_HOST = 2**13  # snapshots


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


type Scores = dict[int, Score]  # by size


class Trial:
    """Fits on `fold.train` and decodes `fold.test`. With no fold, both are all the snapshots.

    Where gaps were filled, `valid` comes from `valid_bits`, and only measured values are scored.
    """

    def __init__(
        self, data: Snapshots, fold: Fold | None = None, valid: np.ndarray | None = None
    ) -> None:
        self.valid = valid if valid is None or fold is None else valid[fold.test]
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
        measure, decoders = self._cheap_measure(), self._best_decoders(embedding, candidates, sizes)
        on_gpu = data.device.is_gpu  # only this thread then uses it, for the sake of the budget

        def decode(size: int) -> tuple[int, float | Residual]:
            residual = self.residual(embedding, size, decoders[size])
            return size, residual if on_gpu else measure(residual)

        mean = measure(Residual.of_the_mean(self.fold, data.dtype))
        scores = {}
        for batch in decoding_batches(decode, sizes, data):
            done, found = zip(*batch, strict=True)
            found = tuple(map(measure, found)) if on_gpu else found
            mean, *squared = self._squared_norms((mean, *found))
            if mean == 0:
                raise InputError("The held-out snapshots equal the mean. Hold out a larger share.")
            for size, error in zip(done, squared, strict=True):
                scores[size] = Score((error / mean) ** 0.5, decoders[size])
        return dict(sorted(scores.items()))

    def residual(self, embedding: Embedding, size: int, decoder: Decoder) -> Residual:
        fitted = clone(decoder).fit(embedding.fitted[:, :size].copy(), _for_decoders(self.data))
        selves = None if self.holds_out else self.fold.test
        mixture = fitted.mixture(embedding.tested[:, :size].copy(), selves)
        return Residual.of(fitted, mixture, self.fold, self.data.dtype)

    def _best_decoders(
        self, embedding: Embedding, candidates: dict[int, list[Decoder]], sizes: list[int]
    ) -> dict[int, Decoder]:
        if not any(needs_validation(choice) for choice in candidates.values()):
            return {size: choice[0] for size, choice in candidates.items()}
        sketch = self.data.sketch(SKETCH_SIZE)[self.fold.train]

        def choose(size: int) -> tuple[int, Decoder]:
            z = np.ascontiguousarray(embedding.fitted[:, :size])
            return size, best_decoder(candidates[size], z, sketch)

        batches = _batches(sizes, self.data)
        return dict(pair for batch in batches for pair in map_parallel(choose, batch))

    @cached_property
    def _training(self) -> Snapshots:
        return self.data.subset(self.fold.train) if self.holds_out else self.data

    def _cheap_measure(self) -> Callable[[Residual], float | Residual]:
        """Gives a residual's squared norm where the Gram matrix can, and else hands it back."""
        data = self.data
        # Beyond this, a row of the Gram matrix is dearer than the snapshot itself.
        if not data.has_gram or data.n > 2 * data.p or self.valid is not None:
            return lambda residual: residual
        columns = data.gram()
        if self.holds_out:
            columns = columns.take(data.device.put(self.fold.train), axis=1)
        return lambda residual: residual.squared_norm_from(columns, data) or residual

    def _squared_norms(self, found: tuple[float | Residual, ...]) -> list[float]:
        left = [item for item in found if isinstance(item, Residual)]
        measured = iter(squared_norms_by_pass(left, self.data, self.valid) if left else ())
        return [next(measured) if isinstance(item, Residual) else item for item in found]


def decoding_batches(
    function: Callable[[Any], Any], items: list[Any], data: Snapshots
) -> Iterator[list[Any]]:
    """The results of a function that fits decoders, as many at once as the budget holds."""
    for batch in _batches(items, data):
        yield _for_decoders(data).map(function, batch)


def _batches(items: list[Any], data: Snapshots) -> list[list[Any]]:
    at_once = data.device.memory_limit // (4 * _DECODER_BYTES_A_SNAPSHOT * data.n)
    return [items[span] for span in spans(len(items), at_once)]


def _for_decoders(data: Snapshots) -> Device:
    """Small ones are fitted sooner side by side on the host's cores than in turn on a GPU."""
    small = data.device.is_gpu and data.n <= _DECODED_ON_HOST
    return select_device("cpu") if small else data.device
