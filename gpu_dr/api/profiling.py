"""Where a job's time and memory go."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gpu_dr.backend.profiling_limits import Limits, machine_limits
from gpu_dr.backend.profiling_memory import MemoryWatch
from gpu_dr.backend.profiling_table import StageRow, format_table, stage_rows
from gpu_dr.backend.profiling_timeline import Timeline, timing_stages
from gpu_dr.backend.profiling_trace import trace_events
from gpu_dr.backend.stages import listening, stage
from gpu_dr.errors import InputError
from gpu_dr.io.output import check_output, whole_file


class Profile:
    """What `profile` recorded, to be read after its block. `print` shows the table."""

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
        return format_table(self.rows, self.limits)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write every run of every stage as a JSON trace, for Perfetto."""
        self._require_ended()
        events = trace_events(self._timeline.spans, self._memory.peaks)
        with whole_file(path, overwrite=overwrite) as partial:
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
    """
    if trace is not None:
        check_output(trace, overwrite=overwrite)
    with MemoryWatch() as memory, listening(memory), timing_stages() as timeline, stage("total"):
        yield (recorded := Profile(timeline, memory))
    if show:
        print(recorded, file=sys.stderr)
    if trace is not None:
        recorded.save(trace, overwrite=overwrite)
