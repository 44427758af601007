"""The exact Gram matrix of 8-bit frames, in the CPU's integers."""

from functools import partial

import numpy as np

from gpu_dr.backend import twins
from gpu_dr.backend.device import Device
from gpu_dr.data.passes import Part, map_reduce
from gpu_dr.data.planner import block_bytes, cut
from gpu_dr.data.stack import Stack
from gpu_dr.ops.products.tiles import Centring


def byte_gram(stack: Stack, centring: Centring, device: Device) -> np.ndarray | None:
    """None where it does not apply, or would not repay the wait for its compiled loop."""
    n, flops = len(stack), len(stack) * stack.nbytes
    applies = stack.dtype == np.uint8 and not device.is_gpu and centring.keeps_whole(stack.dtype)
    if not (
        applies
        and 32 * n * n <= block_bytes(device)
        and twins.twin("ops.products.byte_gram", 5e-12 * flops)
    ):
        return None
    total = np.zeros((n + 1, n + 1))

    def add(_: Part, piece: np.ndarray) -> None:
        total[:] += piece

    function, parts = partial(_of_block, centring.reference), cut(stack, device, "points")
    map_reduce("Gram matrix", function, stack, parts, device, add, flops)
    products = total[:-1, :-1] - total[:-1, -1:]  # the last row is the reference
    products -= total[-1, :-1] - total[-1, -1]
    return products


def _of_block(reference: np.ndarray, block: np.ndarray, part: Part) -> np.ndarray:
    from gpu_dr.ops.products import byte_gram_cpu as compiled

    return compiled.byte_gram(block, reference[part.points])
