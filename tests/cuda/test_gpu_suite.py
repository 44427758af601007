"""The GPU benchmark runs and agrees with its peers, here at sizes that suit the simulator."""

import warnings

import numpy as np

from bench import jobs
from bench.suites import gpu as suite


def test_every_goal_has_a_row_that_agrees(gpu, monkeypatch):
    def once(function, *_):
        return 1.0, function()

    monkeypatch.setattr("bench.race.seconds_of", once)
    monkeypatch.setattr(suite, "seconds_of", once)
    rows = list(suite.rows_at(suite.Sizes(40, 30, 70, 5, 300, 2)))
    assert len(rows) == 12 and not [row for row in rows if row.differs]


def test_every_whole_job_gives_a_figure(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        every = jobs.jobs(jobs.Sizes(120, (120, 60), 20, 32, 2), tmp_path)
        figures = [job("cpu") for name, job in every.items() if "compare, wake" not in name]
    assert len(figures) > 30 and all(np.isfinite(figure).all() for figure in figures)
