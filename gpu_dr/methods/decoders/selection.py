"""Choosing a decoder and its settings on held-out blocks of time."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gpu_dr.errors import InputError
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.decoders.guard import gain_limit
from gpu_dr.methods.decoders.local import NeighborDecoder, TaylorDecoder
from gpu_dr.methods.decoders.ridge import KernelRidgeDecoder, LinearDecoder
from gpu_dr.methods.decoders.validation import Validation
from gpu_dr.ops.data.snapshots import Snapshots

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
