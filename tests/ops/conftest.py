import importlib

import pytest

from gpu_dr.backend import tuning, twins
from gpu_dr.backend.device import select_device
from tests.cuda import gpu as the_gpu

_KERNEL_RUNS = [
    pytest.param(order, marks=[pytest.mark.cuda, pytest.mark.kernel])
    for order in the_gpu.KERNEL_RUNS
]


@pytest.fixture(params=["library", "twin", *_KERNEL_RUNS])
def engine(request, monkeypatch):
    """A `Device` on which ops run each way in turn: NumPy, numba, a kernel in each thread order."""

    def twin(name, *_, **__):
        return importlib.import_module(f"gpu_dr.{name}_cpu") if request.param == "twin" else None

    if request.param in ("library", "twin"):
        monkeypatch.setattr(twins, "twin", twin)
        monkeypatch.setattr(tuning, "SHORTEST_TASK", 1e-6)  # small inputs are shared out too
        return select_device("cpu")
    request.getfixturevalue("gpu")
    the_gpu.run_kernels(request.param)
    return select_device("cuda")
