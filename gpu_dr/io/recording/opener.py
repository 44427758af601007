"""Opening any one file as a stack, by its format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpu_dr.data.stack import Stack
from gpu_dr.io.arrays import arranged
from gpu_dr.io.formats import family_of, open_file, suffix_of


@dataclass(frozen=True)
class Opener:
    """Opens any one file as a stack. With `time_axis="files"`, its whole array is one snapshot."""

    variable: str | Sequence[str] | None = None
    time_axis: int | str | None = None
    axes: str | None = None
    x: Any = None
    y: Any = None
    z: Any = None
    camera: int | None = None
    paired: bool = False
    sheet: str | None = None
    dates: str | None = None
    is_log: bool = False  # a text file's suffix does not tell

    def __call__(self, path: str) -> Stack:
        suffix = suffix_of(path)
        may_be_archive = family_of(suffix) == "containers" and suffix not in (".npy", ".npz")
        if may_be_archive and self.variable is None:
            from gpu_dr.io.stored.archive.container import is_archive

            if is_archive(path):
                from gpu_dr.io.stored.archive.reader import open_archive

                return arranged(open_archive(path), axes=self.axes, x=self.x, y=self.y, z=self.z)
        return open_file(path, **vars(self))
