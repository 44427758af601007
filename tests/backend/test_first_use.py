"""A GPU is checked before it is trusted, and `gpu-dr doctor` shows that check."""

import pytest

from gpu_dr.backend import cuda, first_use
from gpu_dr.backend.device import select_device
from gpu_dr.errors import DeviceError
from tests.cuda.gpu import find_obstacle


@pytest.fixture
def new_gpu(gpu, tmp_path, monkeypatch):
    """A GPU that this user has never used; gives the cache folder."""
    with monkeypatch.context() as patch:
        patch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
        patch.setattr(first_use, "_verdicts", {})
        patch.setattr(cuda, "driver_obstacle", lambda: None)
        patch.setattr(cuda, "obstacle", find_obstacle)
        cuda.explain_fallback.cache_clear()
        yield tmp_path / "cache"


@pytest.fixture
def check(new_gpu, monkeypatch):
    def scripted():
        scripted.calls += 1
        assert select_device("cuda").is_gpu
        if isinstance(scripted.outcome, BaseException):
            raise scripted.outcome
        return scripted.outcome

    scripted.calls, scripted.outcome = 0, {"convert": None}
    monkeypatch.setattr(cuda, "scripted", scripted, raising=False)
    monkeypatch.setattr(first_use, "CHECK_HOOK", "gpu_dr.backend.cuda:scripted")
    return scripted


def in_a_new_process():
    first_use._verdicts.clear()
    return select_device().name


def test_a_pass_is_remembered_until_something_changes(check, monkeypatch):
    assert select_device("cpu").name == "cpu" and check.calls == 0
    assert [select_device().name, select_device().name, in_a_new_process()] == ["cuda"] * 3
    assert check.calls == 1
    monkeypatch.setattr(first_use, "__version__", "99")
    assert in_a_new_process() == "cuda" and check.calls == 2
    monkeypatch.setattr(cuda, "describe", lambda: "another GPU, or another driver")
    assert select_device().name == "cuda" and check.calls == 3


def test_no_cache_folder_is_needed(check, new_gpu):
    new_gpu.write_text("a file where the folder should be")
    assert [select_device().name, select_device().name, in_a_new_process()] == ["cuda"] * 3
    assert check.calls == 2


@pytest.mark.parametrize("outcome", [{"a": None, "b": "off by one"}, ImportError("off by\none")])
def test_a_gpu_that_fails_is_not_used(check, caplog, outcome):
    check.outcome = outcome
    assert select_device().name == select_device().name == "cpu"
    (message,) = caplog.messages
    assert "Using the CPU" in message and "off by one" in message
    with pytest.raises(DeviceError, match="off by one"):
        select_device("cuda")
    check.outcome = {"a": None}
    assert in_a_new_process() == "cuda"


def test_tf32_products_are_refused_despite_a_pass(check, monkeypatch):
    assert select_device().name == "cuda"
    monkeypatch.setenv("CUPY_TF32", "1")
    with pytest.raises(DeviceError, match="CUPY_TF32"):
        select_device("cuda")


def test_an_interrupted_check_is_no_pass(check):
    check.outcome = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        select_device()
    check.outcome = {"a": "wrong"}
    assert select_device().name == "cpu"


def test_doctor_withdraws_an_earlier_pass(check, run_cli):
    assert select_device().name == "cuda"
    check.outcome = {"a": None, "b": "off by one"}
    status, out, error = run_cli("doctor")
    assert status == 1 and "1 of 2 checks failed" in error
    assert "a: agrees" in out and "b: FAILED: off by one" in out and "cpu, because" in out
    assert in_a_new_process() == "cpu"


def test_doctor_checks_the_real_kernels(new_gpu, run_cli):
    status, out, _ = run_cli("doctor")
    assert status == 0, out
    assert "agrees with the CPU" in out and "cuda, because a usable GPU" in out
    assert len(list(new_gpu.iterdir())) == 1


def test_doctor_without_a_gpu_says_why(run_cli, monkeypatch):
    import numpy as np

    monkeypatch.setattr(cuda, "driver_obstacle", lambda: "no CUDA device is visible")
    status, out, _ = run_cli("doctor")
    assert status == 0
    assert np.__version__ in out and "cpu, because no CUDA device is visible" in out
