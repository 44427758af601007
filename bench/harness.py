"""What a benchmark suite is made of: rows that set our figure beside a peer's."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("GPU_DR_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass
class Row:
    """One comparison from one run.

    With a peer, `ratio` is theirs over ours (seconds, bytes, errors: less is better) and must
    reach `target`. Without one, `ours` must reach `target`, or stay under it if `at_most`.
    """

    job: str
    ours: float
    peer: str | None = None
    theirs: float | None = None
    target: float | None = None
    at_most: bool = False
    unit: str = "s"
    agrees: bool | None = None  # whether both found the same answer
    note: str = ""

    @property
    def ratio(self):
        return None if self.theirs is None else self.theirs / max(self.ours, 1e-300)

    @property
    def met(self):
        if self.target is None:
            return None
        figure = self.ours if self.ratio is None else self.ratio
        return bool(figure <= self.target if self.at_most else figure >= self.target)


def best_time(function, repeats=3, patience=6.0):
    """The best of up to `repeats` runs, and the last result. Stops after `patience` seconds."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        time.sleep(0.15)  # lets the previous call's BLAS threads stop spinning
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result
