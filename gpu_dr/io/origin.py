"""Where the frames of a stack came from, so that they can be saved in the same arrangement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Origin:
    """`file` (an index into `paths`) and `page` have a row a snapshot and a column an image.

    Pairs have two columns, except where A stands above B in one image.
    """

    paths: Sequence[str]
    file: np.ndarray
    page: np.ndarray
    pairing: str | None = None

    def take(self, frames: np.ndarray) -> "Origin":
        return replace(self, file=self.file[frames], page=self.page[frames])

    def paired(self, frames: np.ndarray, pairing: str) -> "Origin":
        """The origin of snapshots made from the images in each row of `frames`."""
        return Origin(self.paths, self.file[frames, 0], self.page[frames, 0], pairing)
