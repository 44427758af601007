"""The exact Gram matrix of 8-bit frames about zero, on the CPU."""

import numpy as np

from gpu_dr.backend.device import Device
from gpu_dr.backend.passes import Part, map_reduce
from gpu_dr.io.stack import Stack
from gpu_dr.ops.staging import block_bytes, cut

_SAMPLES_WORTH_COMPILING = 2**25


def suits_byte_gram(stack: Stack, device: Device) -> bool:
    fits = 32 * len(stack) ** 2 <= block_bytes(device)
    is_large = stack.nbytes >= _SAMPLES_WORTH_COMPILING
    return stack.dtype == np.uint8 and not device.is_gpu and fits and is_large


def byte_gram(stack: Stack, device: Device) -> np.ndarray:
    gram = np.zeros((len(stack), len(stack)))

    def add(_: Part, piece: np.ndarray) -> None:
        np.add(gram, piece, out=gram)

    parts, flops = cut(stack, device, "points"), len(stack) * stack.nbytes
    map_reduce("Gram matrix", _of_block, stack.read, parts, device, add, flops)
    return gram


def _of_block(block: np.ndarray, _: Part) -> np.ndarray:
    from gpu_dr.ops.cpu import byte_gram as compiled

    return compiled.byte_gram(block)
