"""Choosing a decoder and its settings on held-out blocks of time."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from gpu_dr.backend.arrays import Array
from gpu_dr.errors import InputError
from gpu_dr.methods.decoders.base import Decoder, gain_limit
from gpu_dr.methods.decoders.local import NeighborDecoder, TaylorDecoder
from gpu_dr.methods.decoders.ridge import KernelRidgeDecoder, LinearDecoder
from gpu_dr.methods.decoders.validation import Validation
from gpu_dr.ops.snapshots.view import Snapshots


class Synthesis:
    def __init__(self, decoder: Decoder, data: Snapshots, unchanged: Any) -> None:
        self.decoder, self._data, self._unchanged = decoder, data, unchanged
        self._dtype = np.dtype(np.float64 if decoder.needs_float64 else data.dtype)
        self._basis: Array | None = None

    def prepared_for(self, n_rows: int) -> Self:
        """Mix the decoder's basis snapshots once, where they fit and will be used enough."""
        shares, data = self.decoder.shares_, self._data
        if shares is not None and self._basis is None and n_rows > len(shares):
            n_bytes = len(shares) * data.p * self._dtype.itemsize
            if n_bytes <= data.device.spare / 4:
                self._basis = data.combine(shares, self._dtype)
        return self

    @property
    def reads_all_snapshots(self) -> bool:
        """Whether each call costs a pass over them, however few it decodes."""
        return self.decoder.shares_ is not None and self._basis is None

    def __call__(self, z: np.ndarray, selves: np.ndarray | None) -> Array:
        # A lazy result can be read long after it was made.
        self._unchanged.verify(now=selves is not None and 0 in selves)
        data, mixture = self._data, self.decoder.mixture(z, selves)
        if mixture.features is not None and self._basis is None:
            shares = mixture.features @ self.decoder.shares_
            if mixture.indices is not None and mixture.weights is not None:
                np.add.at(shares, (np.arange(len(z))[:, None], mixture.indices), mixture.weights)
            return data.space.restore(data.combine(shares))
        rows = None
        if mixture.features is not None:
            rows = data.device.put(mixture.features, self._dtype) @ self._basis
        if mixture.indices is not None and mixture.weights is not None:
            mixed = data.mix(mixture.indices, mixture.weights, self._dtype)
            rows = mixed if rows is None else rows + mixed
        return data.space.restore(rows)


DECODERS: dict[str, type[Decoder]] = {
    kind.name: kind for kind in (NeighborDecoder, TaylorDecoder, KernelRidgeDecoder, LinearDecoder)
}
SKETCH_SIZE = 64  # candidates meet the same random directions, so a few rank them well


def candidates_for(decoder: Any, n_components: int) -> list[Decoder]:
    if isinstance(decoder, Decoder):
        return [decoder]
    if decoder == "auto":
        few = n_components + 4
        sizes = [(few, 1e-3), (2 * few, 1e-3), (2 * few, 0.1), (few + 40, 0.1)]
        return [KernelRidgeDecoder(), TaylorDecoder(), *(NeighborDecoder(*s) for s in sizes)]
    if isinstance(decoder, str) and decoder in DECODERS:
        return [DECODERS[decoder]()]
    raise InputError(
        f'decoder must be "auto", one of {", ".join(DECODERS)}, or a decoder object such as '
        f"NeighborDecoder(), not {decoder!r}."
    )


def choose_decoder(candidates: list[Decoder], z: np.ndarray, data: Snapshots) -> Decoder:
    """The candidate with the least held-out error, unfitted and with every setting settled."""
    if not needs_validation(candidates):
        return clone(candidates[0])
    return best_decoder(candidates, z, data.sketch(SKETCH_SIZE))


def needs_validation(candidates: list[Decoder]) -> bool:
    return len(candidates) > 1 or not candidates[0].is_settled


def best_decoder(candidates: list[Decoder], z: np.ndarray, sketch: np.ndarray) -> Decoder:
    """The same from the snapshots' sketch, with no pass over them."""
    trial = Validation(z, sketch)
    counts = [candidate.neighbour_count(trial.fewest, z.shape[1]) for candidate in candidates]
    trial.n_neighbors = max(count for count in [0, *counts] if count < trial.fewest)
    results = [
        clone(candidate).validate(trial)
        for candidate, count in zip(candidates, counts, strict=True)
        if count < trial.fewest
    ]
    error, best = min(results, key=lambda result: result[0])
    limit = best.max_gain or gain_limit((max(error, 0) / (trial.energy or 1)) ** 0.5)
    return clone(best).set_params(max_gain=float(limit))
