"""`Background` and `remove_background`."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np

from gpu_dr.backend.arrays import working_dtype
from gpu_dr.backend.device import select_device
from gpu_dr.background.estimate import Estimate
from gpu_dr.background.frames import Separated
from gpu_dr.background.lasers import Laser, split_by_laser
from gpu_dr.background.rank import ModeChoice
from gpu_dr.background.recipe import FEWEST_FRAMES, Recipe
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError
from gpu_dr.io.arrays import as_stack
from gpu_dr.io.stored.state_check import check_state, require
from gpu_dr.models import Model


class Background(Model):
    """The light in particle images that does not come from particles.

    Args:
        method: "robust"; "pod", "kpca", "isomap" or "lle"; or "min", "mean" or "median".
        n_components: The number of modes, or "auto". `reason_` says how it was chosen.
        window: How many frames of a laser share a background. For "min", "mean" and "median" it
            slides (default: all frames). The others fit a stretch of at most so many frames at a
            time (default: 512).
        pairs: Whether an array holds A and B frames, in turn or along its second axis. A stack
            that was loaded as pairs needs no such word.
        n_neighbors: For "isomap" and "lle".
        device: "auto", "cpu" or "cuda".
        memory_limit: The budget in bytes.

    Attributes:
        n_components_: The number of modes.
        reason_: Why there are that many.
        choices_: The same for each laser, with the singular values.

    Raises:
        InputError: From `fit`, if there are too few frames, or a setting cannot be used.

    References:
        Mendez and co-workers, Experimental Thermal and Fluid Science 80, 2017.

    Examples:
        >>> frames = dr.ParticleSequence(20, (64, 64))
        >>> dr.Background("pod", 2).fit(frames.images).transform().shape
        (20, 64, 64)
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
        self._fitted_recipe: Recipe
        self._in_stretches = False

    @property
    def recipe(self) -> Recipe:
        """The settings, checked. Those of a fitted model stay as they were at `fit`."""
        if self._estimates:
            return self._fitted_recipe
        return Recipe(self.method, self.n_components, self.window, self.pairs, self.n_neighbors)

    def check(self, images: Any) -> list[Laser]:
        """Raise what `fit`, or `transform` once fitted, would for this shape. Reads no frame."""
        stack, n_fitted = as_stack(images), len(self._estimates)
        lasers = split_by_laser(stack, self.recipe.pairs or (n_fitted == 2 and stack.ndim == 4))
        if stack.n_points == 0:
            raise InputError(f"These frames hold no pixels: their shape is {stack.shape[1:]}.")
        if not n_fitted and (n_frames := len(lasers[0].frames)) < FEWEST_FRAMES:
            raise InputError(
                f"A background needs at least three {'pairs' if len(lasers) > 1 else 'frames'} to "
                f"be told from the particles, but this recording has {n_frames}."
            )
        if n_fitted and (stack.shape[-2:], len(lasers)) != (self.frame_shape_, n_fitted):
            kinds = ("single frames", "pairs")
            raise InputError(
                f"The background was fitted on {kinds[n_fitted - 1]} of {self.frame_shape_} "
                f"pixels, but these are {kinds[len(lasers) - 1]} of {stack.shape[-2:]}."
            )
        return lasers

    def fit(self, images: Any) -> Self:
        """Learn the background. A long recording is sampled here, and followed when it is read."""
        self._estimates, self._fitted, self._in_stretches = [], None, False
        stack, device = as_stack(images), select_device(self.device, self.memory_limit)
        lasers, recipe = self.check(stack), self.recipe
        self._estimates = [recipe.estimate(laser.frames, len(lasers), device) for laser in lasers]
        self._fitted, self._fitted_recipe, self.frame_shape_ = stack, recipe, stack.shape[-2:]
        self._input_files = stack.source.files()
        self._in_stretches = recipe.needs_stretches(len(lasers[0].frames))
        return self

    def transform(self, images: Any = None, *, dtype: Any = None) -> Stack:
        """The frames (default: those fitted) less their background, as a lazy stack.

        They keep their type unless `dtype` names another. Integers are rounded and stop at the
        ends of their range; floats keep the sign.
        """
        return self._separate(images, dtype, subtract=True)

    def fit_transform(self, images: Any, *, dtype: Any = None) -> Stack:
        """`fit`, then `transform` of the same frames."""
        return self.fit(images).transform(dtype=dtype)

    def background(self, images: Any = None, *, dtype: Any = None) -> Stack:
        """What `transform` subtracts, as a lazy stack of floats unless `dtype` says otherwise."""
        return self._separate(images, dtype, subtract=False)

    @property
    def is_fitted(self) -> bool:
        """Whether `fit` has run, or the model was loaded."""
        return bool(self._estimates)

    @property
    def n_components_(self) -> int:
        """The number of modes; the larger of the two for pairs, and 1 for a still image."""
        return max(each.choice.count if each.choice else 1 for each in self._require_fitted())

    @property
    def choices_(self) -> list[ModeChoice]:
        """For each laser, the `count` of modes, its `reason` and the `singular_values`."""
        return [each.choice for each in self._require_fitted() if each.choice]

    @property
    def reason_(self) -> str:
        """Why there are that many modes, a line for each laser."""
        recipe = self.recipe
        if not self.choices_:
            span = f"{recipe.window} frames around each" if recipe.window else "all frames"
            return f"The {recipe.method} of {span}."
        labels = ("A frames: ", "B frames: ") if len(self.choices_) > 1 else ("",)
        lines = [
            f"{label}{choice.count} mode{'s' * (choice.count != 1)}: {choice.reason}."
            for label, choice in zip(labels, self.choices_, strict=True)
        ]
        if self._in_stretches:
            lines.append(f"Each stretch of up to {recipe.stretch} frames gets modes of its own.")
        return "\n".join(lines)

    def _state(self) -> dict[str, Any]:
        return {
            "settings": asdict(self.recipe),
            "estimates": [estimate.state() for estimate in self._estimates],
            "frame_shape": self.frame_shape_,
        }

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        check_state(state, {"settings": dict, "estimates": [dict], "frame_shape": [int]})
        model = cls(**asdict(Recipe(**state["settings"])))
        model._fitted_recipe = model.recipe
        height, width = model.frame_shape_ = tuple(state["frame_shape"])
        require(len(state["estimates"]) in (1, 2) and min(height, width) > 0, "layout")
        model._estimates = [Estimate.from_state(e, height * width) for e in state["estimates"]]
        return model

    def _require_fitted(self) -> list[Estimate]:
        self._check_fitted()
        return self._estimates

    def _separate(self, images: Any, dtype: Any, subtract: bool) -> Stack:
        estimates, recipe = self._require_fitted(), self.recipe
        stack = self._fitted if images is None else as_stack(images)
        if stack is None:
            raise InputError("A saved Background holds no frames. Pass the images to clean.")
        lasers = self.check(stack)
        if dtype is None:
            dtype = stack.dtype if subtract else working_dtype(stack.dtype)
        if np.dtype(dtype).kind not in "iuf":
            raise InputError(f"dtype must be an integer or a float type, not {np.dtype(dtype)}.")
        device, was_fitted = select_device(self.device, self.memory_limit), self._was_fitted(stack)
        tracks = [
            (laser, recipe.track(laser.frames, len(lasers), device, estimate, was_fitted))
            for laser, estimate in zip(lasers, estimates, strict=True)
        ]
        source = Separated(stack, tracks, device, dtype, subtract=subtract, recipe=repr(recipe))
        return Stack(source, stack.metadata)

    def _was_fitted(self, stack: Stack) -> bool:
        def identity(each: Stack) -> Any:
            return getattr(each.source, "array", each.source)

        return self._fitted is not None and identity(stack) is identity(self._fitted)


def remove_background(
    images: Any,
    method: str = "robust",
    n_components: int | str = "auto",
    *,
    dtype: Any = None,
    **settings: Any,
) -> Stack:
    """Take moving light, reflections and flare out of particle images.

    Args:
        images: An array or a `Stack` of at least three frames, or pairs.
        method: As for `Background`.
        n_components: The number of modes, or "auto".
        dtype: The type of the result; by default that of the images. Floats keep the sign.
        **settings: The other settings of `Background`.

    Returns:
        The cleaned frames as a lazy stack: index it, pass it to `np.asarray`, or `save` it.

    Raises:
        InputError: If there are too few frames, or a setting cannot be used.

    Examples:
        >>> frames = dr.ParticleSequence(20, (64, 64))
        >>> cleaned = dr.remove_background(frames.images)
        >>> bool(np.mean(cleaned) < np.mean(frames.images) / 2)
        True
    """
    return Background(method, n_components, **settings).fit_transform(images, dtype=dtype)
