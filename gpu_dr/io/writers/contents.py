"""What goes into one exported file."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.stages import stage
from gpu_dr.data.grid import Grid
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

    def arrays(self) -> dict[str, np.ndarray]:
        """The coordinates and the times, which stand beside the fields."""
        along = {axis: np.asarray(a, float) for axis, a in self.metadata.coordinates.items()}
        return along | self.metadata.timing

    @property
    def shape(self) -> tuple[int, ...]:
        return next((stack.shape[1:] for stack in self.fields.values()), (1,))

    def grid(self) -> Grid:
        """For formats that need one. Plain rows lie on the indices of their last two axes."""
        ny, nx = (1, *self.shape)[-2:]
        if self.metadata.kind == "rows":
            return Grid("plane", {"x": np.arange(nx), "y": np.arange(ny)}, False)
        return Grid.or_line(self.metadata, self.shape)


def saved_blocks(
    stack: Stack, name: str, block_bytes: int | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """The stack's blocks, with progress."""
    with stage(f"save {name}", total=len(stack)) as running:
        for frames, block in stack.blocks(block_bytes):
            yield frames, block
            running.done = frames.stop
