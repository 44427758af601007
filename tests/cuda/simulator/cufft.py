"""cuFFT, through SciPy. CuPy links to it by name, so it is a shared library here too."""

import ctypes
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import fft

from tests.cuda.simulator import build
from tests.cuda.simulator.library import Handle, Library, note_routine
from tests.cuda.simulator.machine import Fault, machine, view

_NOT_SUPPORTED = 16
_FORWARD = -1
_TYPES = {"R": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
# No function has more than 14 parameters, and none is a float, so one form passes them all on.
_PASS_ON = """
#define EACH(f) f(a), f(b), f(c), f(d), f(e), f(g), f(h), f(i), f(j), f(k), f(l), f(m), f(n), f(o)
#define DECLARED(x) long x
#define NAMED(x) x
#define PASS_ON(name) extern "C" { int (*name##_target)(EACH(DECLARED)); \\
    int name(EACH(DECLARED)) { return name##_target(EACH(NAMED)); } }
"""


class _Linked(Library):
    def install(self):
        addresses = self.addresses()
        source = _PASS_ON + "\n".join(f"PASS_ON({name})" for name in addresses)
        loaded = build.library(source, "-Wl,-soname,libcufft.so.12,--default-symver")
        for name, address in addresses.items():
            ctypes.c_void_p.in_dll(loaded, f"{name}_target").value = address


cufft = _Linked(
    "nvmath.bindings.cycufft", _NOT_SUPPORTED, "cufft(Destroy|SetAutoAllocation|SetWorkArea)"
)


@dataclass(frozen=True)
class _Layout:
    """Where the entries lie: in a larger array of shape `within`, `stride` apart."""

    within: list | None
    stride: int = 1
    distance: int = 0  # between two transforms of the batch

    def array(self, context, address, dtype, batch, shape):
        if self.within is None:
            return context.vector(address, dtype, batch * math.prod(shape)).reshape(batch, *shape)
        steps = [self.stride * math.prod(self.within[axis + 1 :]) for axis in range(len(shape))]
        steps, shape = [self.distance, *steps], (batch, *shape)
        flat = context.vector(address, dtype, 1 + int(np.dot(np.subtract(shape, 1), steps)))
        return np.lib.stride_tricks.as_strided(flat, shape, [flat.itemsize * s for s in steps])


@cufft.implements()
def cufftGetVersion(out):
    view(out, np.int32)[0] = 12000


@cufft.implements()
def cufftCreate(out):
    machine.hand_out(out, Handle(), np.int32)


@cufft.implements()
def cufftSetStream(plan, stream):
    machine.objects[plan].stream = stream


def _make_plan(handle, shape, batch, layouts, workspace):
    """The workspace is as large as the data in complex64."""
    plan = machine.objects[handle]
    plan.shape, plan.batch, plan.layouts = shape, batch, layouts
    view(workspace, np.uint64)[0] = 8 * batch * math.prod(shape)


@cufft.implements()
def cufftMakePlan1d(plan, length, kind, batch, workspace):
    _make_plan(plan, [length], batch, [_Layout(None)] * 2, workspace)


@cufft.implements()
def cufftMakePlanMany(plan, rank, shape, *rest):
    def sizes(address):
        return view(address, np.int32, rank).tolist() if address else None

    if rank > 3:
        raise Fault("cuFFT transforms at most three axes.")
    layouts = [_Layout(sizes(within), *steps) for within, *steps in (rest[:3], rest[3:6])]
    _make_plan(plan, sizes(shape), rest[7], layouts, rest[8])


def _execute(types, handle, source, target, direction=None):
    plan = machine.objects[handle]
    is_real = [np.dtype(dtype).kind == "f" for dtype in types]
    half = [*plan.shape[:-1], plan.shape[-1] // 2 + 1]
    given, out = (
        layout.array(plan, address, dtype, plan.batch, half if other_is_real else plan.shape)
        for layout, address, dtype, other_is_real in zip(
            plan.layouts, (source, target), types, is_real[::-1], strict=True
        )
    )
    if is_real[0] or direction == _FORWARD:
        transform = fft.rfftn if is_real[0] else fft.fftn
    else:
        transform = partial(fft.irfftn if is_real[1] else fft.ifftn, norm="forward")
    result = transform(given, plan.shape, range(1, given.ndim))
    if is_real[1]:  # cuFFT overwrites the input of a transform to real values
        given[...] = np.nan
    out[...] = result
    size = math.prod(plan.shape)
    share = 0.5 if any(is_real) else 1
    note_routine("fft", given.real.dtype, 2.5 * share * plan.batch * size * math.log2(size))


for _kind in ("C2C", "R2C", "C2R", "Z2Z", "D2Z", "Z2D"):
    cufft.implements(f"cufftExec{_kind}")(partial(_execute, [_TYPES[_kind[0]], _TYPES[_kind[2]]]))
