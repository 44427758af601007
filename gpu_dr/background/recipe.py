"""The settings that decide a background, and the fit that they stand for."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.background import baselines, manifolds, pod, robust
from gpu_dr.background.estimate import Estimate
from gpu_dr.background.probes import spread
from gpu_dr.background.sliding import Sliding
from gpu_dr.background.tracks import STRETCHES_KEPT, Steady, Stretches, Track
from gpu_dr.background.wild import without_wild_values
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError, MemoryLimitError, is_whole

METHODS = ("robust", "pod", *manifolds.METHODS, *baselines.STATISTICS)
_BYTES_A_PIXEL = 64  # its sums over a block of frames, over those before it, and over both
FEWEST_FRAMES = 3
_STRETCH = 512  # frames that share their modes


@dataclass(frozen=True)
class Recipe:
    """See `Background` for the fields."""

    method: str
    n_components: int | str
    window: int | None
    pairs: bool
    n_neighbors: int

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if self.n_components != "auto" and not is_whole(self.n_components, 1):
            raise InputError(
                f'n_components must be "auto" or a whole number from 1, not {self.n_components!r}.'
            )
        if self.n_components != "auto" and not self.has_modes:
            raise InputError(f"The {self.method} image has no modes. Leave n_components out.")
        fewest = FEWEST_FRAMES * (1 + self.has_modes)  # a stretch may be half its window
        if self.window is not None and not is_whole(self.window, fewest):
            raise InputError(f"window must be {fewest} or more frames, not {self.window!r}.")
        if not is_whole(self.n_neighbors, 1):
            raise InputError(f"n_neighbors must be 1 or more, not {self.n_neighbors!r}.")
        if not isinstance(self.pairs, bool | np.bool_):
            raise InputError(
                f"pairs must be True or False, not {self.pairs!r}. Name an arrangement in load()."
            )

    @property
    def has_modes(self) -> bool:
        return self.method not in baselines.STATISTICS

    @property
    def stretch(self) -> int:
        return self.window or _STRETCH

    def needs_stretches(self, n_frames: int) -> bool:
        return self.has_modes and n_frames > self.stretch

    def estimate(self, frames: Stack, n_lasers: int, device: Device) -> Estimate:
        """One background for further frames, which could resemble any part of these."""
        fit = self._fitter(len(frames), n_lasers, device)
        if self.needs_stretches(len(frames)):
            asked = 0 if isinstance(self.n_components, str) else self.n_components
            frames = frames[spread(len(frames), max(robust.FITTED_FRAMES, asked + 1))]
        elif self.window and not self.has_modes:
            frames = frames[spread(len(frames), self.window)]
        return fit(frames)

    def track(
        self, frames: Stack, n_lasers: int, device: Device, estimate: Estimate, was_fitted: bool
    ) -> Track:
        """What gives each of these frames its background."""
        if self.window and not self.has_modes and len(frames) >= FEWEST_FRAMES:
            return Sliding(self.method, frames, self.window, device)
        if was_fitted and self.needs_stretches(len(frames)):
            return Stretches(self._fitter(len(frames), n_lasers, device), frames, self.stretch)
        return Steady(estimate.on(device))

    def _fitter(self, n_frames: int, n_lasers: int, device: Device) -> Callable[[Stack], Estimate]:
        held = n_lasers * (1 + STRETCHES_KEPT * self.needs_stretches(n_frames))
        return functools.partial(self._fit, held, device)

    def _fit(self, held: int, device: Device, frames: Stack) -> Estimate:
        """The budget is shared among the estimates that are `held` at one time."""
        if device.is_gpu:
            n_bytes = _BYTES_A_PIXEL * frames.n_points
            device.require(n_bytes, "The work on one frame", 'use device="cpu"')
        share, count = replace(device, memory_limit=device.memory_limit // held), self.n_components
        if self.method != "median":
            frames = without_wild_values(frames, share)
        try:
            if self.method == "robust":
                return robust.fit_robust(frames, count, share).on(device)
            if self.method == "pod":
                return pod.fit_pod(frames, count, share)
            if self.method in manifolds.METHODS:
                return manifolds.fit_manifold(self.method, frames, count, self.n_neighbors, share)
            return baselines.fit_still(self.method, frames, share)
        except MemoryLimitError as error:
            if held == 1:
                raise
            raise MemoryLimitError(f"{held} backgrounds share the budget. {error}") from error
