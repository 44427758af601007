import pytest

from gpu_dr import selfcheck
from gpu_dr.backend import launch
from gpu_dr.backend.device import select_device
from gpu_dr.backend.kernel_source import KERNEL_FOLDER, declared_variants, signatures
from tests.cuda.simulator import cublas, cusolver

KERNELS = [
    (path.stem, name)
    for path in sorted(KERNEL_FOLDER.glob("*.cu"))
    for name in signatures(declared_variants(path.stem)[0].source())
]


def test_sound_kernels_pass(gpu):
    assert selfcheck.check_kernels() == dict.fromkeys(selfcheck.CHECKS)


@pytest.mark.parametrize(("stem", "name"), KERNELS)
def test_a_kernel_that_does_nothing_is_caught(simulated, monkeypatch, stem, name):
    """A new kernel fails here until it has its check."""
    find = launch._kernel

    def with_one_idle(variant, wanted, gpu):
        kernel = find(variant, wanted, gpu)
        if wanted == name:
            monkeypatch.setattr(kernel, "function", lambda *_, **__: None)
        return kernel

    monkeypatch.setattr(launch, "_kernel", with_one_idle)
    assert selfcheck._fault(selfcheck.CHECKS[stem], select_device("cuda"))


def spoil_products(monkeypatch):
    product = cublas._product
    monkeypatch.setattr(cublas, "_product", lambda a, b: product(a[..., :1000], b[:, :1000]))


def spoil_eigh(monkeypatch):
    monkeypatch.setattr(cusolver, "_eigh", lambda *_: None)


def spoil_sorting(monkeypatch):
    monkeypatch.setattr("cupy.cuda.thrust.argsort", lambda *_: None)


def spoil_streams(monkeypatch):
    def refuse(*_):
        raise RuntimeError("cudaErrorNotSupported")

    monkeypatch.setattr("gpu_dr.backend.transfers._copy_stream", refuse)


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (spoil_products, "long sums"),
        (spoil_eigh, "factorisations"),
        (spoil_sorting, "sorting"),
        (spoil_streams, "pinned streams"),
    ],
)
def test_a_broken_library_is_caught(simulated, monkeypatch, spoil, check):
    spoil(monkeypatch)
    device = select_device("cuda")
    assert selfcheck._fault(selfcheck.CHECKS[check], device)
    assert selfcheck._fault(selfcheck.CHECKS["matrix products"], device) is None
