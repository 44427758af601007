"""What the GPU was asked to do in each stage of a job."""

from collections import Counter, defaultdict
from contextlib import contextmanager

from rich.table import Table

from gpu_dr.backend.stages import listening
from tests.cuda.simulator.machine import machine

_COLUMNS = {
    "Launches": ("launches",),
    "Waits": ("waits", "event_waits"),
    "Up\npinned": ("pinned_upload_bytes",),
    "Up\npageable": ("pageable_upload_bytes",),
    "Down\npinned": ("pinned_download_bytes",),
    "Down\npageable": ("pageable_download_bytes",),
    "int8": ("int8_operations",),
    "float32": ("float32_operations",),
    "float64": ("float64_operations",),
    "Kernel\ninstructions": ("instructions",),
    "Kernel\nbytes": ("global_bytes",),
}


class _StageCounts:
    def __init__(self):
        self.by_path, self._running = defaultdict(Counter), {}

    def started(self, stage):
        around, _ = next(reversed(self._running.values()), ((), None))
        path = (*around, stage.name)
        self.by_path[path].update()
        self._running[stage] = path, machine.counts.copy()

    def finished(self, stage):
        path, before = self._running.pop(stage)
        self.by_path[path] += machine.counts - before


@contextmanager
def counting():
    """Gives `machine.counts` for each stage, which includes the stages inside it.

    A key holds the names of the stages around it, and then its own.
    """
    counts = _StageCounts()
    with listening(counts):
        yield counts.by_path


def as_table(by_path):
    table = Table("Stage", *_COLUMNS, box=None)
    first_run = {path: number for number, path in enumerate(by_path)}
    for path in sorted(by_path, key=lambda p: [first_run[p[: i + 1]] for i in range(len(p))]):
        totals = (sum(by_path[path][name] for name in names) for names in _COLUMNS.values())
        table.add_row("  " * (len(path) - 1) + path[-1], *(f"{total:.3g}" for total in totals))
    return table
