"""Choosing a decoder and its settings on held-out blocks of time."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gpu_dr.errors import InputError
from gpu_dr.methods.decoders.base import Decoder, Fold
from gpu_dr.methods.decoders.local import NeighborDecoder, TaylorDecoder
from gpu_dr.methods.decoders.ridge import KernelRidgeDecoder, LinearDecoder
from gpu_dr.ops.snapshots import Snapshots

DECODERS: dict[str, type[Decoder]] = {
    kind.name: kind for kind in (NeighborDecoder, TaylorDecoder, KernelRidgeDecoder, LinearDecoder)
}
_FOLDS, _BLOCKS = 3, 18
_MOST_TESTED = 400  # rows a fold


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


def time_folds(n: int) -> list[Fold]:
    """Blocks of time take turns as the test set. Snapshots next to a tested block would leak,
    so they are kept out of its training set."""
    times = np.arange(n)
    blocks = min(n, _BLOCKS)
    turn, guard = times * blocks // n % _FOLDS, n // (10 * blocks)
    folds = []
    for tested in (turn == fold for fold in range(min(n, _FOLDS))):
        counts = np.concatenate([[0], np.cumsum(tested)])
        near = counts[np.minimum(times + guard + 1, n)] > counts[np.maximum(times - guard, 0)]
        test = np.random.default_rng(0).permutation(times[tested])[:_MOST_TESTED]
        folds.append(Fold(times[~near], np.sort(test)))
    return folds


def choose_decoder(candidates: list[Decoder], z: np.ndarray, data: Snapshots) -> Decoder:
    """The candidate with the least held-out error, unfitted and with every setting settled."""
    if len(candidates) == 1 and candidates[0].is_settled:
        return clone(candidates[0])
    folds, targets = time_folds(len(z)), data.sketch()
    fewest = min(len(fold.train) for fold in folds)
    results = [
        clone(candidate).validate(z, targets, folds, data.device)
        for candidate in candidates
        if not candidate.is_settled or (getattr(candidate, "n_neighbors", 0) or 1) < fewest
    ]
    return clone(min(results, key=lambda result: result[0])[1])
