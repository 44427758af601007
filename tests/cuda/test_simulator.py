"""CuPy gives NumPy's answers on the simulator, which is as unkind as hardware and counts all.

Tests that take only `gpu` hold on a real one too.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpu_dr.backend.device import select_device
from gpu_dr.backend.stages import stage
from tests.cuda import simulator
from tests.cuda.gpu import faulting, pool_of
from tests.cuda.simulator.counting import counting

ROOT = Path(__file__).parents[2]
HOST = np.arange(6.0).reshape(2, 3)
AWKWARD = [0.0, -0.0, 0.5, -1.5, 2.5, 1e-20, 3e4, -7e9, np.inf, -np.inf, np.nan]
FUNCTIONS = [
    *("sin(x)", "cos(x)", "exp(x)", "log(x)", "log1p(x)", "tanh(x)", "sqrt(x)", "rint(x)"),
    *("floor(x)", "ceil(x)", "abs(x)", "fmin(x, y)", "copysign(x, y)", "atan2(x, y)", "x / y"),
    *("x < y", "x != y", "isfinite(x)", "isnan(x)"),
]
WHOLE_FUNCTIONS = [
    *("x / (y | 1)", "x % (y | 1)", "x >> (y & 31)", "x << (y & 31)", "~x ^ y", "min(x, y)"),
    *("x * y", "(x >> 5) & 1023", "__popc(x)", "__mulhi(x, y)"),
]


def on_gpu(gpu, expressions, x, y):
    """One kernel for all of them, as each takes a while to compile."""
    lines = "".join(f"out[{j} * _ind.size() + i] = {text};" for j, text in enumerate(expressions))
    out = gpu.empty((len(expressions), len(x)), x.dtype)
    gpu.ElementwiseKernel("T x, T y", "raw T out", lines)(gpu.asarray(x), gpu.asarray(y), out)
    return zip(expressions, out.get(), strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floating_point_functions_agree_with_numpy(gpu, dtype):
    values = np.append(AWKWARD, np.random.default_rng(0).normal(0, 9, 20)).astype(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    for text, found in on_gpu(gpu, FUNCTIONS, x, y):
        with np.errstate(all="ignore"):
            expected = eval(text, vars(np) | {"x": x, "y": y})
        assert_allclose(found, expected, rtol=4 * np.finfo(dtype).eps, atol=1e-37, err_msg=text)


def test_integer_functions_agree_with_numpy(gpu):
    x, y = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 500), np.int32)
    y[::2] >>= 20
    expected = [
        *(np.trunc(x / (y | 1)), np.fmod(x, y | 1), x >> (y & 31), x << (y & 31), ~x ^ y),
        *(np.minimum(x, y), x * y, (x >> 5) & 1023, np.bitwise_count(x.view(np.uint32))),
        x.astype(np.int64) * y >> 32,
    ]
    for (text, found), right in zip(on_gpu(gpu, WHOLE_FUNCTIONS, x, y), expected, strict=True):
        assert_array_equal(found, right, err_msg=text)


def test_floats_saturate_and_denormals_are_flushed(gpu):
    x = gpu.asarray([-3e9, -2.7, 2.7, 3e9, np.nan], np.float32)
    assert x.astype(np.int32).tolist() == [-(2**31), -2, 2, 2**31 - 1, 0]
    for dtype, square in [(np.float32, 0), (np.float64, 2.0**-140)]:
        assert gpu.full(1, 2.0**-70, dtype) ** 2 == square


def hermitian(a):
    return a @ a.conj().swapaxes(-1, -2)


def multiplied_out(xp, a):
    left, values, right = xp.linalg.svd(a, full_matrices=False)
    return (left * values) @ right


def from_eigenpairs(xp, a):
    values, vectors = xp.linalg.eigh(hermitian(a))
    return (vectors / values[..., None, :]) @ vectors.conj().swapaxes(-1, -2)


ROUTINES = {  # of a batch of 3 matrices of 4 x 6
    "product": lambda xp, a: a[0].T @ a[1],
    "products": lambda xp, a: a.swapaxes(1, 2) @ a,
    "broadcast products": lambda xp, a: a[:, None].swapaxes(2, 3) @ a,
    "cholesky": lambda xp, a: xp.linalg.cholesky(hermitian(a[0])),
    "choleskys": lambda xp, a: xp.linalg.cholesky(hermitian(a)),
    "inverse": lambda xp, a: xp.linalg.inv(a[0, :, :4]),
    "inverses": lambda xp, a: xp.linalg.inv(a[..., :4]),
    "solutions": lambda xp, a: xp.linalg.solve(a[..., :4], a[..., 4:]),
    "eigh": lambda xp, a: from_eigenpairs(xp, a[0]),
    "eighs": from_eigenpairs,
    "qr": lambda xp, a: xp.linalg.qr(a[0].T)[0],
    "svd": lambda xp, a: multiplied_out(xp, a[0]),
    "fft": lambda xp, a: xp.fft.fft(a, 7, axis=1),
    "inverse fft": lambda xp, a: xp.fft.ifft2(a),
    "real fft": lambda xp, a: xp.fft.rfft(a.real),
    "real ffts": lambda xp, a: xp.fft.irfft2(xp.fft.rfft2(a.real)[:, ::-1]),
    "sort": lambda xp, a: xp.sort(a.real, axis=1),
    "argsort": lambda xp, a: xp.argsort(a.real > 0, kind="stable"),
    "lexsort": lambda xp, a: xp.lexsort(a[0].real),
}


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("name", ROUTINES)
def test_library_routines_agree_with_numpy(gpu, name, dtype):
    a = np.random.default_rng(0).standard_normal((3, 4, 12)).view(complex)
    a = a if dtype is np.complex128 else a.real.astype(dtype)
    found, expected = ROUTINES[name](gpu, gpu.asarray(a)).get(), ROUTINES[name](np, a)
    assert_allclose(found, expected, atol=500 * np.finfo(dtype).eps * np.abs(expected).max())


@pytest.mark.parametrize("lower", [False, True])
def test_syrk_writes_one_triangle(gpu, lower):
    from cupy.cublas import syrk

    out = syrk("T", gpu.asarray(HOST), gpu.ones((3, 3)), alpha=2.0, beta=1.0, lower=lower)
    assert_array_equal(out.get(), (np.tril if lower else np.triu)(2 * HOST.T @ HOST) + 1)


def test_sparse_products(gpu):
    import cupyx.scipy.sparse

    matrix = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(HOST))
    assert_array_equal((matrix.T @ gpu.asarray(HOST)).get(), HOST.T @ HOST)
    assert_array_equal((matrix @ gpu.asarray(HOST[1])).get(), HOST @ HOST[1])


@pytest.mark.parametrize("shape", [(), (3,)])
def test_linalg_fails_in_silence_unless_told(gpu, shape):
    import cupyx

    indefinite = gpu.asarray(np.broadcast_to(-np.eye(2), (*shape, 2, 2)))
    gpu.linalg.cholesky(indefinite)
    with cupyx.errstate(linalg="raise"), pytest.raises(np.linalg.LinAlgError):
        gpu.linalg.cholesky(indefinite)


def test_a_routine_that_is_not_implemented_fails(gpu, simulated):
    from cupy.cublas import asum

    with faulting("does not implement cublasDasum"):
        asum(gpu.asarray(HOST[0]))


def test_a_fault_fails_the_test_even_if_its_exception_is_caught(gpu, simulated):
    from cupy.cublas import asum

    with pytest.raises(RuntimeError):
        asum(gpu.asarray(HOST[0]))
    with pytest.raises(AssertionError, match="cublasDasum"):
        simulated.raise_faults()
    simulated.faults.clear()


def test_a_routine_may_not_run_past_its_array(gpu, simulated):
    x, host = gpu.zeros(5, np.uint8), np.zeros(6, np.uint8)
    with faulting("do not lie within one device array"):
        x.data.copy_to_host_async(host.ctypes.data, 6)


def test_products_are_summed_one_term_after_another(gpu, simulated):
    row = np.full((2, 4096), 1.1, np.float32)
    one_by_one = np.cumsum(row[0], dtype=np.float32)[-1]
    assert (gpu.asarray(row) @ gpu.ones((4096, 2), np.float32) == one_by_one).all()
    assert abs(one_by_one / row[0].sum(dtype=float) - 1) > 100 * np.finfo(np.float32).eps
    simulated.running_sums = False
    assert (gpu.asarray(row) @ gpu.ones((4096, 2), np.float32) != one_by_one).all()


def test_fresh_memory_holds_nothing_of_use(gpu, simulated):
    for dtype in (np.float32, np.float64):
        gpu.zeros(9, dtype)  # the pool hands it out again
        assert np.isnan(gpu.empty(9, dtype).get()).all()
    assert gpu.empty(9, np.int32).min() > 2**30


def test_the_pool_has_a_limit_and_takes_memory_back(gpu):
    leftover = gpu.empty(10**7, np.uint8)[:1].copy()
    with pool_of(15 * 10**6):
        view = gpu.zeros(10**7, np.uint8)[:5]
        with pytest.raises(gpu.cuda.memory.OutOfMemoryError):
            gpu.zeros(10**7, np.uint8)
        del view
        assert gpu.zeros(10**7, np.uint8).size > leftover.size


def test_the_device_and_pinned_memory_can_run_out(gpu, simulated):
    import cupyx

    with pool_of(10**9):
        simulated.memory.capacity = simulated.memory.used + 10**6
        simulated.pinned.capacity = simulated.pinned.used
        assert gpu.cuda.runtime.memGetInfo()[0] == 10**6
        with pytest.raises(gpu.cuda.memory.OutOfMemoryError):
            gpu.empty(2 * 10**6, np.uint8)
        with pytest.raises(gpu.cuda.runtime.CUDARuntimeError, match="MemoryAllocation"):
            cupyx.empty_pinned(10**9, np.uint8)


def test_each_stage_has_its_counts_with_cupys_own_work(gpu, simulated):
    x = gpu.empty(HOST.shape)
    with counting() as counts, stage("job"):
        with stage("up"):
            x.set(HOST)
            single = gpu.asarray(HOST, np.float32)  # through a pinned copy
        for _ in range(2):
            with stage("work"):
                product, shifted = x @ x.T, single + single
        with stage("down"):
            assert_array_equal(product.get(), HOST @ HOST.T)
            assert_array_equal(shifted.get(), 2 * HOST)
    up, work, down = (counts["job", name] for name in ("up", "work", "down"))
    assert (up["uploads"], up["pageable_upload_bytes"], up["pinned_upload_bytes"]) == (2, 48, 24)
    assert (work["float64_operations"], work["float32_operations"]) == (2 * 24, 2 * 6)
    assert (work["launches"], work["waits"], work["global_bytes"]) == (4, 0, 2 * 3 * 24)
    assert (down["downloads"], down["waits"], down["pageable_download_bytes"]) == (2, 2, 56)
    assert counts["job",] == up + work + down


def test_a_missing_event_between_streams_fails(gpu, simulated):
    other = gpu.cuda.Stream(non_blocking=True)
    x = gpu.zeros(HOST.shape)
    with faulting("no event"):
        x.set(HOST, other)
    other.wait_event(gpu.cuda.get_current_stream().record())
    x.set(HOST, other)
    for use in (gpu.sum, gpu.sort, gpu.fft.rfft, lambda x: x @ x.T):
        with faulting("no event"):
            use(x)
    gpu.cuda.get_current_stream().wait_event(other.record())
    assert x.sum() == 15


def test_freeing_what_another_stream_still_uses_fails(gpu, simulated):
    with pool_of(512):
        x = gpu.empty(HOST.shape)
        gpu.cuda.Device().synchronize()
        x.set(HOST, gpu.cuda.Stream(non_blocking=True))
        del x
        with faulting("no event"):
            gpu.zeros(HOST.shape)


def test_reusing_pinned_memory_too_early_fails(gpu, simulated):
    import cupyx

    pinned = cupyx.zeros_pinned(3)
    gpu.empty(3).set(pinned)
    pinned[:] = 1
    with faulting("overwritten"):
        gpu.cuda.Device().synchronize()


def test_a_download_to_pinned_memory_arrives_only_after_a_wait(gpu, simulated):
    import cupyx

    pinned = gpu.asarray(HOST).get(out=cupyx.zeros_pinned(HOST.shape), blocking=False)
    assert np.isnan(pinned).all()
    gpu.cuda.get_current_stream().synchronize()
    assert_array_equal(pinned, HOST)


def test_a_command_shows_its_counts(simulated, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    np.save(tmp_path / "run.npy", np.random.default_rng(0).random((20, 30)))
    command = ["embed", tmp_path / "run.npy", "--device", "cuda", "-o", tmp_path / "out"]
    done = subprocess.run(
        [sys.executable, "-m", simulator.__name__, *command],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(text in done.stderr for text in ("Launches", "check the GPU", "Gram matrix"))


def test_the_extra_pins_the_cupy_that_the_simulator_needs():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert any(f"cupy-cuda13x=={simulator.CUPY_VERSION};" in line for line in extras["simulator"])
    assert not any("cupy" in line or "simulator" in line for line in extras["dev"])


def test_without_cupy_the_gpu_tests_skip_and_the_others_run():
    code = """import sys, pytest
sys.modules.update(dict.fromkeys(["cupy", "cupy_backends", "cuda", "nvmath"]))
from tests.cuda import simulator
simulator._NEEDED = ("a-package-that-is-missing",)
sys.exit(pytest.main(["-q", "tests/cuda", "-k", "find_a_gpu or find_none"]))"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "2 passed" in done.stdout and "is not installed" in done.stdout


def test_only_cuda_runs_find_a_gpu(device):
    assert select_device("auto").name == device


def test_other_tests_find_none():
    assert select_device("auto").name == "cpu"
