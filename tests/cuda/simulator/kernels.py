"""Running kernels on the CPU, with a fiber for each thread.

CuPy's own kernels are trusted. In those of a `RawModule`, which are ours, every access to memory
is checked against the exact extent of the arguments and of the shared arrays.
"""

import ctypes
import functools
import math
import re
import threading
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass

import numpy as np

from gpu_dr.backend.kernel_source import signatures
from tests.cuda.simulator.build import kernel_library, runtime
from tests.cuda.simulator.machine import Fault, machine, view
from tests.cuda.simulator.ptx import DYNAMIC_SHARED_OFFSET, Translation

SHARED_BYTES = {"without asking": 48 * 1024, "at most": 64 * 1024}
_WORK = ("instructions", "float32_operations", "float64_operations", "global_bytes")
_DYNAMIC_SHARED = re.compile(
    r"extern\s+__shared__\s+(?:__align__\(.*?\)\s+)?([\w:<> ]+?)\s+(\w+)\s*\[\s*\]\s*;"
)
_ENTRY = '\nextern "C" void {0}_entry(void** slots) {{ simulator::call({0}, slots); }}'
_this_thread = threading.local()  # `call`: the `_Call` of a watched kernel that is being launched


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


class _Launch(ctypes.Structure):
    _fields_ = (
        *(("kernel", c_void_p), ("parameters", c_void_p), ("grid_and_block", c_uint * 6)),
        *(("thread_order", c_void_p), ("block_order", c_void_p)),
        *(("regions", ctypes.POINTER(_Region)), ("n_regions", c_int)),
        *((field, c_bool) for field in ("threads_meet", "counts_traffic", "finds_races")),
    )


@dataclass(frozen=True)
class _Call:
    """What the driver cannot see of a launch."""

    source: str
    argument_sizes: list
    arrays: list  # the address, the size and the name of each


class Module:
    def __init__(self, ptx):
        self.translation = Translation(ptx)
        self.kernels = {name: Kernel(self, name) for name in self.translation.entries}


class Kernel:
    """Its attributes have the driver's names."""

    def __init__(self, module, name):
        self.name, self._translation = name, module.translation
        self._entry = module.translation.entries[name]
        self.max_threads_per_block = self._entry.max_threads
        self.shared_size_bytes = sum(size for _, size in self._entry.shared.values())
        self.max_dynamic_shared_size_bytes = SHARED_BYTES["without asking"] - self.shared_size_bytes

    def launch(self, grid, block, shared_bytes, stream, parameters):
        call = getattr(_this_thread, "call", None)
        self._check_limits(grid, block, shared_bytes)
        if call and call.argument_sizes != self._entry.parameter_sizes:
            raise Fault(
                f"{self.name} takes arguments of {self._entry.parameter_sizes} bytes, "
                f"not {call.argument_sizes}."
            )
        machine.use_addresses(self._possible_addresses(parameters), stream)
        library = _compiled_ptx(self._translation, checked=call is not None)
        regions = self._regions(library, shared_bytes, call.arrays if call else [])
        if call and machine.from_source:
            library = _compiled_source(call.source)
        order = machine.order if call else "forward"
        threads = _arranged(math.prod(block), order, np.int32)
        blocks = _arranged(math.prod(grid), order, np.int64)
        launch = _Launch(
            *(ctypes.cast(library[f"{self.name}_entry"], c_void_p), parameters, (*grid, *block)),
            *(threads.ctypes.data, blocks.ctypes.data, regions, len(regions)),
            *(self._translation.threads_meet, machine.traffic is not None, machine.finds_races),
        )
        if failure := runtime().run_grid(ctypes.byref(launch)):
            raise Fault(f"{self.name}, {failure.decode()}")
        work = (c_uint64 * len(_WORK)).in_dll(runtime(), "work")
        machine.note_launch(self.name, **dict(zip(_WORK, work, strict=True)))
        if call and machine.traffic is not None:
            used = {
                region.name.decode(): Traffic(
                    bool(region.is_shared), region.cost, region.least_cost
                )
                for region in regions
                if region.cost
            }
            machine.traffic.append((self.name, used))

    def _check_limits(self, grid, block, shared_bytes):
        most = SHARED_BYTES["at most"] - self.shared_size_bytes
        if shared_bytes > min(most, self.max_dynamic_shared_size_bytes):
            raise Fault(f"{self.name} may not have {shared_bytes:,} bytes of shared memory.")
        too_large = math.prod(block) > self.max_threads_per_block or max(grid[1:]) > 65_535
        if too_large or 0 in (*grid, *block):
            raise Fault(f"{self.name} cannot run a grid of {grid} with blocks of {block}.")

    def _possible_addresses(self, parameters):
        """A parameter is a pointer, or a struct that starts with one, or neither."""
        sizes = self._entry.parameter_sizes
        places = view(parameters, np.uint64, len(sizes)).tolist()
        return [
            c_uint64.from_address(place).value
            for place, size in zip(places, sizes, strict=True)
            if size >= 8
        ]

    def _regions(self, library, shared_bytes, arrays):
        shared = ctypes.addressof(ctypes.c_char.in_dll(runtime(), "shared_memory"))
        constants = ctypes.addressof(ctypes.c_char.in_dll(library, "constants"))
        regions = [
            *((address, size, name.encode(), False) for address, size, name in arrays),
            *(
                (shared + offset, size, _plain_name(name).encode(), True)
                for name, (offset, size) in self._entry.shared.items()
            ),
            (shared + DYNAMIC_SHARED_OFFSET, shared_bytes, b"dynamic shared", True),
            (constants, len(self._translation.constants), b"constants", False),
        ]
        return (_Region * len(regions))(*regions)


