import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gpu_dr.backend import cuda, memory
from gpu_dr.backend.arrays import array_module, is_on_gpu, to_device_of, to_host, working_dtype
from gpu_dr.backend.device import select_device
from gpu_dr.errors import DeviceError, InputError, MemoryLimitError


def cupy_whose_count(get_count):
    return SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=get_count)))


def raising(message):
    def get_count():
        raise RuntimeError(message)

    return cupy_whose_count(get_count)


@pytest.mark.parametrize(
    ("cupy", "reason"),
    [
        (None, "CuPy is not installed"),
        (cupy_whose_count(lambda: 0), "no CUDA device is visible"),
        (raising("cudaErrorInsufficientDriver: too old"), "driver is missing, or older"),
        (raising("two\n lines"), "reports: two lines"),
    ],
)
@pytest.mark.parametrize("has_card", [False, True])
def test_without_a_gpu_auto_explains_once_and_cuda_raises(
    monkeypatch, caplog, cupy, reason, has_card
):
    monkeypatch.setattr(cuda, "_has_nvidia_card", lambda: has_card)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(cuda, "obstacle", cuda.driver_obstacle.__wrapped__)
    cuda.explain_fallback.cache_clear()
    assert select_device("cpu").name == "cpu" and not caplog.messages
    assert select_device().name == "cpu" and reason in select_device().reason
    is_said = bool(cupy) and (has_card or "reports" in reason)
    assert [reason in message for message in caplog.messages] == [True] * is_said
    with pytest.raises(DeviceError, match=f'{reason}.*device="cpu"'):
        select_device("cuda")


@pytest.mark.parametrize(
    "arguments", [("gpu",), (None,), *(("cpu", bad) for bad in (0, -1, np.nan, np.inf, "4GB"))]
)
def test_bad_settings_are_quoted(arguments):
    with pytest.raises(InputError, match=f"not {arguments[-1]!r}"):
        select_device(*arguments)


def test_a_job_over_budget_is_told_the_bytes_and_the_remedy(device):
    chosen = select_device(device, memory_limit=2e6)
    share = 15 / 16 if chosen.is_gpu else 1  # a GPU keeps the rest for the work on the result
    chosen.require(2e6 * share, "Isomap")
    with pytest.raises(MemoryLimitError, match=r"3 MB \(3,000,000 bytes\).*2 MB.*use landmarks"):
        chosen.require(3e6 * share, "Isomap", "use landmarks")


def test_the_gpu_budget_stays_within_what_the_pool_allows(gpu):
    pool = gpu.get_default_memory_pool()
    pool.set_limit(pool.used_bytes() + 10**8)
    assert select_device("cuda").memory_limit == pytest.approx(8e7, rel=0.1)
    assert select_device("cuda", 1e15).memory_limit < 1e8


V1 = ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat")
V2 = ("memory.max", "memory.current", "memory.stat")


@pytest.mark.parametrize(
    ("names", "texts", "free"),
    [
        (V2, ("1000\n", "700\n", "anon 500\ninactive_file 200\n"), 500),
        (V1, ("1000\n", "700\n", "inactive_file 1\ntotal_inactive_file 100\n"), 400),
        (V2, ("max\n", "700\n", "inactive_file 200\n"), 10**6),
        (V1, ("9223372036854771712\n", "700\n", "cache 0\n"), 10**6),
        ((), (), 10**6),
    ],
)
def test_free_memory_respects_a_container(tmp_path, monkeypatch, names, texts, free):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**6))
    (tmp_path / "memory").mkdir()
    for name, text in zip(names, texts, strict=True):
        (tmp_path / name).write_text(text)
    assert memory.free_host_memory(tmp_path) == free


def test_bytes_are_shown_in_the_nearest_unit():
    shown = [memory.format_bytes(count) for count in (999, 999.6, 1.5e9, 2e12)]
    assert shown == ["999 bytes", "1 kB", "1.5 GB", "2 TB"]


def test_arrays_move_only_when_they_must(device):
    chosen, host = select_device(device), np.arange(3.0)
    placed = chosen.put(host)
    assert is_on_gpu(placed) == chosen.is_gpu == is_on_gpu(to_device_of(placed, [1, 2]))
    assert chosen.put(placed) is placed and array_module(placed) is chosen.xp
    assert to_host(placed).tolist() == to_device_of(host, placed).tolist() == [0, 1, 2]


def test_the_working_type_holds_every_value():
    sizes = [working_dtype(name).itemsize for name in ("u1", "u2", "f2", "f4", "i4", "f8")]
    assert sizes == [4, 4, 4, 4, 8, 8]


def test_a_failed_factorisation_raises_on_both_devices(device):
    chosen = select_device(device)
    indefinite = chosen.put(-np.eye(3))
    for xp in (chosen.xp, array_module(indefinite)):
        with pytest.raises(np.linalg.LinAlgError):
            xp.linalg.cholesky(indefinite)
