"""`Background` and `remove_background`."""

import functools
import numbers
import os
from typing import Any, Self

import numpy as np

from gpu_dr.backend.arrays import working_dtype
from gpu_dr.backend.device import Device, select_device
from gpu_dr.errors import InputError
from gpu_dr.io.stack import Stack, as_stack
from gpu_dr.workflows.background import baselines, paper, robust
from gpu_dr.workflows.background.estimate import Estimate
from gpu_dr.workflows.background.frames import Separated
from gpu_dr.workflows.background.lasers import Laser, split_by_laser
from gpu_dr.workflows.background.probes import spread
from gpu_dr.workflows.background.tracks import Sliding, Steady, Stretches, Track

METHODS = ("robust", *paper.METHODS, *baselines.STATISTICS)
_FEWEST_FRAMES = 3
_SETTINGS = ("method", "n_components", "window", "pairs", "n_neighbors")


class Background:
    """The light in particle images that does not come from particles.

    `method` is "robust", one of "pod", "kpca", "isomap" and "lle", or one of "min", "mean" and
    "median". `window` is how many frames of a laser share a background: a sliding window for
    the last three (default: all frames), and the longest stretch fitted at once for the others.
    `pairs=True` says that an array holds A and B frames, in turn or along its second axis.
    """

    def __init__(
        self,
        method: str = "robust",
        n_components: int | str = "auto",
        *,
        window: int | None = None,
        pairs: bool = False,
        n_neighbors: int = 10,
        device: str = "auto",
        memory_limit: float | None = None,
    ) -> None:
        self.method, self.n_components, self.window = method, n_components, window
        self.pairs, self.n_neighbors = pairs, n_neighbors
        self.device, self.memory_limit = device, memory_limit
        self._estimates: list[Estimate] = []
        self._fitted: Stack | None = None

    def check(self, images: Any) -> None:
        """Raise what `fit` would for these settings and this shape, without reading a frame."""
        self._check_settings()
        stack = as_stack(images)
        lasers = split_by_laser(stack, self.pairs)
        if (n_frames := len(lasers[0].frames)) < _FEWEST_FRAMES and not self.is_fitted:
            raise InputError(
                f"A background needs at least three {'pairs' if len(lasers) > 1 else 'frames'} to "
                f"be told from the particles, but this recording has {n_frames}."
            )
        if stack.n_points == 0:
            raise InputError(f"These frames hold no pixels: their shape is {stack.shape[1:]}.")

    def fit(self, images: Any) -> Self:
        """Learn the background. A long recording is sampled here, and followed when it is read."""
        self._estimates, self._fitted = [], None
        stack, device = as_stack(images), select_device(self.device, self.memory_limit)
        self.check(stack)
        lasers = split_by_laser(stack, self.pairs)
        n_frames = len(lasers[0].frames)
        chosen: Any = slice(None)
        if self._follows_drift(n_frames):  # further frames could resemble any part of it
            most = self.window if self.method in baselines.STATISTICS else robust.FITTED_FRAMES
            chosen = spread(n_frames, max(most or 0, 2 * self._fixed_count + 2))
        self._estimates = [self._fitter(device)(laser.frames[chosen]) for laser in lasers]
        self._fitted, self.frame_shape_ = stack, stack.shape[-2:]
        return self

    def transform(self, images: Any = None, *, dtype: Any = None) -> Stack:
        """The frames (default: those fitted) less their background, as a lazy stack.

        They keep their type unless `dtype` names another. Integers are rounded and stop at the
        ends of their range; floats keep the sign.
        """
        return self._separate(images, dtype, subtract=True)

    def fit_transform(self, images: Any, *, dtype: Any = None) -> Stack:
        return self.fit(images).transform(dtype=dtype)

    def background(self, images: Any = None, *, dtype: Any = None) -> Stack:
        """What `transform` subtracts, as a lazy stack of floats unless `dtype` says otherwise."""
        return self._separate(images, dtype, subtract=False)

    @property
    def is_fitted(self) -> bool:
        return bool(self._estimates)

    @property
    def n_components_(self) -> int:
        """The number of modes; the larger of the two for pairs, and 1 for a still image."""
        return max(each.choice.count if each.choice else 1 for each in self._require_fitted())

    @property
    def choices_(self) -> list[Any]:
        """For each laser, the `count` of modes, its `reason` and the `singular_values`."""
        return [each.choice for each in self._require_fitted() if each.choice]

    @property
    def reason_(self) -> str:
        """Why there are that many modes, a line for each laser."""
        if not self.choices_:
            span = f"{self.window} frames around each" if self.window else "all frames"
            return f"The {self.method} of {span}."
        labels = ("A frames: ", "B frames: ") if len(self.choices_) > 1 else ("",)
        return "\n".join(
            f"{label}{choice.count} mode{'s' * (choice.count != 1)}: {choice.reason}."
            for label, choice in zip(labels, self.choices_, strict=True)
        )

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write what further frames need. `load_model` opens it."""
        from gpu_dr.io.model_file import write_model

        state = {
            "settings": self._settings(),
            "estimates": [estimate.state() for estimate in self._require_fitted()],
            "frame_shape": self.frame_shape_,
        }
        inputs = self._fitted.source.files() if self._fitted else ()
        write_model(path, type(self).__name__, state, overwrite=overwrite, inputs=inputs)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["settings"])
        model._estimates = [Estimate.from_state(each) for each in state["estimates"]]
        model.frame_shape_ = state["frame_shape"]
        return model

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS}

    def _check_settings(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if self.n_components != "auto" and not _is_count(self.n_components, 1):
            raise InputError(
                f'n_components must be "auto" or a whole number from 1, not {self.n_components!r}.'
            )
        if self.n_components != "auto" and self.method in baselines.STATISTICS:
            raise InputError(f"The {self.method} image has no modes. Leave n_components out.")
        fewest = _FEWEST_FRAMES * (1 if self.method in baselines.STATISTICS else 2)
        if self.window is not None and not _is_count(self.window, fewest):
            raise InputError(f"window must be {fewest} or more frames, not {self.window!r}.")
        if not isinstance(self.pairs, bool | np.bool_):
            raise InputError(
                f"pairs must be True or False, not {self.pairs!r}. Name an arrangement in load()."
            )

    def _require_fitted(self) -> list[Estimate]:
        if not self._estimates:
            raise InputError("This Background is not fitted yet. Call fit(images) first.")
        return self._estimates

    @property
    def _fixed_count(self) -> int:
        return 0 if isinstance(self.n_components, str) else self.n_components

    @property
    def _stretch(self) -> int:
        return self.window or (robust.STRETCH if self.method == "robust" else paper.STRETCH)

    def _follows_drift(self, n_frames: int) -> bool:
        if self.method in baselines.STATISTICS:
            return self.window is not None
        return n_frames > self._stretch

    def _fitter(self, device: Device) -> Any:
        return functools.partial(_fit, self.method, self.n_components, self.n_neighbors, device)

    def _separate(self, images: Any, dtype: Any, subtract: bool) -> Stack:
        estimates = self._require_fitted()
        if images is None and self._fitted is None:
            raise InputError("A saved Background holds no frames. Pass the images to clean.")
        stack = self._fitted if images is None else as_stack(images)
        assert stack is not None
        lasers = split_by_laser(stack, self.pairs or (len(estimates) == 2 and stack.ndim == 4))
        if stack.shape[-2:] != self.frame_shape_ or len(lasers) != len(estimates):
            kinds = ("single frames", "pairs")
            raise InputError(
                f"The background was fitted on {kinds[len(estimates) - 1]} of {self.frame_shape_} "
                f"pixels, but these are {kinds[len(lasers) - 1]} of {stack.shape[-2:]}."
            )
        if dtype is None:
            dtype = stack.dtype if subtract else working_dtype(stack.dtype)
        if np.dtype(dtype).kind not in "iuf":
            raise InputError(f"dtype must be an integer or a float type, not {np.dtype(dtype)}.")
        device = select_device(self.device, self.memory_limit)
        tracks = [
            (laser, self._track(laser, estimate, self._was_fitted(stack), device))
            for laser, estimate in zip(lasers, estimates, strict=True)
        ]
        recipe = repr(self._settings())
        source = Separated(stack, tracks, device, dtype, subtract=subtract, recipe=recipe)
        return Stack(source, stack.metadata)

    def _was_fitted(self, stack: Stack) -> bool:
        def identity(each: Stack) -> Any:
            return getattr(each.source, "array", each.source)

        return self._fitted is not None and identity(stack) is identity(self._fitted)

    def _track(self, laser: Laser, estimate: Estimate, was_fitted: bool, device: Device) -> Track:
        if self.method in baselines.STATISTICS:
            if self.window and len(laser.frames) >= _FEWEST_FRAMES:
                return Sliding(self.method, laser.frames, self.window, device)
        elif was_fitted and self._follows_drift(len(laser.frames)):
            return Stretches(self._fitter(device), laser.frames, self._stretch)
        return Steady(estimate.on(device))


def remove_background(
    images: Any,
    method: str = "robust",
    n_components: int | str = "auto",
    *,
    dtype: Any = None,
    **settings: Any,
) -> Stack:
    """The images less their background, as a lazy stack. `settings` are those of `Background`."""
    return Background(method, n_components, **settings).fit_transform(images, dtype=dtype)


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and value >= least


def _fit(
    method: str, n_components: int | str, n_neighbors: int, device: Device, frames: Stack
) -> Estimate:
    if method == "robust":
        estimate: Estimate = robust.fit_robust(frames, n_components, device)
    elif method in baselines.STATISTICS:
        estimate = baselines.fit_still(method, frames, device)
    else:
        estimate = paper.fit(method, frames, n_components, n_neighbors, device)
    return estimate.on(device)
