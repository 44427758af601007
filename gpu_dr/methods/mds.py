"""Classical multidimensional scaling."""

from functools import partial
from typing import Any

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.data.stack import Stack
from gpu_dr.io.stored.state_check import Numbers
from gpu_dr.methods import checks, stored_form
from gpu_dr.methods.base import Reduction
from gpu_dr.methods.decoders.base import Decoder
from gpu_dr.methods.decoders.ridge import LinearDecoder
from gpu_dr.methods.kernel_embedding import principal_axes
from gpu_dr.methods.landmarks import (
    check_landmarks,
    choose_landmarks,
    compared_snapshots,
    landmark_error,
)
from gpu_dr.methods.memory import modes_bytes
from gpu_dr.methods.nonlinear import ManifoldReduction
from gpu_dr.methods.pod import project
from gpu_dr.ops.eigen.principal import SecondMoments
from gpu_dr.ops.snapshots.view import Snapshots


class MDS(ManifoldReduction):
    """Classical scaling of Euclidean distances. Its coordinates are those of the centred POD.

    Args:
        n_components: The number of coordinates.
        n_landmarks: Find the axes from this many snapshots only. The result is approximate.
        decoder: "auto" is linear, which is exact here. Or a decoder with your own settings.
        weights: As for `POD`, and so are the settings after it.

    Attributes:
        embedding_: The coordinates of the fitted snapshots, `(n_t, n_components)`.
        eigenvalues_: Of the centred Gram matrix.
        landmark_error_: With landmarks, an estimate of the error that they bring.

    Raises:
        InputError: From `fit`, if a setting or the data cannot be used.
        RankError: If the data has fewer components.
        MemoryLimitError: If the job cannot fit the budget.

    References:
        Torgerson, Psychometrika 17, 1952.

    Examples:
        >>> model = dr.MDS(3).fit(dr.transient_wake(200))
        >>> model.embedding_.shape, model.decode(model.embedding_[:5]).shape
        ((200, 3), (5, 2, 30, 71))
    """

    _FORM = stored_form.MANIFOLD | {"axes": Numbers("f", "k p"), "origin": Numbers("f", "p")}

    def __init__(
        self,
        n_components: int = 2,
        n_landmarks: int | None = None,
        *,
        decoder: str | Decoder = "auto",
        weights: Any = "grid",
        fill: str = "interpolate",
        min_valid: float = 0.5,
        outliers: str = "auto",
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.decoder = decoder
        self.weights = weights
        self.fill = fill
        self.min_valid = min_valid
        self.outliers = outliers
        self.device = device
        self.memory_limit = memory_limit

    def _candidates(self) -> list[Decoder]:
        return [LinearDecoder()] if self.decoder == "auto" else super()._candidates()

    def _check_settings(self, stack: Stack) -> None:
        checks.component_count(self.n_components, stack, min(len(stack) - 1, stack.n_points))
        super()._check_settings(stack)
        check_landmarks(self.n_landmarks, self.n_components)

    def _check_memory(self, stack: Stack, device: Device) -> None:
        n_bytes = modes_bytes(len(stack), stack.n_points, stack.dtype, self.n_components)
        device.require(n_bytes, "MDS", "ask for fewer components")

    def _embed(self, data: Snapshots) -> None:
        k, landmarks = self.n_components, choose_landmarks(data.n, self.n_landmarks)
        self.approximate_ = landmarks is not None
        moments = SecondMoments(data if landmarks is None else data.subset(landmarks), True)
        pairs = moments.eigenpairs(k if landmarks is None else 2 * k + 10)
        checks.enough_eigenvalues(k, len(pairs.values))
        found = moments.components(pairs)
        axes, self._origin = found.modes, found.mean
        if landmarks is None:
            singular = found.singular_values
            signs = self._set_embedding(
                found.temporal.T * singular, singular**2, found.next_eigenvalue
            )
        else:
            features = project(data, axes, self._origin)
            shift, turn = principal_axes(features, k, True)
            axes, self._origin = turn.vectors @ axes, self._origin + shift @ axes
            coordinates = (features - shift) @ turn.vectors.T
            signs = self._set_embedding(coordinates, turn.values, turn.next_eigenvalue)
            compared = data.subset(compared_snapshots(data.n))
            from_some = partial(_from_some, moments.data, compared, k)
            self.landmark_error_ = landmark_error(len(landmarks), from_some)
        self._axes = (axes * signs[:, None]).astype(data.dtype)

    def _encode(self, stack: Stack, notes: list[str]) -> np.ndarray:
        return Reduction._encode(self, stack, notes)  # one pass, with no need of the training data

    def _encode_prepared(self, queries: Snapshots) -> np.ndarray:
        return project(queries, self._axes, self._origin)


def _from_some(
    landmarks: Snapshots, compared: Snapshots, k: int, places: np.ndarray
) -> np.ndarray | None:
    if len(places) <= k:
        return None
    moments = SecondMoments(landmarks.subset(places), True)
    found = moments.components(moments.eigenpairs(2 * k + 10))
    if len(found.modes) < k:
        return None
    features = project(compared, found.modes, found.mean)
    shift, turn = principal_axes(features, k, True)
    return (features - shift) @ turn.vectors.T
