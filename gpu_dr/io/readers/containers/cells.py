"""MATLAB's cell arrays and struct arrays, with one snapshot in each element."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpu_dr.errors import InputError
from gpu_dr.io.readers.containers.catalog import Entry, is_in_memory


class Cells(Protocol):
    """A matrix of cells. Picklable."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def load(self, places: Sequence[tuple[int, int]]) -> list[np.ndarray | None]:
        """The content at each (row, column); None unless it is numeric and not empty."""


@dataclass
class CellSeries:
    cells: Cells
    places: list[tuple[int, int]]
    shape: tuple[int, ...]
    dtype: np.dtype
    label: str

    @property
    def chunks(self) -> tuple[int, ...]:
        return (1, *self.shape[1:])

    @property
    def in_memory(self) -> bool:
        return is_in_memory(self.cells)

    @property
    def is_whole(self) -> bool:
        return all(self.cells.load([place])[0] is not None for place in self.places)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        contents = []
        numbers = range(len(self.places))[index[0]]
        for number, content in zip(numbers, self.cells.load(self.places[index[0]]), strict=True):
            if content is None or content.shape != self.shape[1:]:
                found = "no numbers" if content is None else f"the shape {content.shape}"
                raise InputError(
                    f"{self.label}{{{number + 1}}} has {found}, but the first cell has "
                    f"{self.shape[1:]}. Choose other frames, or analyse them all on one grid."
                )
            if not np.can_cast(content.dtype, self.dtype, "same_kind"):
                raise InputError(f"{self.label} mixes integers and floats. Convert it to one.")
            contents.append(content[index[1:]])
        return np.array(contents, self.dtype)


def cell_entry(
    cells: Cells, label: str, row: int | None = None, skipped: Sequence[int] = ()
) -> Entry:
    """A vector of cells, or one row of a matrix, as snapshots. Empty cells at the end are cut."""
    other = Entry(cells.shape, np.dtype(object), lambda: np.empty(cells.shape, object))
    if len(cells.shape) != 2 or 0 in cells.shape or (row is None and 1 not in cells.shape):
        return other
    rows = range(cells.shape[0]) if row is None else [row]
    places = [
        (r, column) for r in rows for column in range(cells.shape[1]) if column not in skipped
    ]
    if not places or (first := cells.load(places[:1])[0]) is None:
        return other
    while cells.load(places[-1:])[0] is None:
        places.pop()
    series = CellSeries(cells, places, (len(places), *first.shape), first.dtype, label)
    return Entry.of(series, ("time", *[""] * first.ndim))
