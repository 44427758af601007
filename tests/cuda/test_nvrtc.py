"""NVIDIA's compiler accepts every kernel, and keeps its variables in registers."""

import re

import pytest

from gpu_dr.backend.kernel_source import (
    COMPILER_OPTIONS,
    KERNEL_FOLDER,
    declared_variants,
    signatures,
)

nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc", reason="CuPy is not installed")

ARCHITECTURES = ("sm_75", "sm_90", "sm_120")
STEMS = sorted(path.stem for path in KERNEL_FOLDER.glob("*.cu"))
SPILLING = """
extern "C" __global__ void __launch_bounds__(1024) hoard(volatile double* x) {
    double held[64];
    _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = x[i];
    _Pragma("unroll") for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
}
"""


def spilled_bytes(source, architecture):
    """For each kernel."""
    if int(architecture[3:]) not in nvrtc.getSupportedArchs():
        pytest.skip(f"this NVRTC is too old for {architecture}")
    options = [*COMPILER_OPTIONS, f"-arch={architecture}", "-ftz=true", "--ptxas-options=-v"]
    if nvrtc.getVersion() >= (12, 9):
        options.append("--no-cache")  # a cached result comes without the report
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
    else:
        log = nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)
    found = re.findall(r"Function properties for (\w+)\n.*?(\d+) bytes spill stores", log)
    return {name: int(n_bytes) for name, n_bytes in found}


def cases():
    """Every variant on one architecture, and a file's first and last on the others."""
    for stem in STEMS:
        variants = declared_variants(stem)
        for variant in variants:
            everywhere = variant in (variants[0], variants[-1])
            for architecture in ARCHITECTURES if everywhere else ["sm_90"]:
                yield pytest.param(variant, architecture, id=f"{variant} {architecture}")


@pytest.mark.parametrize(("variant", "architecture"), list(cases()))
def test_a_kernel_compiles_without_spills(variant, architecture):
    spills = spilled_bytes(variant.source(), architecture)
    assert spills.keys() >= signatures(variant.source()).keys() != set()
    assert not any(spills.values()), spills


def test_a_spill_is_noticed():
    assert spilled_bytes(SPILLING, "sm_75")["hoard"] > 0
