"""Where a job's time and memory go."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from gpu_dr.backend import cuda
from gpu_dr.backend.profiling_table import Limits, StageRow, _outwards, format_table
from gpu_dr.backend.stages import listening, stage
from gpu_dr.errors import InputError
from gpu_dr.io.output import atomic_write, check_output
from gpu_dr.profiling.limits import machine_limits
from gpu_dr.profiling.memory import MemoryWatch, Peak
from gpu_dr.profiling.timeline import Span, Timeline, timing_stages


def trace_events(spans: Sequence[Span], peaks: Mapping[object, Peak]) -> list[dict[str, Any]]:
    origin = min(span.start for span in spans)
    threads: dict[int, int] = {}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "gpu_dr"}}
    ]
    for span in spans:
        # Rounding both ends, and not the duration, keeps a stage inside the one around it.
        start, end = (round(1e6 * (moment - origin)) for moment in (span.start, span.end))
        events.append(
            {
                "ph": "X",
                "name": span.stage.name,
                "pid": 1,
                "tid": threads.setdefault(span.thread, len(threads) + 1),
                "ts": start,
                "dur": end - start,
                "args": {
                    "flops": float(span.stage.flops),
                    "bytes_read": int(span.stage.bytes_read),
                    "bytes_moved": int(span.stage.bytes_moved),
                    "peak_host": peaks[span.stage].host,
                    "peak_device": peaks[span.stage].device,
                },
            }
        )
    return events


class Profile:
    """What `profile` recorded, to be read after its block. `print` shows the table.

    Attributes:
        rows: For each stage its `path`, `calls`, `seconds`, bytes and peak memory.
        limits: The measured speed of the device.

    Examples:
        >>> with dr.profile(show=False) as recorded:
        ...     pod = dr.POD(2).fit(dr.transient_wake(50))
        >>> recorded.rows[0].seconds > 0
        True
    """

    def __init__(self, timeline: Timeline, memory: MemoryWatch) -> None:
        self._timeline, self._memory = timeline, memory

    @property
    def rows(self) -> list[StageRow]:
        """The table's rows. The first is the whole block, named "total"."""
        self._require_ended()
        return stage_rows(self._timeline.spans, self._memory.peaks)

    @property
    def limits(self) -> Limits:
        """The measured speed of the device that did the work."""
        rows = self.rows
        # CuPy may be in use by the caller alone, and then its memory stays level.
        used_gpu = rows[0].bytes_moved or rows[0].peak_device > self._memory.device_at_start
        return machine_limits("cuda" if used_gpu else "cpu")

    def __str__(self) -> str:
        limits = self.limits
        obstacle = None if limits.link else cuda.obstacle()
        return format_table(self.rows, limits) + f" No GPU: {obstacle}." * bool(obstacle)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write every run of every stage as a JSON trace, for Perfetto."""
        self._require_ended()
        events = trace_events(self._timeline.spans, self._memory.peaks)
        with atomic_write(path, overwrite=overwrite) as partial:
            partial.write_text(json.dumps({"traceEvents": events}), encoding="utf-8")

    def _require_ended(self) -> None:
        if not self._timeline.is_closed:
            raise InputError("The profile is still recording. Read it after its `with` block.")


@contextmanager
def profile(
    trace: str | os.PathLike[str] | None = None, *, show: bool = True, overwrite: bool = False
) -> Iterator[Profile]:
    """Record the time, bytes and peak memory of each stage that runs in a `with` block.

    Args:
        trace: A JSON file to write afterwards, which Perfetto opens.
        show: Whether to print the table to standard error afterwards.
        overwrite: Whether the trace may replace a file.

    Yields:
        The `Profile`. If the block raises, nothing is printed or written, but it can be read.

    Raises:
        OutputError: If the trace would replace a file.

    Examples:
        >>> with dr.profile(show=False) as recorded:
        ...     pod = dr.POD(2).fit(dr.transient_wake(50))
        >>> recorded.rows[1].path
        ('total', 'fit POD')
    """
    if trace is not None:
        check_output(trace, overwrite=overwrite)
    with MemoryWatch() as memory, listening(memory), timing_stages() as timeline, stage("total"):
        yield (recorded := Profile(timeline, memory))
    if show:
        print(recorded, file=sys.stderr)
    if trace is not None:
        recorded.save(trace, overwrite=overwrite)


def stage_rows(spans: Sequence[Span], peaks: Mapping[object, Peak]) -> list[StageRow]:
    """Each row is followed by those inside it, in the order in which they first ran."""
    rows: dict[tuple[str, ...], StageRow] = {}
    for span in spans:
        row, peak = rows.setdefault(span.path, StageRow(span.path)), peaks[span.stage]
        row.calls += 1
        row.seconds += span.seconds
        row.peak_host = max(row.peak_host, peak.host)
        row.peak_device = max(row.peak_device, peak.device)
        for path in _outwards(span.path):
            rows[path].flops += span.stage.flops
            rows[path].bytes_read += span.stage.bytes_read
            rows[path].bytes_moved += span.stage.bytes_moved
    first_run = {path: number for number, path in enumerate(rows)}
    return sorted(rows.values(), key=lambda row: [first_run[p] for p in _outwards(row.path)][::-1])
