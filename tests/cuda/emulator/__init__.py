"""Runs CUDA C on the CPU, with a fiber for each thread and every access to memory checked."""

import ctypes
import functools
import math
import re
import threading
from ctypes import c_char_p, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.kernel_source import signatures
from tests.cuda.emulator.build import kernel_library, runtime

ORDERS = ("forward", "reversed", "shuffled")
_DYNAMIC_SHARED = re.compile(
    r"extern\s+__shared__\s+(?:__align__\(.*?\)\s+)?([\w:<> ]+?)\s+(\w+)\s*\[\s*\]\s*;"
)
_ENTRIES = """
extern "C" void {0}_entry(const emulator::Bits* slots) {{ emulator::call({0}, slots); }}
extern "C" int {0}_sizes(int* sizes) {{ return emulator::parameter_sizes({0}, sizes); }}
"""
# Shared arrays are the only statics that start as zeros, so they lie between these two marks.
_ZEROED_STATICS = """
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
extern "C" bool starts_as_zero(char* at) { return __bss_start <= at && at < _end; }
"""
_one_at_a_time = threading.Lock()


class KernelFault(Exception):
    """An overrun, a misaligned access, a race, a deadlock or a trap."""


@dataclass(frozen=True)
class Traffic:
    """What the accesses to one array cost, in sectors of global memory or in rounds of the
    shared banks, and what they would cost if coalesced and free of bank conflicts."""

    is_shared: bool
    cost: int
    least_cost: int


class _Region(ctypes.Structure):
    _fields_ = (
        *(("start", c_size_t), ("size", c_size_t), ("name", c_char_p)),
        *((field, c_uint64) for field in ("is_shared", "cost", "least_cost")),
    )


class _Static(ctypes.Structure):
    """The address sanitizer's record of a static variable."""

    _fields_ = (
        *(("start", c_size_t), ("size", c_size_t), ("padded_size", c_size_t)),
        *(("name", c_char_p), ("unused", c_size_t * 4)),
    )


class Module:
    def __init__(self, source):
        self.signatures = signatures(source)
        source = _DYNAMIC_SHARED.sub(r"\1* \2 = (\1*)emulator::dynamic_shared();", source)
        with _one_at_a_time:
            count = c_size_t.in_dll(runtime(), "n_loaded_statics")
            count.value = 0
            entries = "".join(map(_ENTRIES.format, self.signatures))
            self.library = kernel_library(source + entries + _ZEROED_STATICS)
            table = ctypes.POINTER(_Static).in_dll(runtime(), "loaded_statics")
            self._statics = [
                (static.start, static.size, static.name, self._is_shared(static))
                for static in table[: count.value]
            ]

    def _is_shared(self, static):
        self.library.starts_as_zero.restype = ctypes.c_bool
        # A file-wide pointer to dynamic shared memory starts as zero too, but is set by now.
        untouched = not any(ctypes.string_at(static.start, static.size))
        return untouched and self.library.starts_as_zero(c_void_p(static.start))

    def run(
        self,
        name,
        grid,
        block,
        arguments,
        shared_bytes=0,
        order="shuffled",
        count=False,
        races=False,
    ):
        """Launch on NumPy arrays and scalars. With `count`, give each array's `Traffic`."""
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        slots = self._pack(name, arguments)
        regions = [
            (value.ctypes.data, value.nbytes, parameter.name.encode(), False)
            for value, parameter in zip(arguments, self.signatures[name], strict=True)
            if isinstance(value, np.ndarray)
        ]
        regions.append((runtime().dynamic_shared_address(), shared_bytes, b"dynamic shared", True))
        regions = (_Region * (len(regions) + len(self._statics)))(*regions, *self._statics)
        thread_order = _arranged(math.prod(block), order, np.int32)
        block_order = _arranged(math.prod(grid), order, np.int64)
        with _one_at_a_time:
            failure = runtime().run_grid(
                self.library[f"{name}_entry"],
                slots,
                (ctypes.c_uint * 6)(*grid, *block),
                thread_order.ctypes,
                block_order.ctypes,
                regions,
                len(regions),
                count,
                races,
            )
        if failure:
            raise KernelFault(f"{name}, {failure.decode()}")
        return {
            region.name.decode(): Traffic(bool(region.is_shared), region.cost, region.least_cost)
            for region in regions
            if region.cost
        }

    def _pack(self, name, arguments):
        values = [np.uint64(a.ctypes.data) if isinstance(a, np.ndarray) else a for a in arguments]
        sizes = (ctypes.c_int * 128)()
        expected = sizes[: self.library[f"{name}_sizes"](sizes)]
        if (given := [value.itemsize for value in values]) != expected:
            raise KernelFault(f"{name} takes arguments of {expected} bytes, not {given}")
        return b"".join(value.tobytes().ljust(8, b"\0") for value in values)


@functools.cache
def load(source):
    """A library can be loaded only once, and tells of its statics only then."""
    return Module(source)


@functools.lru_cache(256)
def _arranged(count, order, dtype):
    if order == "shuffled":
        return np.random.default_rng(count).permutation(count).astype(dtype)
    return np.arange(count, dtype=dtype)[:: {"forward": 1, "reversed": -1}[order]].copy()
