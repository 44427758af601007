"""Carrying out a decoder's mixtures on the training snapshots."""

from typing import Any, Self

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.ops.data.snapshots import Snapshots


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
