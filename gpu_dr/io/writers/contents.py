"""What goes into one exported file."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.stages import stage
from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack


@dataclass
class Contents:
    metadata: Metadata
    fields: dict[str, Stack]
    series: dict[str, np.ndarray]
    are_snapshots: bool = False  # the one set of fields follows in time, unlike modes

    def nbytes(self) -> int:
        return sum(array.nbytes for group in (self.fields, self.series) for array in group.values())

    def grid(self) -> dict[str, np.ndarray]:
        axes = {"x": self.metadata.x, "y": self.metadata.y}
        return {name: np.asarray(axis, float) for name, axis in axes.items() if axis is not None}

    def has_grid(self, shape: tuple[int, ...]) -> bool:
        return tuple(len(self.grid().get(axis, ())) for axis in "yx") == (1, *shape)[-2:]

    def mesh(self, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        """x and y at each node of a snapshot of this shape. Without a grid, its indices."""
        ny, nx = (1, *shape)[-2:]
        axes = self.grid().values() if self.has_grid(shape) else (np.arange(nx), np.arange(ny))
        return tuple(np.meshgrid(*axes))


def saved_blocks(
    stack: Stack, name: str, block_bytes: int | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """The stack's blocks, with progress."""
    with stage(f"save {name}", total=len(stack)) as running:
        for frames, block in stack.blocks(block_bytes):
            yield frames, block
            running.done = frames.stop
