import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpu_dr.backend import kernel_source
from gpu_dr.backend.launch import launch, shared_memory_limit
from gpu_dr.errors import DeviceError

SAMPLE = """
// variants: real=float32,float64 TIMES=2
// variants: real=uint8 TIMES=3,4
using Count = int64;
// extern "C" __global__ void commented_out(int x) {}

extern "C" __global__ void __launch_bounds__(32 * (1 + 1)) scale(
    const real* __restrict__ x, real *out, /* may be null */ const unsigned char* skip,
    real factor, Count n, int offset, bool negate) {
    int64 i = blockIdx.x * (int64)blockDim.x + threadIdx.x;
    if (i >= n) return;
    real scaled = (negate ? -TIMES : TIMES) * factor * x[i] + offset;
    out[i] = skip && skip[i] ? infinity<real>() : scaled;
}

extern "C" __global__ void through_shared(int* out, int last) {
    extern __shared__ int cells[];
    if (threadIdx.x == 0) cells[last] = 7;
    __syncthreads();
    out[threadIdx.x] = cells[last];
}
"""


@pytest.fixture(autouse=True)
def sample_kernels(tmp_path, monkeypatch):
    shutil.copy(kernel_source.KERNEL_FOLDER / "common.cuh", tmp_path)
    (tmp_path / "sample.cu").write_text(SAMPLE)
    monkeypatch.setattr(kernel_source, "KERNEL_FOLDER", tmp_path)


def run(name, grid, block, *arguments, real=np.float32, **options):
    settings = {"types": {"real": real}, "constants": {"TIMES": 2}}
    launch("sample", name, grid, block, *arguments, **settings, **options)


def scale(gpu, grid=2, block=64, real=np.float32, **changes):
    arguments = {"x": gpu.arange(70, dtype=real), "out": gpu.zeros(70, real), "skip": None}
    arguments |= {"factor": 0.25, "n": 70, "offset": -1, "negate": False, **changes}
    run("scale", grid, block, *arguments.values(), real=real)
    return arguments["out"].get()


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_numbers_arrive_in_their_declared_types(gpu, real):
    x = np.arange(70)
    assert_array_equal(scale(gpu, real=real), x / 2 - 1)
    assert_array_equal(scale(gpu, real=real, factor=3, n=np.int16(70), negate=np.True_), -6 * x - 1)
    skip = gpu.asarray(x % 2, np.uint8)
    assert_array_equal(scale(gpu, real=real, skip=skip), np.where(x % 2, np.inf, x / 2 - 1))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda cp: {"x": np.zeros(70, np.float32)}, TypeError, "x must be a CuPy array"),
        (lambda cp: {"x": cp.zeros(70)}, TypeError, "x must be float32, not float64"),
        (lambda cp: {"x": cp.zeros(140, np.float32)[::2]}, TypeError, "C-contiguous"),
        (lambda cp: {"x": cp.zeros((7, 10), np.float32).T}, TypeError, "C-contiguous"),
        (lambda cp: {"factor": cp.ones(1).sum()}, TypeError, "factor must be a host float32"),
        (lambda cp: {"n": 70.0}, TypeError, "n must be a host int64"),
        (lambda cp: {"offset": np.int64(2**31)}, OverflowError, "does not fit int32"),
        (lambda cp: {"factor": 1e40}, OverflowError, "does not fit float32"),
        (lambda cp: {"extra": 1}, TypeError, "takes 7 arguments, not 8"),
        (lambda cp: {"grid": (1, 65_536)}, DeviceError, "CUDA stops at"),
        (lambda cp: {"grid": -1}, DeviceError, "CUDA stops at"),
        (lambda cp: {"block": (64, 32)}, DeviceError, "threads a block"),
        (lambda cp: {"block": 0}, DeviceError, "threads a block"),
        (lambda cp: {"real": np.float16}, TypeError, "no type for float16"),
    ],
)
def test_a_wrong_launch_is_refused(gpu, change, error, message):
    with pytest.raises(error, match=message):
        scale(gpu, **change(gpu))


def test_an_unknown_kernel_is_named(gpu):
    with pytest.raises(LookupError, match="only scale, through_shared"):
        run("commented_out", 1, 1, 0)


def test_an_empty_grid_does_nothing(gpu):
    assert not scale(gpu, grid=(3, 0)).any()


def test_shared_memory_goes_up_to_the_limit_of_the_gpu(gpu):
    out, most = gpu.zeros(64, np.int32), shared_memory_limit()
    assert most > 48 * 1024
    run("through_shared", 1, 64, out, most // 4 - 1, shared_bytes=most)
    assert_array_equal(out.get(), 7)
    with pytest.raises(DeviceError, match=f"offers {most:,}"):
        run("through_shared", 1, 64, out, 0, shared_bytes=most + 1)


def test_a_variant_is_built_once(gpu, monkeypatch):
    expected = scale(gpu)
    monkeypatch.setattr(gpu, "RawModule", None)
    assert_array_equal(scale(gpu, real="float32"), expected)


def test_variant_lines_give_every_combination():
    assert [str(variant) for variant in kernel_source.declared_variants("sample")] == [
        "sample.cu real=float32 TIMES=2",
        "sample.cu real=float64 TIMES=2",
        "sample.cu real=uint8 TIMES=3",
        "sample.cu real=uint8 TIMES=4",
    ]
