import pytest

from gpu_dr.backend import launch
from gpu_dr.backend.device import select_device
from gpu_dr.backend.kernel_source import KERNEL_FOLDER, declared_variants, signatures
from gpu_dr.ops.gpu import selfcheck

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
