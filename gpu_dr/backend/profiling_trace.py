"""A timeline in Chrome's trace event format, which Perfetto opens."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpu_dr.backend.profiling_memory import Peak
from gpu_dr.backend.profiling_timeline import Span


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
