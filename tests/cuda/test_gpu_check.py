import subprocess
import sys
import zipfile

import pytest

from gpu_dr.backend import cuda
from tests.cuda import gpu_check


@pytest.fixture
def check(monkeypatch, tmp_path):
    """Runs the check with these lines of Python as its steps; gives its status and its summary."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(gpu_check, "WHEELS", tmp_path)
    monkeypatch.setattr(gpu_check, "missing_packages", list)
    monkeypatch.setattr(cuda, "driver_obstacle", lambda: None)
    monkeypatch.setattr(cuda, "describe", lambda: "a GPU")

    def run(*options, **codes):
        steps = [({name: code and [sys.executable, "-c", code]}, 1) for name, code in codes.items()]
        monkeypatch.setattr(gpu_check, "steps", lambda *_: steps)
        status = gpu_check.main(["--output", str(tmp_path), *options])
        summary = tmp_path / "summary.txt"
        return status, summary.exists() and summary.read_text()

    return run


def test_without_a_gpu_it_fails_and_says_why(check, monkeypatch):
    monkeypatch.setattr(cuda, "driver_obstacle", lambda: "no CUDA device is visible")
    assert check()[0].startswith("gpu-check needs a GPU, but no CUDA device is visible.")


def test_missing_packages_are_named_with_the_remedy(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(gpu_check, "unpack_wheels", str)
    monkeypatch.setattr(gpu_check.metadata, "distributions", lambda name: [name != "natsort"])
    assert 'make wheels PACKAGES="natsort"' in gpu_check.main([])


@pytest.mark.parametrize(
    ("code", "seconds", "outcome"),
    [
        ("pass", 60, "passed"),
        (None, 60, "FAILED: compute-sanitizer"),
        ("raise SystemExit(3)", 60, "FAILED with status 3"),
        ("import time; time.sleep(60)", 0.1, "FAILED: out of time"),
    ],
)
def test_it_passes_only_if_every_step_does(check, code, seconds, outcome):
    status, summary = check("--seconds", str(seconds), first=code)
    assert status == (outcome != "passed") and outcome in summary


def test_each_result_is_on_disk_before_the_next_step_starts(check, tmp_path):
    read = f"print(*(open({str(tmp_path)!r} + n).read() for n in ('/summary.txt', '/first.log')))"
    assert check(first="print('an answer')", second=read)[0] == 0
    seen = (tmp_path / "second.log").read_text()
    assert all(text in seen for text in ("a GPU", "first       passed", "an answer"))


def test_chosen_steps_run_alone_and_see_the_wheels(check, tmp_path):
    with zipfile.ZipFile(tmp_path / "brought-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("brought.py", "")
    status, summary = check("--steps", "second", first="1 / 0", second="import brought")
    assert status == 0 and "first" not in summary


def test_the_sanitizer_knows_our_options():
    """Without a driver it can start no program, but it does read its command line."""
    if not (sanitizer := gpu_check.find_sanitizer()):
        pytest.skip("compute-sanitizer is not installed")
    command = gpu_check.sanitized(sanitizer, "racecheck")
    options = [*command[: command.index(sys.executable)], "--version"]
    assert subprocess.run(options, capture_output=True).returncode == 0
    assert subprocess.run([*options, "--unknown"], capture_output=True).returncode != 0
