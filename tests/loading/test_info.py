import re
import subprocess
import sys

import numpy as np

from gpu_dr.cli import describe


def facts(output):
    return dict(re.split(r"\s{2,}", line, maxsplit=1) for line in output.splitlines())


def test_info_on_pairs_in_the_order_of_a_shell(run_cli, recording, frames):
    options = ["--pairs", "alternate", "--frames", "0:4:2", "--dt", "0.5", "--crop", "0:4,0:6"]
    status, output, errors = run_cli("info", *sorted(recording.iterdir()), *options)
    shown, chosen = facts(output), frames[[0, 1, 4, 5], :4, :6]
    assert (status, errors) == (0, "")
    assert shown["Shape"].startswith("(2, 2, 4, 6)")
    assert shown["Range"] == f"{chosen.min()} to {chosen.max()}"
    assert [shown[name] for name in ("Type", "dt", "Pairing")] == [
        "uint16",
        "1",
        "alternating frames",
    ]
    assert sum(name.startswith("Memory") for name in shown) >= 5


def test_info_counts_vectors_and_says_when_it_samples(run_cli, tmp_path, monkeypatch):
    values = np.ones((10, 2, 4, 5))
    values[1, 0, 0] = values[1, 1, 0, 0] = np.nan
    np.save(tmp_path / "a.npy", values)
    monkeypatch.setattr(describe, "_SAMPLE_BYTES", 1600)
    assert "in 5 snapshots" in facts(run_cli("info", tmp_path)[1])["Range"]
    assert facts(run_cli("info", tmp_path, "--full")[1])["Invalid"].startswith(
        "2.50% of the vectors"
    )


def test_a_damaged_file_is_one_line(recording):
    (recording / "img5.tif").write_bytes((recording / "img5.tif").read_bytes()[:150])
    command = [sys.executable, "-m", "gpu_dr", "info", recording]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(r"Error: .*img5\.tif.*\n", result.stderr)
