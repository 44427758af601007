"""A profile as a table: one row for all runs of a stage inside the same stages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpu_dr.backend.memory import format_bytes


@dataclass(frozen=True)
class Limits:
    """Per second: float32 operations, bytes of the device's memory, and bytes sent to the GPU."""

    arithmetic: float
    bandwidth: float
    link: float | None


@dataclass
class StageRow:
    """The totals of one stage, which include those of the stages inside it.

    Attributes:
        path: The names of the stages around it, and then its own.
        calls: How often it ran.
        seconds: Its time.
        flops: The arithmetic operations that it counted.
        bytes_read: The snapshots' bytes that its passes were given.
        bytes_moved: The bytes that its passes sent to the GPU.
        peak_host: The process's greatest resident memory meanwhile.
        peak_device: The most that CuPy's pool had handed out meanwhile.
    """

    path: tuple[str, ...]
    calls: int = 0
    seconds: float = 0
    flops: float = 0
    bytes_read: int = 0
    bytes_moved: int = 0
    peak_host: int = 0
    peak_device: int = 0

    def nearest_limit(self, limits: Limits) -> tuple[str, float] | None:
        """The limit that the counted work came nearest to, and the share of it."""
        least_seconds = {
            "arithmetic": self.flops / limits.arithmetic,
            "bandwidth": self.bytes_read / limits.bandwidth,
            "link": self.bytes_moved / limits.link if limits.link else 0,
        }
        name, least = max(least_seconds.items(), key=lambda item: item[1])
        return (name, least / self.seconds) if least and self.seconds > 0 else None


def _outwards(path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return (path[:length] for length in range(len(path), 0, -1))


def format_table(rows: Sequence[StageRow], limits: Limits) -> str:
    """The columns that concern a GPU appear only with one."""
    columns = {
        "Stage": ["  " * (len(row.path) - 1) + row.path[-1] for row in rows],
        "Calls": [f"{row.calls:,}" for row in rows],
        "Seconds": [f"{row.seconds:.3f}" for row in rows],
        "Read": [_bytes(row.bytes_read) for row in rows],
        "To GPU": [_bytes(row.bytes_moved) for row in rows],
        "Peak host": [_bytes(row.peak_host) for row in rows],
        "Peak GPU": [_bytes(row.peak_device) for row in rows],
        "Share of limit": [_share(row.nearest_limit(limits)) for row in rows],
    }
    if not limits.link:
        del columns["To GPU"], columns["Peak GPU"]
    aligned = []
    for title, cells in columns.items():
        width = max(map(len, (title, *cells)))
        pad = str.ljust if title in ("Stage", "Share of limit") else str.rjust
        aligned.append([pad(cell, width) for cell in (title, *cells)])
    lines = ["  ".join(cells).rstrip() for cells in zip(*aligned, strict=True)]
    return "\n".join([*lines, _describe(limits)])


def _bytes(count: int) -> str:
    return format_bytes(count) if count else "-"


def _share(nearest: tuple[str, float] | None) -> str:
    return f"{nearest[1]:4.0%} {nearest[0]}" if nearest else "   -"


def _describe(limits: Limits) -> str:
    link = f", link {format_bytes(limits.link)}/s" if limits.link else ""
    return (
        f"Limits of this {'GPU' if limits.link else 'CPU'}: "
        f"arithmetic {limits.arithmetic / 1e9:,.0f} GFLOP/s in float32, "
        f"bandwidth {format_bytes(limits.bandwidth)}/s{link}."
    )
