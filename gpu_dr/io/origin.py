"""Where the frames of a stack came from, so that they can be saved in the same arrangement."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Shell:
    """What an archive keeps of an image file: for a TIFF, one like it with next to no pixels."""

    tags: bytes
    image_shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Origin:
    """`file` (an index into `paths`) and `page` have a row a snapshot and a column an image.

    Pairs have two columns, except where A stands above B in one image. With `shells`, the
    files are gone and `paths` are only their names.
    """

    paths: Sequence[str]
    file: np.ndarray
    page: np.ndarray
    pairing: str | None = None
    shells: Sequence[Shell] | None = None

    def model(self, file: int) -> str | Shell:
        """What a new file is to be like."""
        return self.paths[file] if self.shells is None else self.shells[file]

    def names(self, files: Iterable[int]) -> list[str]:
        """Their paths from the deepest folder that holds them all."""
        paths = [self.paths[file] for file in files]
        root = os.path.commonpath({os.path.dirname(path) for path in paths})
        return [path[len(root) :].lstrip(os.sep) for path in paths]

    def image_shape(self, stack_shape: tuple[int, ...]) -> tuple[int, int]:
        height, width = stack_shape[-2:]
        return height * 2 if self.pairing == "stacked" else height, width

    def take(self, frames: np.ndarray) -> "Origin":
        return replace(self, file=self.file[frames], page=self.page[frames])

    def paired(self, frames: np.ndarray, pairing: str) -> "Origin":
        """The origin of snapshots made from the images in each row of `frames`."""
        return replace(self, file=self.file[frames, 0], page=self.page[frames, 0], pairing=pairing)
