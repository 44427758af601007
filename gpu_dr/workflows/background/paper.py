"""The methods of Mendez (2022): the background is what an uncentred reduction gives back."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xxhash

from gpu_dr.backend.arrays import Array, array_module, beside, to_host, working_dtype
from gpu_dr.backend.device import Device
from gpu_dr.io.stack import Stack
from gpu_dr.ops.eigen import Eigenpairs
from gpu_dr.ops.principal import SecondMoments
from gpu_dr.ops.snapshots import Snapshots
from gpu_dr.workflows.background import probes
from gpu_dr.workflows.background.estimate import Estimate, Light, Modes, frame_by_frame, tiles
from gpu_dr.workflows.background.rank import ModeChoice, check_mode_count, choose_modes

METHODS = ("pod", "kpca", "isomap", "lle")
STRETCH = 1024  # frames that share a Gram matrix
_JUDGES = 2**12  # pixels that tell whether a mode is made of particles


@dataclass(eq=False, kw_only=True)
class Projection(Modes):
    """Orthonormal modes. `typical` stands in for a sample that is not finite."""

    typical: Array | None

    def strengths(self, block: Array) -> Array:
        xp = array_module(block)
        total = xp.zeros((len(block), len(self.modes)))
        for pixels in tiles(block):
            samples = block[:, pixels].astype(self.modes.dtype)
            if block.dtype.kind == "f" and self.typical is not None:
                samples = xp.where(xp.isfinite(samples), samples, self.typical[pixels])
            total += frame_by_frame(samples, self.modes[:, pixels].T)
        return total


@dataclass(eq=False, kw_only=True)
class Decoded(Estimate):
    """A nonlinear model. It knows its own frames by their content, and leaves each out."""

    method: str
    model: Any
    digests: list[str]

    def __post_init__(self) -> None:
        self._numbers = {digest: number for number, digest in enumerate(self.digests)}
        self._left_out = self.model.reconstruct()

    def light(self, block: Array) -> Light:
        frames = to_host(block)
        numbers = np.array([self._numbers.get(_digest(frame), -1) for frame in frames])
        light, known = np.empty(frames.shape, self._left_out.dtype), numbers >= 0
        if known.any():
            light[known] = to_host(self._left_out.read(numbers[known]))
        if not known.all():
            further = frames[~known].reshape(-1, *self._left_out.shape[1:])
            light[~known] = self.model.decode(self.model.encode(further)).reshape(len(further), -1)
        return lambda pixels: beside(block, light[:, pixels].copy())

    def on(self, device: Device) -> Self:
        if self.model.device == device.name:
            return self
        self.model.set_params(device=device.name, memory_limit=device.memory_limit)
        return replace(self)

    def state(self) -> dict[str, Any]:
        return super().state() | {"model": self.model._state()}

    @classmethod
    def restored(cls, values: dict[str, Any]) -> Self:
        model = _method(values["method"]).from_state(values["model"])
        return super().restored(values | {"model": model})


def fit(
    method: str, frames: Stack, n_components: int | str, n_neighbors: int, device: Device
) -> Estimate:
    check_mode_count(n_components, len(frames), len(frames) - 1)
    data = Snapshots(frames, device, shared=True)
    data.gram()
    moments = SecondMoments(data, centre=False)
    pairs = moments.eigenpairs(len(frames))
    choice = _choose(pairs, data, n_components)
    if method == "pod":
        return _projection(moments, pairs.first(choice.count), choice)
    n_neighbors = min(n_neighbors, len(frames) - 1)
    own = {"center": False} if method == "kpca" else {"n_neighbors": n_neighbors}
    model = _method(method)(
        choice.count, device=device.name, memory_limit=device.memory_limit, **own
    ).fit(data)
    digests = [_digest(frame) for frame in frames]
    return Decoded(choice=choice, method=method, model=model, digests=digests)


def _choose(pairs: Eigenpairs, data: Snapshots, n_components: int | str) -> ModeChoice:
    def shares(count: int) -> np.ndarray:
        pixels = data.device.put(probes.spread(data.p, _JUDGES))
        return probes.extended_shares(
            to_host(pairs.vectors[:count]).T,
            probes.read_pixels(data.stack, pixels, data.device),
            probes.extended_light(data.stack, data.original.shape[1:], pixels, data.device),
        )

    energies = np.pad(pairs.values, (0, data.n - len(pairs.values)))
    return choose_modes(energies, (data.n, data.p), n_components, shares)


def _projection(moments: SecondMoments, pairs: Eigenpairs, choice: ModeChoice) -> Projection:
    data = moments.data
    real = working_dtype(data.original.dtype)
    if len(pairs.values) == 0:  # black frames
        return Projection(choice=choice, modes=np.zeros((1, data.p), real), typical=None)
    found = moments.components(pairs)
    typical = found.mean + data.space.reference if data.original.dtype.kind == "f" else None
    return Projection(
        choice=choice,
        modes=found.modes.astype(real, copy=False),
        typical=None if typical is None else typical.astype(real),
    )


def _method(name: str) -> Any:
    from gpu_dr.methods.catalogue import method_named  # brings scikit-learn, which loads slowly

    return method_named(name)


def _digest(frame: np.ndarray) -> str:
    # As float64, so that a frame is known again in another type.
    return xxhash.xxh3_128_hexdigest(np.ascontiguousarray(frame, np.float64).reshape(-1).data)
