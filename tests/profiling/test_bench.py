import json
import os
from functools import partial

import numpy as np
import pytest

from bench import publish, run_suite
from bench.__main__ import run_in_process
from bench.harness import peak_memory, time_command
from bench.results import publishable, read_record

HEADER = '"""A caption."""\nimport os\nimport numpy as np\nfrom bench.harness import *\n'
FAST = 'yield Row("fast | small", 0.002, "peer", 0.01, 2, agrees=np.True_)'
SLOW = 'yield Row("slow", np.float32(2), "peer", 1.0, 2)'


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """Write a suite from its lines, and give its module and its record's path."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), os.getenv("PYTHONPATH", "")]))
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, *lines):
        body = "".join(f"    {line}\n" for line in lines)
        (tmp_path / f"{name}.py").write_text(f"{HEADER}def rows(device, quick):\n{body}")
        return name, "cpu", False, tmp_path / f"{name}.json"

    return write


def test_what_is_missing_is_recorded_and_is_no_failure(suite):
    job = suite("lacking", SLOW, 'optional_peer("no_peer"); optional_data("no data")', "import nil")
    passed, line = run_in_process(*job)
    assert passed
    assert line.endswith("1 missed, 3 skipped")
    record = read_record(job[-1])
    assert record["versions"]["numpy"] == np.__version__
    assert record["hardware"]["limits"]["arithmetic"] > 0


def test_a_crash_fails_keeps_the_rows_before_it_and_is_not_published(suite, tmp_path):
    job = suite("crashing", FAST, "os._exit(3)")
    assert run_in_process(*job) == (False, "FAILED with status 3")
    assert len(read_record(job[-1])["rows"]) == 1
    assert publishable(tmp_path) == {}


def test_a_result_that_differs_fails(suite):
    passed, line = run_in_process(*suite("wrong", 'yield Row("job", 1, agrees=np.False_)'))
    assert not passed
    assert line.endswith("1 DIFFER")


def test_publishing_keeps_misses_and_earlier_suites(suite, tmp_path):
    run_suite.run(*suite("fit", FAST, SLOW))
    record = json.loads((tmp_path / "fit.json").read_text())
    (tmp_path / "paths.json").write_text(json.dumps(record | {"quick": True}))
    (page := tmp_path / "performance.md").write_text("A\n<!-- bench -->old<!-- /bench -->\nB")
    arguments = ["--results", str(tmp_path), "--docs", str(tmp_path)]
    assert publish.main(arguments) == 0
    rows = (tmp_path / "results" / "fit.csv").read_text(encoding="utf-8")
    assert "slow,2 s,peer,1 s,0.5,≥ 2x,no" in rows and f"numpy {np.__version__}" in rows
    assert "2 s against 1 s" in (tmp_path / "images" / "speed.svg").read_text(encoding="utf-8")
    (tmp_path / "fit.json").rename(tmp_path / "ops.json")
    assert publish.main(arguments) == 0
    text = page.read_text(encoding="utf-8")
    assert text.count("| 2.75 (0.5 to 5) | 1 of 2 |") == 2
    assert text[0] + text[-1] == "AB" and "old" not in text and "paths" not in text
    page.write_text("<!-- bench -->\nText")
    assert "needs" in publish.main(arguments) and "Text" in page.read_text()


def test_peak_memory_is_that_of_the_job_without_its_input():
    footprint = peak_memory(np.median, setup=partial(np.ones, 10_000_000))  # it sorts a copy
    assert footprint.result == 1
    assert 75e6 < footprint.added < 120e6


def test_a_command_that_fails_is_not_timed():
    with pytest.raises(RuntimeError, match="No such command"):
        time_command("nonsense")
