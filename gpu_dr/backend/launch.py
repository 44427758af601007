"""The one way to launch a kernel. CuPy checks nothing, so everything is checked here."""

import functools
import math
import numbers
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpu_dr.backend.arrays import is_on_gpu
from gpu_dr.backend.kernel_source import COMPILER_OPTIONS, Parameter, Variant, signatures
from gpu_dr.errors import DeviceError

type Extent = int | Sequence[int]
MAX_GRID = (2**31 - 1, 65_535, 65_535)
_MAX_BLOCK = (1024, 1024, 64)
_SHARED_BYTES_WITHOUT_ASKING = 48 * 1024


def launch(
    stem: str,
    name: str,
    grid: Extent,
    block: Extent,
    *arguments: Any,
    types: Mapping[str, Any] | None = None,
    constants: Mapping[str, int] | None = None,
    shared_bytes: int = 0,
) -> None:
    """Run kernel `name` of `kernels/<stem>.cu` on the current stream.

    `types` become typedefs and `constants` integer macros. A pointer takes a C-contiguous CuPy
    array of the declared type, or None for a null pointer. Numbers are converted to the declared
    type. An empty grid does nothing.
    """
    import cupy

    gpu = cupy.cuda.runtime.getDevice()
    kernel = _kernel(Variant.of(stem, types or {}, constants or {}), name, gpu)
    if len(arguments) != len(kernel.parameters):
        raise TypeError(f"{name} takes {len(kernel.parameters)} arguments, not {len(arguments)}.")
    checked = tuple(
        _pointer(value, parameter, name, gpu)
        if parameter.is_pointer
        else _scalar(value, parameter, name)
        for value, parameter in zip(arguments, kernel.parameters, strict=True)
    )
    grid = _extent(grid, MAX_GRID, f"grid of {name}")
    block = _extent(block, _MAX_BLOCK, f"block of {name}")
    if not 0 < math.prod(block) <= kernel.max_threads:
        raise DeviceError(f"{name} takes 1 to {kernel.max_threads} threads a block, not {block}.")
    kernel.reserve_shared(operator.index(shared_bytes))
    if 0 not in grid:
        kernel.function(grid, block, checked, shared_mem=int(shared_bytes))


def paced[Step](steps: Iterable[Step]) -> Iterator[Step]:
    """Keep a loop of launches one step ahead of the GPU, and no more.

    The GPU never idles, and the host never waits so long that it would miss Ctrl-C.
    """
    import cupy

    earlier = None
    for step in steps:
        yield step
        queued = cupy.cuda.get_current_stream().record(cupy.cuda.Event(disable_timing=True))
        if earlier is not None:
            earlier.synchronize()
        earlier = queued


def shared_memory_limit() -> int:
    """The most shared memory, static and dynamic, that a block can have on the current GPU."""
    import cupy

    return _shared_memory_limit(cupy.cuda.runtime.getDevice())


@functools.cache
def _shared_memory_limit(gpu: int) -> int:
    import cupy

    return int(cupy.cuda.Device(gpu).attributes["MaxSharedMemoryPerBlockOptin"])


class _Kernel:
    def __init__(self, name: str, function: Any, parameters: tuple[Parameter, ...]) -> None:
        self.name, self.function, self.parameters = name, function, parameters
        self.max_threads = function.max_threads_per_block
        self._static_shared = function.shared_size_bytes
        self._dynamic_shared = _SHARED_BYTES_WITHOUT_ASKING - self._static_shared

    def reserve_shared(self, n_bytes: int) -> None:
        if 0 <= n_bytes <= self._dynamic_shared:
            return
        most = shared_memory_limit() - self._static_shared
        if not 0 <= n_bytes <= most:
            raise DeviceError(
                f"{self.name} needs {n_bytes:,} bytes of shared memory, but this GPU offers "
                f'{most:,}. Use a smaller problem, or device="cpu".'
            )
        self.function.max_dynamic_shared_size_bytes = self._dynamic_shared = most


@functools.cache
def _module(variant: Variant, gpu: int) -> tuple[Any, dict[str, tuple[Parameter, ...]]]:
    import cupy

    source = variant.source()
    return cupy.RawModule(code=source, options=COMPILER_OPTIONS), signatures(source)


@functools.cache
def _kernel(variant: Variant, name: str, gpu: int) -> _Kernel:
    module, declared = _module(variant, gpu)
    if name not in declared:
        raise LookupError(f"{variant} has no kernel {name}, only {', '.join(declared)}.")
    return _Kernel(name, module.get_function(name), declared[name])


def _extent(extent: Extent, limits: tuple[int, ...], what: str) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, extent if isinstance(extent, Sequence) else (extent,)))
    within = all(0 <= size <= limit for size, limit in zip(sizes, limits, strict=False))
    if not (within and 1 <= len(sizes) <= len(limits)):
        raise DeviceError(f'The {what} is {sizes}, but CUDA stops at {limits}. Use device="cpu".')
    return sizes


def _pointer(value: Any, parameter: Parameter, kernel: str, gpu: int) -> Any:
    if value is None:
        return np.uint64(0)
    if not is_on_gpu(value):
        fault = f"a CuPy array, not {type(value).__module__}.{type(value).__name__}"
    elif value.dtype != parameter.dtype:
        fault = f"{parameter.dtype}, not {value.dtype}"
    elif not value.flags.c_contiguous:
        fault = "C-contiguous"
    elif value.size and value.device.id != gpu:
        fault = f"on the current GPU {gpu}, not on GPU {value.device.id}"
    else:
        return value
    raise TypeError(f"{kernel}: {parameter.name} must be {fault}.")


def _scalar(value: Any, parameter: Parameter, kernel: str) -> np.generic:
    is_float = parameter.dtype.kind == "f"
    accepted: Any = numbers.Real if is_float else numbers.Integral, np.bool_
    if not isinstance(value, accepted):
        raise TypeError(
            f"{kernel}: {parameter.name} must be a host {parameter.dtype}, "
            f"not {type(value).__name__}."
        )
    try:
        with np.errstate(over="raise"):
            return parameter.dtype.type(float(value) if is_float else int(value))
    except (OverflowError, FloatingPointError):
        raise OverflowError(
            f"{kernel}: {parameter.name} = {value} does not fit {parameter.dtype}."
        ) from None