def watched(raw_module):
    """A subclass of CuPy's `RawModule` whose kernels tell the driver of their arguments."""

    class RawModule(raw_module):
        def get_function(self, name):
            return _WatchedKernel(super().get_function(name), self.code)

    return RawModule


class _WatchedKernel:
    def __init__(self, kernel, source):
        names = [parameter.name for parameter in signatures(source)[kernel.name]]
        vars(self).update(_kernel=kernel, _source=source, _names=names)

    def __getattr__(self, name):
        return getattr(self._kernel, name)

    def __setattr__(self, name, value):
        setattr(self._kernel, name, value)

    def __call__(self, grid, block, args, **options):
        sizes, arrays = [], []
        for name, value in zip(self._names, args, strict=True):
            if hasattr(value, "__cuda_array_interface__"):
                arrays.append((value.data.ptr, value.nbytes, name))
                sizes.append(8)
            else:
                sizes.append(np.asarray(value).nbytes)
        _this_thread.call = _Call(self._source, sizes, arrays)
        try:
            self._kernel(grid, block, args, **options)
        finally:
            del _this_thread.call


@functools.cache
def _compiled_ptx(translation, checked):
    exact = ["-fwrapv", "-ffp-contract=off"]  # PTX says where products and sums are fused
    return kernel_library(translation.source, *exact, *["-DCHECKED"] * checked)


@functools.cache
def _compiled_source(source):
    entries = "".join(map(_ENTRY.format, signatures(source)))
    dynamic = rf"\1* \2 = (\1*)(simulator::shared_memory + {DYNAMIC_SHARED_OFFSET});"
    source = _DYNAMIC_SHARED.sub(dynamic, source)
    return kernel_library(f'#include "cuda_c.h"\n{source}{entries}', "-fsanitize=bounds")


def _plain_name(mangled):
    """`_ZZ9block_sumE7partial` is `partial` in the function `block_sum`."""
    return re.sub(r"^_ZZ.*E\d+", "", mangled)


@functools.lru_cache(256)
def _arranged(count, order, dtype):
    if order == "shuffled":
        return np.random.default_rng(count).permutation(count).astype(dtype)
    return np.arange(count, dtype=dtype)[:: {"forward": 1, "reversed": -1}[order]].copy()
