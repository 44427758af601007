"""CUDA's runtime and driver: the device, its memory, copies, streams, events and launches."""

import ctypes
from collections import Counter
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np
from cuda.bindings import driver as driver_types
from cuda.bindings import runtime as runtime_types

from tests.cuda.simulator.kernels import SHARED_BYTES, Module
from tests.cuda.simulator.library import Library
from tests.cuda.simulator.machine import DEFAULT_STREAM, Fault, machine, view

_OUT_OF_MEMORY, _NOT_READY, _FAULT = 2, 600, 719
_NON_BLOCKING, _DISABLE_TIMING = 1, 2
_VERSION = 13000
_ATTRIBUTES = {  # the smallest GPU that is supported, but for its number of multiprocessors
    "ComputeCapabilityMajor": 7,
    "ComputeCapabilityMinor": 5,
    "MaxBlockDimX": 1024,
    "MaxGridDimX": 2**31 - 1,
    "MaxGridDimY": 65_535,
    "MaxGridDimZ": 65_535,
    "MaxSharedMemoryPerBlock": SHARED_BYTES["without asking"],
    "MaxSharedMemoryPerBlockOptin": SHARED_BYTES["at most"],
    "MaxThreadsPerBlock": 1024,
    "MaxThreadsPerMultiProcessor": 1024,
    "MultiProcessorCount": 2,
    "WarpSize": 32,
}

runtime = Library("cuda.bindings.cyruntime", _FAULT, "cudaGetLastError")
driver = Library("cuda.bindings.cydriver", _FAULT, "cuModuleUnload")


def _answer(library, name, value, dtype=np.int32, at=0):
    """Implement a query whose answer is always the same."""
    library.implements(name)(lambda *arguments: view(arguments[at], dtype).fill(value))


for _name in ("cudaDriverGetVersion", "cudaRuntimeGetVersion", "getLocalRuntimeVersion"):
    _answer(runtime, _name, _VERSION)
_answer(runtime, "cudaGetDeviceCount", 1)
_answer(runtime, "cudaGetDevice", 0)
_answer(runtime, "cudaStreamIsCapturing", 0, at=1)
_answer(driver, "cuCtxGetCurrent", 1, np.uint64)
_answer(driver, "cuCtxGetDevice", 0)


# The device

_texts = {}


@runtime.implements("cudaGetErrorName")
def _error_name(status):
    return _text(runtime_types.cudaError_t(status).name)


@runtime.implements("cudaGetErrorString")
def _error_string(status):
    is_fault = status == _FAULT and machine.faults
    return _text(str(machine.faults[-1])) if is_fault else _error_name(status)


@driver.implements()
def cuGetErrorName(status, out):
    view(out, np.uint64)[0] = _error_name(status)


@driver.implements()
def cuGetErrorString(status, out):
    view(out, np.uint64)[0] = _error_string(status)


def _text(text):
    return ctypes.addressof(_texts.setdefault(text, ctypes.create_string_buffer(text.encode())))


@runtime.implements()
def cudaSetDevice(device):
    return runtime_types.cudaError_t.cudaErrorInvalidDevice if device else None


@runtime.implements()
def cudaDeviceGetAttribute(out, attribute, device):
    name = runtime_types.cudaDeviceAttr(attribute).name.removeprefix("cudaDevAttr")
    view(out, np.int32)[0] = _ATTRIBUTES.get(name, 0)


@runtime.implements()
def cudaGetDeviceProperties(out, device):
    view(out, np.uint8, 960)[:] = 0
    properties = runtime_types.cudaDeviceProp(out)
    properties.name = b"Simulated GPU".ljust(256, b"\0")
    properties.totalGlobalMem = machine.memory.capacity
    properties.major = _ATTRIBUTES["ComputeCapabilityMajor"]
    properties.minor = _ATTRIBUTES["ComputeCapabilityMinor"]
    properties.warpSize = _ATTRIBUTES["WarpSize"]
    properties.maxThreadsPerBlock = _ATTRIBUTES["MaxThreadsPerBlock"]


# Memory


@runtime.implements()
def cudaMemGetInfo(free, total):
    view(free, np.uint64)[0] = max(0, machine.memory.capacity - machine.memory.used)
    view(total, np.uint64)[0] = machine.memory.capacity


@runtime.implements()
def cudaMalloc(out, n_bytes):
    return _allocate(machine.memory, out, n_bytes, "allocations")


@runtime.implements()
def cudaHostAlloc(out, n_bytes, flags):
    return _allocate(machine.pinned, out, n_bytes, "pinned_allocations")


def _allocate(heap, out, n_bytes, counted_as):
    if (address := heap.allocate(n_bytes)) is None:
        return _OUT_OF_MEMORY
    machine.counts[counted_as] += 1
    view(out, np.uint64)[0] = address
    return None


@runtime.implements("cudaFree", "cudaFreeHost")
def _free(address):
    if address:
        machine.synchronize()
        (machine.memory if address in machine.memory.blocks else machine.pinned).free(address)


@runtime.implements()
def cudaPointerGetAttributes(out, address):
    kinds, attributes = runtime_types.cudaMemoryType, runtime_types.cudaPointerAttributes(out)
    attributes.type = kinds.cudaMemoryTypeUnregistered
    attributes.device = attributes.devicePointer = attributes.hostPointer = 0
    if machine.memory.holds(address):
        attributes.type, attributes.devicePointer = kinds.cudaMemoryTypeDevice, address
    elif machine.pinned.holds(address):
        attributes.type, attributes.hostPointer = kinds.cudaMemoryTypeHost, address


