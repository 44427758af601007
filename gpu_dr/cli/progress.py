"""Progress bars for the stages that take long."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gpu_dr.backend.stages import Stage, listening

_QUIET_SECONDS = 0.5


class _RunningStages:
    def __init__(self) -> None:
        self._start_times: dict[Stage, float] = {}

    def started(self, stage: Stage) -> None:
        self._start_times[stage] = monotonic()

    def finished(self, stage: Stage) -> None:
        del self._start_times[stage]

    def render(self) -> RenderableType:
        table = Table.grid(padding=(0, 2))
        for stage, start in self._start_times.copy().items():
            if (elapsed := monotonic() - start) > _QUIET_SECONDS:
                bar = ProgressBar(stage.total, stage.done, width=40)
                table.add_row(Text(stage.name), bar, f"{elapsed:.0f} s")
        return table


@contextmanager
def showing_progress() -> Iterator[None]:
    stages = _RunningStages()
    console = Console(stderr=True)
    live = Live(
        console=console, get_renderable=stages.render, transient=True, redirect_stdout=False
    )
    with listening(stages), live:
        console.show_cursor()  # or a killed job would leave the terminal without one
        yield
