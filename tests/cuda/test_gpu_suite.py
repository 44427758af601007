"""The GPU benchmark runs and agrees with its peers, here at sizes that suit the simulator."""

from bench.suites import gpu as suite


def test_every_goal_has_a_row_that_agrees(gpu, monkeypatch):
    def once(function, *_):
        return 1.0, function()

    monkeypatch.setattr("bench.race.seconds_of", once)
    monkeypatch.setattr(suite, "seconds_of", once)
    rows = list(suite.rows_at(suite.Sizes(40, 30, 70, 5, 300, 2)))
    assert len(rows) == 12 and not [row for row in rows if row.differs]
