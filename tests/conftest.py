import os
from pathlib import Path

import pytest

from gpu_dr.cli.main import main


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("GPU_DR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no sample data in {folder}; set GPU_DR_DATA")
    return folder


@pytest.fixture(params=["cpu"])
def device(request):
    """The name of each device in turn."""
    return request.param


@pytest.fixture
def run_cli(capsys):
    """Run `gpu-dr` in this process; gives the exit status, stdout and stderr."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code or 0, *capsys.readouterr()

    return run
