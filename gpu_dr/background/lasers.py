"""Which images of a stack belong to which laser."""

from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.source import Source, WrappingSource
from gpu_dr.data.stack import Stack
from gpu_dr.errors import InputError


@dataclass(frozen=True, eq=False)
class Laser:
    """`frames[i]` is `points` of snapshot `first + i * step` of the whole stack."""

    frames: Stack
    points: slice
    first: int = 0
    step: int = 1


def split_by_laser(stack: Stack, pairs: bool) -> list[Laser]:
    """One series of images, or those of A and of B."""
    whole = slice(0, stack.n_points)
    declared_field = stack.metadata.components is not None or (
        stack.kind == "fields" and stack.x is not None
    )
    if stack.dtype.kind == "b":
        raise InputError("These images hold only true and false. Pass the camera's grey levels.")
    if stack.kind == "pairs" or (pairs and stack.shape[1:-2] == (2,) and not declared_field):
        halves = slice(0, whole.stop // 2), slice(whole.stop // 2, whole.stop)
        return [
            Laser(Stack(_Half(stack.source, half.start), Metadata("images")), half)
            for half in halves
        ]
    if stack.kind == "fields":
        hint = "" if declared_field else " If these are A and B images, pass pairs=True."
        raise InputError(
            f"This stack of shape {stack.shape} is a vector field, but a background is removed "
            f"from particle images (frames, rows, columns).{hint}"
        )
    if stack.ndim != 3:
        raise InputError(
            "A background is removed from at least three images, with shape "
            f"(frames, rows, columns), but this stack has shape {stack.shape}."
        )
    if not pairs:
        return [Laser(stack, whole)]
    if len(stack) % 2:
        raise InputError(f"{len(stack)} frames do not make pairs. Leave out the one left over.")
    return [Laser(stack[first::2], whole, first, 2) for first in (0, 1)]


class _Half(WrappingSource):
    def __init__(self, pairs: Source, offset: int) -> None:
        super().__init__(pairs)
        self.shape, self.offset = (pairs.shape[0], *pairs.shape[2:]), offset

    def read(self, frames: np.ndarray, points: slice) -> Array:
        return self.inner.read(frames, slice(points.start + self.offset, points.stop + self.offset))

    def origin(self) -> None:
        return None
