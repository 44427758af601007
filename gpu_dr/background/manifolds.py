"""The nonlinear methods of Mendez (2022): the background is what a frame decodes to."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import xxhash

from gpu_dr.backend.arrays import Array, to_device_of, to_host
from gpu_dr.backend.device import Device
from gpu_dr.background.estimate import Estimate
from gpu_dr.background.mode_sums import pixel_tiles, store_less
from gpu_dr.background.pod import decompose
from gpu_dr.background.rank import unrepeated
from gpu_dr.data.stack import Stack
from gpu_dr.io.stored.state_check import require
from gpu_dr.models import method_named

METHODS: tuple[str, ...] = ("kpca", "isomap", "lle")


@dataclass(eq=False, kw_only=True)
class Decoded(Estimate):
    """A nonlinear model. It knows its own frames by their content, and leaves each out."""

    form: ClassVar = {"method": set(METHODS), "model": dict, "digests": [str]}
    method: str
    model: Any
    digests: list[str]

    def __post_init__(self) -> None:
        self._numbers = {digest: number for number, digest in enumerate(self.digests)}
        self._left_out = self.model.reconstruct()

    def separate(self, images: Array, out: Array, subtract: bool) -> None:
        light = self._light(to_host(images))
        for pixels in pixel_tiles(images):
            minuend = images[:, pixels] if subtract else None
            store_less(out[:, pixels], minuend, to_device_of(out, light[:, pixels]))

    def _light(self, frames: np.ndarray) -> np.ndarray:
        numbers = np.array([self._numbers.get(_digest(frame), -1) for frame in frames])
        light, known = np.empty(frames.shape, self._left_out.dtype), numbers >= 0
        if known.any():
            light[known] = to_host(self._left_out.read(numbers[known]))
        if not known.all():
            further = frames[~known].reshape(-1, *self._left_out.shape[1:])
            light[~known] = self.model.decode(self.model.encode(further)).reshape(len(further), -1)
        return light

    def on(self, device: Device) -> Self:
        if self.model.device == device.name:
            return self
        self.model.set_params(device=device.name, memory_limit=device.memory_limit)
        return replace(self)

    def state(self) -> dict[str, Any]:
        return super().state() | {"model": self.model._state()}

    @classmethod
    def restored(cls, values: dict[str, Any], n_pixels: int) -> Self:
        model = method_named(values["method"]).from_state(values["model"])
        frames = model.reconstruct()
        require((len(frames), frames.n_points) == (len(values["digests"]), n_pixels), "frames")
        return cls(**values | {"model": model})


def fit_manifold(
    method: str, frames: Stack, n_components: int | str, n_neighbors: int, device: Device
) -> Decoded:
    """The automatic number of components is POD's, whose Gram matrix serves the method too."""
    digests = [_digest(frame) for frame in frames]
    distinct = unrepeated(digests, n_components)
    frames, digests = frames[distinct], [digests[number] for number in distinct]
    found = decompose(frames, n_components, device)
    n_neighbors = min(n_neighbors, len(frames) - 1)
    own = {"center": False} if method == "kpca" else {"n_neighbors": n_neighbors}
    model = method_named(method)(
        found.choice.count, device=device.name, memory_limit=device.memory_limit, **own
    ).fit(found.data)
    return Decoded(choice=found.choice, method=method, model=model, digests=digests)


def _digest(frame: np.ndarray) -> str:
    # As float64, so that a frame is known again in another type.
    return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(frame, np.float64).reshape(-1).data)