@runtime.implements("cudaMemset", "cudaMemsetAsync")
def _set_memory(address, value, n_bytes, stream=DEFAULT_STREAM):
    machine.device_array(address, np.uint8, n_bytes, stream)[:] = value
    machine.note_launch("memset", global_bytes=n_bytes)


@runtime.implements()
def cudaMemcpyAsync(to, source, n_bytes, kind, stream):
    kinds = runtime_types.cudaMemcpyKind
    if kind == kinds.cudaMemcpyHostToDevice:
        host = view(source, np.uint8, n_bytes)
        machine.device_array(to, np.uint8, n_bytes, stream)[:] = host
        if _note_transfer("upload", host):
            machine.start_host_copy(host, stream)
    elif kind == kinds.cudaMemcpyDeviceToHost:
        host = view(to, np.uint8, n_bytes)
        host[:] = machine.device_array(source, np.uint8, n_bytes, stream)
        if _note_transfer("download", host):
            machine.start_host_copy(host, stream, arriving=host)
        else:
            cudaStreamSynchronize(stream)
    else:
        values = machine.device_array(source, np.uint8, n_bytes, stream)
        machine.device_array(to, np.uint8, n_bytes, stream)[:] = values
        machine.note_launch("copy", global_bytes=2 * n_bytes)


@runtime.implements()
def cudaMemcpy(to, source, n_bytes, kind):
    cudaMemcpyAsync(to, source, n_bytes, kind, DEFAULT_STREAM)
    if not (machine.memory.holds(to) and machine.memory.holds(source)):
        cudaStreamSynchronize(DEFAULT_STREAM)


def _note_transfer(direction, host):
    """Gives whether the host's side is pinned."""
    is_pinned = machine.pinned.holds(host.ctypes.data)
    kind = f"{'pinned' if is_pinned else 'pageable'}_{direction}"
    machine.counts.update({f"{direction}s": 1, f"{kind}_bytes": host.nbytes})
    return is_pinned


# Streams and events


@dataclass
class _Event:
    is_timed: bool
    clock: Counter = field(default_factory=Counter)
    time: float | None = None


@runtime.implements("cudaStreamCreate", "cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority")
def _create_stream(out, flags=0, priority=0):
    handle = machine.hand_out(out, None)
    if flags & _NON_BLOCKING:
        machine.add_stream(handle)


@runtime.implements("cudaStreamDestroy", "cudaEventDestroy")
def _destroy(handle):
    del machine.objects[handle]


@runtime.implements()
def cudaStreamSynchronize(stream):
    """Waiting for a stream that the host knows to be idle costs nothing, and is not counted."""
    if machine.unfinished(machine.clock(stream)):
        machine.wait_for(machine.clock(stream), "waits")


@runtime.implements()
def cudaDeviceSynchronize():
    machine.synchronize()


@runtime.implements()
def cudaStreamWaitEvent(stream, event, flags):
    machine.queue_after(stream, machine.objects[event].clock)


@runtime.implements("cudaEventCreate", "cudaEventCreateWithFlags")
def _create_event(out, flags=0):
    machine.hand_out(out, _Event(is_timed=not flags & _DISABLE_TIMING))


@runtime.implements()
def cudaEventRecord(handle, stream):
    event = machine.objects[handle]
    event.clock, event.time = machine.unfinished(machine.clock(stream)), perf_counter()


@runtime.implements()
def cudaEventSynchronize(event):
    machine.wait_for(machine.objects[event].clock, "event_waits")


@runtime.implements()
def cudaEventQuery(event):
    """Nothing is done before the host has waited for it."""
    return _NOT_READY if machine.unfinished(machine.objects[event].clock) else None


@runtime.implements()
def cudaEventElapsedTime(out, *handles):
    start, end = events = [machine.objects[handle] for handle in handles]
    if not all(event.is_timed and event.time for event in events):
        raise Fault("Only events that were recorded with timing have a time.")
    if any(map(cudaEventQuery, handles)):
        return _NOT_READY
    view(out, np.float32)[0] = 1e3 * (end.time - start.time)
    return None


# Kernels


@driver.implements()
def cuModuleLoadData(out, ptx):
    machine.hand_out(out, Module(ctypes.string_at(ptx).decode()))


@driver.implements()
def cuModuleGetFunction(out, module, name):
    kernels, name = machine.objects[module].kernels, ctypes.string_at(name).decode()
    if name not in kernels:
        return driver_types.CUresult.CUDA_ERROR_NOT_FOUND
    machine.hand_out(out, kernels[name])
    return None


def _attribute_name(attribute):
    name = driver_types.CUfunction_attribute(attribute).name
    return name.removeprefix("CU_FUNC_ATTRIBUTE_").lower()


@driver.implements()
def cuFuncGetAttribute(out, attribute, kernel):
    view(out, np.int32)[0] = getattr(machine.objects[kernel], _attribute_name(attribute))


@driver.implements()
def cuFuncSetAttribute(kernel, attribute, value):
    setattr(machine.objects[kernel], _attribute_name(attribute), value)


@driver.implements()
def cuLaunchKernel(kernel, *arguments):
    grid, block, (shared_bytes, stream, parameters, _) = (
        arguments[:3],
        arguments[3:6],
        arguments[6:],
    )
    machine.objects[kernel].launch(grid, block, shared_bytes, stream, parameters)
