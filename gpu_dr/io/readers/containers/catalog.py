"""What a container holds, in the same terms for every format."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpu_dr.backend.device import select_device


@dataclass
class Entry:
    """One array. `open()` gives something picklable that a tuple of slices reads from."""

    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[], Any]
    dims: tuple[str, ...] | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, array: Any, dims: tuple[str, ...] | None = None, **attrs: Any) -> "Entry":
        return cls(tuple(array.shape), array.dtype, lambda: array, dims, attrs)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biuf"

    @property
    def float_dtype(self) -> np.dtype:
        """The smallest type that holds its values and NaN."""
        return np.result_type(self.dtype.newbyteorder("="), np.float32)

    def values(self) -> np.ndarray:
        return np.asarray(self.open()[(slice(None),) * len(self.shape)])


@dataclass
class Layer:
    """Base of arrays that change the values of another as they are read."""

    stored: Any
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def chunks(self) -> tuple[int, ...] | None:
        return getattr(self.stored, "chunks", None)

    @property
    def in_memory(self) -> bool:
        return is_in_memory(self.stored)


def is_in_memory(array: Any) -> bool:
    return isinstance(array, np.ndarray) or getattr(array, "in_memory", False)


@dataclass
class Catalog:
    """The arrays of one file, by name; a slash parts groups or struct fields."""

    path: Path | None
    entries: dict[str, Entry]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    default: tuple[str, ...] = ()  # what the format itself says are the snapshots
    from_matlab: bool = False
    elsewhere: Sequence[str] = ()  # names that stand for data in other files

    def __str__(self) -> str:
        return str(self.path or "The data")

    def neighbour(self, name: str, *wanted: str) -> Entry | None:
        """The first of `wanted`, in any letter case, in the group of `name` or one above it."""
        by_lower_name = {key.lower(): entry for key, entry in self.entries.items()}
        groups = name.split("/")[:-1]
        for depth in range(len(groups), -1, -1):
            for word in wanted:
                key = "/".join([*groups[:depth], word])
                entry = self.entries.get(key) or by_lower_name.get(key.lower())
                if entry is not None and entry is not self.entries[name]:
                    return entry
        return None

    def around(self, name: str) -> list[str]:
        """The other numeric arrays in the group of `name` or one above it."""
        return [
            key
            for key, entry in self.entries.items()
            if key != name and entry.is_numeric and name.startswith(key[: key.rfind("/") + 1])
        ]

    def fact(self, name: str, key: str) -> Any:
        """A small value kept as an attribute of the array or the file, or as an array beside it."""
        for attrs in (self.entries[name].attrs, self.attrs):
            if key in attrs:
                return plain(attrs[key])
        entry = self.neighbour(name, key)
        readable = entry is not None and not (self.from_matlab and entry.dtype == object)
        return plain(entry.values()) if entry and 0 < entry.size <= 256 and readable else None


def plain(value: Any) -> Any:
    """A stored attribute as a Python number or string, or a list of them."""
    if isinstance(value, np.ndarray | np.generic):
        items = [plain(item) for item in np.ravel(value).tolist()]
        return items[0] if len(items) == 1 else items
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def require_memory(path: Path, n_bytes: int) -> None:
    select_device("cpu").require(
        n_bytes, f"Unpacking {path}", "save it as HDF5, .npy or MATLAB -v7.3, which stay on disk"
    )
