import os
from pathlib import Path

import pytest

from gpu_dr.cli.main import main
from tests.cuda import gpu as the_gpu


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail without a real GPU")
    parser.addoption("--no-memory-pool", action="store_true", help="for compute-sanitizer")


def pytest_configure(config):
    os.environ["MPLBACKEND"] = "agg"  # no windows open
    config.addinivalue_line("markers", "cuda: runs on the GPU, real or simulated")
    config.addinivalue_line("markers", "kernel: checks a kernel in several thread orders")
    if config.getoption("--require-gpu", False) and not the_gpu.IS_REAL:
        raise pytest.UsageError(
            f"No real GPU can be used: {the_gpu.OBSTACLE or 'none is visible'}."
        )
    if config.getoption("--no-memory-pool", False) and the_gpu.IS_REAL:
        import cupy

        cupy.cuda.set_allocator(None)  # an overrun within the pool would pass for a valid access


def pytest_report_header():
    return f"cuda: {the_gpu.OBSTACLE or ('a real GPU' if the_gpu.IS_REAL else 'the simulator')}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in getattr(item, "fixturenames", ()):
            item.add_marker("cuda")
        if "thread_order" in getattr(item, "fixturenames", ()):
            item.add_marker("kernel")


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("GPU_DR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no sample data in {folder}; set GPU_DR_DATA")
    return folder


@pytest.fixture
def gpu():
    """CuPy with a GPU, real or simulated. Tests without it or `device` find no GPU."""
    with the_gpu.plugged_in() as cupy:
        yield cupy


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    """The name of each device in turn."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def simulated(gpu):
    """The simulator's `Machine`: its counts, and its settings."""
    if the_gpu.IS_REAL:
        pytest.skip("only the simulator can be inspected")
    return the_gpu.machine


@pytest.fixture(params=the_gpu.KERNEL_RUNS)
def thread_order(request, gpu):
    """A GPU that runs threads and blocks in each order in turn, and looks for races."""
    the_gpu.run_kernels(request.param)
    return request.param


@pytest.fixture
def run_cli(capsys):
    """Run `gpu-dr` in this process; gives the exit status, stdout and stderr."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code or 0, *capsys.readouterr()

    return run
