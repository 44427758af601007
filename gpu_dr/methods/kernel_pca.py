"""Kernel PCA with a Gaussian kernel."""

from typing import Any

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.backend.stages import chose, stage
from gpu_dr.data.stack import Stack
from gpu_dr.errors import positive_number
from gpu_dr.methods import stored_form
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.kernel_embedding import KernelEmbedding, apply_projection, embed_kernel
from gpu_dr.methods.landmarks import check_landmarks, choose_landmarks
from gpu_dr.methods.memory import require_matrix
from gpu_dr.methods.nonlinear import ManifoldReduction
from gpu_dr.ops.distances.kernel_matrix import distances_to_kernel
from gpu_dr.ops.distances.snapshots import all_squared_distances, squared_distances_between
from gpu_dr.ops.products.lower_bands import pieces_of
from gpu_dr.ops.snapshots.view import Snapshots

_LARGEST_EXPONENT_ERROR = 1e-3


class KernelPCA(ManifoldReduction):
    """PCA in the space of the kernel `exp(-gamma * squared distance)`.

    Args:
        n_components: The number of coordinates.
        gamma: The kernel's sharpness. By default it follows from `kernel_floor`; see `gamma_`.
        kernel_floor: The kernel's value between the two snapshots that are farthest apart.
        center: Whether to centre the kernel matrix.
        n_landmarks: Use the kernel to this many snapshots only (Nyström). It is approximate.
        decoder: "auto", or a decoder with your own settings.
        weights: As for `POD`, and so are the settings after it.

    Attributes:
        embedding_: The coordinates of the fitted snapshots, `(n_t, n_components)`.
        eigenvalues_: Of the kernel matrix.
        gamma_: The sharpness that was used.
        landmark_error_: With landmarks, an estimate of the error that they bring.

    Raises:
        InputError: From `fit`, if a setting or the data cannot be used.
        RankError: If the data has fewer components.
        MemoryLimitError: If the job cannot fit the budget.

    References:
        Schölkopf, Smola and Müller, Neural Computation 10, 1998.

    Examples:
        >>> model = dr.KernelPCA(3).fit(dr.transient_wake(200))
        >>> model.embedding_.shape, model.decode(model.embedding_[:5]).shape
        ((200, 3), (5, 2, 30, 71))
    """

    _FORM = stored_form.KERNEL | {"gamma": float}

    def __init__(
        self,
        n_components: int = 2,
        gamma: float | None = None,
        kernel_floor: float = 1e-3,
        center: bool = True,
        *,
        n_landmarks: int | None = None,
        decoder: str | Decoder = "auto",
        weights: Any = "grid",
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.gamma = gamma
        self.kernel_floor = kernel_floor
        self.center = center
        self.n_landmarks = n_landmarks
        self.decoder = decoder
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    def _check_settings(self, stack: Stack) -> None:
        super()._check_settings(stack)
        if self.gamma is not None:
            positive_number("gamma", self.gamma)
        positive_number("kernel_floor", self.kernel_floor, below=1)
        check_landmarks(self.n_landmarks, self.n_components)

    def _check_memory(self, stack: Stack, device: Device) -> None:
        require_matrix("Kernel PCA", stack, device, self.n_landmarks)

    def _embed(self, data: Snapshots) -> None:
        self._landmarks = choose_landmarks(data.n, self.n_landmarks)
        self.approximate_ = self._landmarks is not None
        found = data.in_enough_precision(lambda: self._embedding(data))
        signs = self._set_embedding(found.coordinates, found.eigenvalues, found.next_eigenvalue)
        self._projection, self._offset = found.projection * signs, found.offset * signs
        self.landmark_error_ = found.landmark_error

    def _embedding(self, data: Snapshots) -> KernelEmbedding:
        require_matrix("Kernel PCA", data.stack, data.device, self.n_landmarks, data.dtype)
        chose("route", "kernel matrix" if self._landmarks is None else "kernel to landmarks")
        if self._landmarks is None:
            squared = all_squared_distances(data, half=True)
        else:
            squared = squared_distances_between(data.subset(self._landmarks), data)
        with stage("kernel matrix"):
            self.gamma_ = float(
                self.gamma or -np.log(self.kernel_floor) / (float(squared.max()) or 1)
            )
            error = self.gamma_ * data.norms.max() * data.rounding.usual
            if error > _LARGEST_EXPONENT_ERROR:
                data.ask_for_float64()
            for _, piece in pieces_of(squared):
                distances_to_kernel(piece, self.gamma_)
        kernel = squared
        k = self.n_components
        return embed_kernel(
            kernel, self._landmarks, k, data, centre=self.center, landmark_rank=4 * k + 50
        )

    def _bytes_a_query(self) -> int:
        return 16 * len(self._projection)

    def _encode_prepared(self, queries: Snapshots) -> np.ndarray:
        data = self._cache["data"]
        points = data if self._landmarks is None else data.subset(self._landmarks)
        kernel = distances_to_kernel(squared_distances_between(queries, points), self.gamma_)
        return apply_projection(kernel, self._projection, self._offset, data.device)
