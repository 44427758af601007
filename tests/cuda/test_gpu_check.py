import subprocess
import sys

import pytest

from gpu_dr.backend import cuda
from tests.cuda import gpu_check


def test_without_a_gpu_it_fails_and_says_why(monkeypatch):
    monkeypatch.setattr(cuda, "driver_obstacle", lambda: "no CUDA device is visible")
    assert gpu_check.main() == "gpu-check needs a GPU, but no CUDA device is visible."


@pytest.mark.parametrize(
    ("code", "seconds", "sanitizer", "line"),
    [
        ("pass", 60, "found", "passed"),
        ("pass", 60, None, "FAILED: compute-sanitizer"),
        ("raise SystemExit(3)", 60, "found", "FAILED with status 3"),
        ("import time; time.sleep(60)", 0.1, "found", "FAILED: out of time"),
    ],
)
def test_it_passes_only_if_every_step_does(monkeypatch, capsys, code, seconds, sanitizer, line):
    steps = [({"first": [sys.executable, "-c", code]}, seconds)]
    monkeypatch.setattr(cuda, "driver_obstacle", lambda: None)
    monkeypatch.setattr(cuda, "describe", lambda: "a GPU")
    monkeypatch.setattr(gpu_check, "find_sanitizer", lambda: sanitizer)
    monkeypatch.setattr(gpu_check, "steps", lambda _: steps)
    assert gpu_check.main() == (line != "passed")
    assert line in capsys.readouterr().out


def test_the_sanitizer_knows_our_options():
    """Without a driver it can start no program, but it does read its command line."""
    if not (sanitizer := gpu_check.find_sanitizer()):
        pytest.skip("compute-sanitizer is not installed")
    command = gpu_check.sanitized(sanitizer, "racecheck")
    options = [*command[: command.index(sys.executable)], "--version"]
    assert subprocess.run(options, capture_output=True).returncode == 0
    assert subprocess.run([*options, "--unknown"], capture_output=True).returncode != 0
