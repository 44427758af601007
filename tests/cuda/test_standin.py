"""The stand-in refuses what CuPy refuses. Tests that take only `gpu` hold on a real one too."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from gpu_dr.backend.device import select_device

HOST = np.arange(6.0).reshape(2, 3)
REFUSED = {
    "implicit conversion": lambda cp, x: np.asarray(x),
    "host operand": lambda cp, x: x + HOST,
    "host operand first": lambda cp, x: HOST * x,
    "host operand in place": lambda cp, x: HOST.copy().__iadd__(x),
    "host factor": lambda cp, x: x @ HOST.T,
    "list operand": lambda cp, x: cp.add(x, [1, 2, 3]),
    "host array in a list": lambda cp, x: cp.concatenate([x, HOST]),
    "host array alone": lambda cp, x: cp.sqrt(HOST),
    "assigning a host array": lambda cp, x: x.__setitem__(slice(None), HOST),
    "device index on the host": lambda cp, x: HOST[x.argmin(axis=0)],
    "device scalar as a count": lambda cp, x: range(x.argmax()),
    "where in a ufunc": lambda cp, x: cp.add(x, 1, where=x > 0),
    "initial in a method": lambda cp, x: x.max(initial=0),
    "where in a function": lambda cp, x: cp.sum(x, where=x > 0),
    "out in einsum": lambda cp, x: cp.einsum("ij->ij", x, out=x),
    "a function that CuPy lacks": lambda cp, x: cp.errstate,
    "a flag that CuPy lacks": lambda cp, x: x.flags.writeable,
    "a reduction that CuPy lacks": lambda cp, x: cp.hypot.reduce(x),
    "text": lambda cp, x: cp.asarray(np.array(["a"])),
    "set from another type": lambda cp, x: x.set(HOST.astype(np.float32)),
}


@pytest.mark.parametrize("misuse", REFUSED)
def test_misuse_is_refused(gpu, misuse):
    x = gpu.asarray(HOST)
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError, IndexError)):
        REFUSED[misuse](gpu, x)


def test_results_stay_on_the_device(gpu):
    x = gpu.asarray(HOST)
    for scalar in (x.sum(), x[1, 2], gpu.linalg.norm(x), np.max(x), gpu.allclose(x, x)):
        assert isinstance(scalar, gpu.ndarray) and scalar.shape == ()
    assert_array_equal((np.float64(2) * np.sqrt(x * x) - 1).get(), 2 * HOST - 1)
    assert_allclose(gpu.fft.rfft(x).get(), np.fft.rfft(HOST), atol=1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(x)).get(), HOST)


def test_views_share_memory_and_transfers_do_not(gpu):
    host = HOST.copy()
    x = gpu.asarray(host)
    assert gpu.asarray(x) is x
    gpu.from_dlpack(x).T[2] += 10
    x.get()[:] = 0
    assert_array_equal(x.get(), HOST + np.array([0, 0, 10]))
    assert_array_equal(host, HOST)


@pytest.mark.parametrize("lower", [False, True])
def test_syrk_writes_one_triangle(gpu, lower):
    from cupy.cublas import syrk

    out = syrk("T", gpu.asarray(HOST), gpu.ones((3, 3)), alpha=2.0, beta=1.0, lower=lower)
    assert_array_equal(out.get(), (np.tril if lower else np.triu)(2 * HOST.T @ HOST) + 1)


def test_sparse_products(gpu):
    import cupyx.scipy.sparse

    matrix = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(HOST))
    assert_array_equal((matrix.T @ gpu.asarray(HOST)).get(), HOST.T @ HOST)
    assert_array_equal(matrix.indptr.get(), [0, 2, 5])
    with pytest.raises((TypeError, ValueError)):
        matrix @ HOST.T


def test_linalg_fails_in_silence_unless_told(gpu):
    import cupyx

    indefinite = -gpu.eye(2)
    gpu.linalg.cholesky(indefinite)
    with cupyx.errstate(linalg="raise"), pytest.raises(np.linalg.LinAlgError):
        gpu.linalg.cholesky(indefinite)


def test_the_pool_has_a_limit_and_takes_memory_back(gpu):
    pool = gpu.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 15 * 10**6)
    view = gpu.zeros(10**7, np.uint8)[:5]
    with pytest.raises(gpu.cuda.memory.OutOfMemoryError):
        gpu.ones(10**7, np.uint8)
    del view
    assert gpu.ones(10**7, np.uint8).size == 10**7


def test_transfers_and_waits_are_counted(gpu, standin):
    x = gpu.asarray(HOST)
    y = (x @ x.T).sum()
    assert standin.counts == {"uploads": 1, "uploaded_bytes": 48}
    assert float(y) == (HOST @ HOST.T).sum()
    assert x[x > 1].size == 4
    assert (standin.counts["downloads"], standin.counts["syncs"]) == (1, 2)


def test_a_missing_event_between_streams_fails(gpu, standin):
    other = gpu.cuda.Stream(non_blocking=True)
    x = gpu.zeros(HOST.shape)
    with pytest.raises(AssertionError, match="no event"):
        x.set(HOST, other)
    other.wait_event(gpu.cuda.get_current_stream().record())
    x.set(HOST, other)
    with pytest.raises(AssertionError, match="no event"):
        x.sum()
    gpu.cuda.get_current_stream().wait_event(other.record())
    assert x.sum() == 15


def test_reusing_pinned_memory_too_early_fails(gpu, standin):
    import cupyx

    pinned = cupyx.empty_pinned(3)
    gpu.empty(3).set(pinned)
    pinned[:] = 1
    with pytest.raises(AssertionError, match="overwritten"):
        gpu.cuda.Device().synchronize()


def test_what_is_written_by_hand_exists_in_cupy(standin):
    from tests.cuda.standin import WRITTEN_BY_HAND, runtime
    from tests.cuda.standin.real import real, signature_of

    pairs = [
        (runtime.MemoryPool, real["cupy.cuda"].MemoryPool),
        (runtime._Kernel, real["cupy"].RawKernel),
    ]
    for module, things in WRITTEN_BY_HAND.items():
        pairs += [(ours, getattr(real[module], name)) for name, ours in things.items()]
    for ours, genuine in pairs:
        if isinstance(ours, type) and isinstance(genuine, type):
            members = [(name, member) for name, member in vars(ours).items() if name[0] != "_"]
            pairs += [(member, getattr(genuine, name)) for name, member in members]
        elif inspect.isfunction(ours) and (signature := signature_of(genuine)):
            assert list(inspect.signature(ours).parameters) == list(signature.parameters), ours


def test_only_cuda_runs_find_a_gpu(device):
    assert select_device("auto").name == device


def test_other_tests_find_none():
    assert select_device("auto").name == "cpu"
