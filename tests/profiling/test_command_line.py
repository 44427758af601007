"""What every command shares: --profile, usage errors and Ctrl-C."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import gpu_dr
from gpu_dr.cli.app import build_app, commands_below


@pytest.fixture
def embed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", np.random.default_rng(0).normal(size=(20, 30)))
    return "embed", "rows.npy", "-o", "out", "--no-plot", "--overwrite"


def test_every_command_that_runs_takes_profile_once():
    build_app()
    for command in commands_below(build_app()):
        runs = getattr(command, "invoke_without_command", True)
        assert [option.name for option in command.params].count("profile") == runs, command.name


def test_profile_shows_the_table_and_never_replaces_an_earlier_trace(run_cli, embed, tmp_path):
    for _ in range(2):
        status, out, err = run_cli(*embed, "--profile")
        assert status == 0
        assert "fit POD" in err
        assert "fit POD" not in out
    traces = list(tmp_path.glob("gpu-dr-trace-*.json"))
    assert len(traces) == 2
    assert "fit POD" in [it["name"] for it in json.loads(traces[0].read_text())["traceEvents"]]


def test_a_trace_cannot_take_the_place_of_the_input(run_cli, embed, tmp_path):
    status, _, err = run_cli(*embed, "--trace", "rows.npy")
    assert (status, ".json" in err) == (1, True)
    assert np.load("rows.npy").shape == (20, 30)
    assert run_cli(*embed, "--trace", "mine.json")[0] == 0
    assert [path.name for path in tmp_path.glob("*.json")] == ["mine.json"]


def test_a_failed_job_gives_its_error_alone(run_cli, embed, tmp_path):
    status, _, err = run_cli(*embed, "-n", 500, "--profile")
    assert (status, len(err.splitlines())) == (1, 1)
    assert not list(tmp_path.glob("*.json"))


@pytest.mark.parametrize(
    ("arguments", "cause", "command"),
    [
        ("embd", "embd", "gpu-dr"),
        ("embed a.npy", "--output", "gpu-dr embed"),
        ("embed a.npy -o out --nope", "--nope", "gpu-dr embed"),
        ("embed a.npy -o out --memory-limit lots", "--memory-limit", "gpu-dr embed"),
        ("regimes fit", "RECORDS", "gpu-dr regimes fit"),
    ],
)
def test_a_usage_error_is_one_line(run_cli, arguments, cause, command):
    status, out, err = run_cli(*arguments.split())
    (line,) = err.splitlines()
    assert (status, out) == (2, "")
    assert cause in line
    assert line.endswith(f"See '{command} --help'.")


def test_the_bare_command_lists_the_commands_and_version_answers(run_cli):
    assert "embed" in run_cli()[2]
    assert run_cli("--version") == (0, f"gpu-dr {gpu_dr.__version__}\n", "")


def python_with_doctor(body, **options):
    """Start `gpu-dr doctor` with another body."""
    script = (
        "import hashlib, time\n"
        "from gpu_dr.cli.commands import doctor\n"
        "from gpu_dr.cli.main import main\n"
        f"def command():\n    {body}\n"
        "doctor.command = command\n"
        "main()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script, "doctor"], **pipes, **options)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize(
    "work",
    [
        "time.sleep(600)",
        "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)",
        "time.sleep(600)\n    except KeyboardInterrupt: raise ImportError",
    ],
    ids=["in Python", "in a long C call", "in an import"],
)
def test_ctrl_c_ends_the_process_with_one_line(work):
    body = f"try: print(flush=True); {work}\n    finally: pass"
    as_in_a_terminal = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with python_with_doctor(body, preexec_fn=as_in_a_terminal) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):  # by then the work has begun
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, err.strip()) == (130, "Interrupted.")


def test_output_that_the_encoding_lacks_is_escaped():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    with python_with_doctor(r"print('\u03b3')", env=environment) as process:
        assert process.communicate() == ("\\u03b3\n", "")
