"""What can be checked of the container files without an engine."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.packaging.installs import check

ROOT = Path(__file__).parents[2]
DOCKERFILE = ROOT / "docker" / "Dockerfile"
STEPS = re.findall(r"^RUN (.+)", DOCKERFILE.read_text().replace("\\\n", ""), re.MULTILINE)
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def test_hadolint_finds_nothing():
    assert check(program("hadolint"), DOCKERFILE).stdout == ""


def cuda_step(cuda, rapids):
    (step,) = (step for step in STEPS if "$CUDA" in step)
    command = [program("sh"), "-c", f'pip() {{ echo "$@"; }}; {step}']
    return subprocess.run(
        command, env={"CUDA": cuda, "RAPIDS": rapids}, capture_output=True, text=True
    )


@pytest.mark.parametrize("cuda", ["12", "13"])
@pytest.mark.parametrize("rapids", ["true", "false"])
def test_the_build_arguments_choose_matching_extras(cuda, rapids):
    extras = re.search(r"\[(.+)\]", cuda_step(cuda, rapids).stdout)[1].split(",")
    required = " ".join(requirement for extra in extras for requirement in EXTRAS[extra])
    assert set(re.findall(r"cu(?:da)?(1\d)", required)) == {cuda}
    assert ("cuml" in required) == (rapids == "true")
    assert "dask-cuda" in required


def test_a_mistyped_build_argument_stops_the_build():
    done = cuda_step("13", "yes")
    assert (done.returncode, done.stdout) == (1, "")


def test_the_cluster_runs_as_the_caller_and_is_closed_to_the_outside(tmp_path):
    compose = [program("docker-compose"), "--file", ROOT / "docker" / "compose.yaml"]
    settings = {"GPU_DR_USER": "1234:56", "GPU_DR_FOLDER": str(tmp_path)}
    printed = check(
        *compose, "--profile", "client", "config", "--format", "json", env=os.environ | settings
    )
    config = json.loads(printed.stdout)
    assert config["services"].keys() == {"scheduler", "workers", "gpu-dr"}
    assert all(network["internal"] for network in config["networks"].values())
    for service in config["services"].values():
        assert not service.keys() & {"ports", "network_mode"}
        assert service["user"] == "1234:56"
        assert [(v["source"], v["target"]) for v in service["volumes"]] == [
            (str(tmp_path), "/data")
        ]
