"""The input of a compression, and the one way in which it is passed over."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import to_host
from gpu_dr.backend.device import Device
from gpu_dr.data.passes import BlockFunction, Part, blocks_in_flight, frame_parts, map_reduce
from gpu_dr.data.stack import Stack
from gpu_dr.io.stored.archive.layout import Layout, longest_chunk

_BYTES_PER_CHUNK_VALUE = 48
_BYTES_PER_POINT = 160  # of sums, the mean, and the coding of one snapshot
_GROUP_VALUES = 2**18
_SMALLEST_GROUP_VALUES = 2**13  # below this, a block's own tables outweigh its content
_GROUP = 16


@dataclass(frozen=True)
class Record:
    """Passes run on the host whatever the device, because Deflate does."""

    stack: Stack
    host: Device
    chunk: int
    group: int

    @classmethod
    def plan(cls, stack: Stack, host: Device) -> "Record":
        n_points = stack.n_points
        host.require(_BYTES_PER_POINT * n_points, "Compressing", "use smaller snapshots")
        affordable = host.memory_limit / (
            2 * blocks_in_flight() * _BYTES_PER_CHUNK_VALUE * n_points
        )
        chunk = _power_of_two(min(longest_chunk(n_points), affordable))
        group = min(_GROUP_VALUES / n_points, max(_GROUP, _SMALLEST_GROUP_VALUES / n_points))
        return cls(stack, host, chunk, _power_of_two(min(group, chunk)))

    @property
    def layout(self) -> Layout:
        shape = tuple(map(int, self.stack.shape))
        return Layout(shape, self.stack.dtype.name, self.chunk, self.group)

    def affordable(self, wanted: int, bytes_per_value: int) -> int:
        """How many of `wanted` snapshots fit in half of the budget; at least one."""
        fit = self.host.memory_limit // (2 * bytes_per_value * self.stack.n_points)
        return max(1, min(wanted, fit, len(self.stack)))

    def read(self, frames: slice | np.ndarray) -> np.ndarray:
        return to_host(self.stack.read(frames))

    def each_chunk(
        self, name: str, function: BlockFunction, collect: Callable[[Part, Any], None]
    ) -> None:
        parts = frame_parts(len(self.stack), self.stack.n_points, self.chunk)
        map_reduce(name, function, self.stack, parts, self.host, collect)


def _power_of_two(at_most: float) -> int:
    return 1 << max(1, int(at_most)).bit_length() - 1
