"""A batch of LASSO problems on the GPU."""

import numpy as np

from gpu_dr.backend.arrays import Array
from gpu_dr.backend.device import Device
from gpu_dr.backend.launch import launch
from gpu_dr.ops.batched_lasso.rules import KERNEL_RULES

_WARP = 32
_MOST_SHARED_BYTES = 48 * 1024  # with more, too few warps fit on a multiprocessor
_MOST_SCRATCH_BLOCKS = 4096


def solve_batch(
    a: Array,
    y: Array,
    bounds: Array,
    settings: tuple[bool, float, int],
    results: tuple[Array, ...],
    device: Device,
) -> None:
    """Fill `results`, which start at zero. `a` holds a dictionary for each problem, or just one."""
    n, (m, p) = len(y), a.shape[1:]
    capacity = min(m, p)
    copies = -(-capacity * (m | 1) * a.dtype.itemsize // 8)
    room = capacity * ((capacity | 1) + 7) + 3 * m + p + copies  # as the kernel lays it out
    blocks, scratch = n, None
    if 8 * room > _MOST_SHARED_BYTES:
        device.require(8 * room, f"A LASSO of {m:,} x {p:,}", "use a smaller dictionary")
        blocks = min(n, _MOST_SCRATCH_BLOCKS, device.memory_limit // (8 * room))
        scratch = device.xp.empty((blocks, room))
    problems = a, m * p if len(a) > 1 else 0, y, bounds, n, m, p
    rules = device.put(np.array(KERNEL_RULES, float))
    arguments = *problems, *settings, rules, scratch, room, *results
    shared_bytes = 8 * room if scratch is None else 0
    launch(
        "lasso",
        "solve_problems",
        blocks,
        _WARP,
        *arguments,
        types={"real": a.dtype},
        shared_bytes=shared_bytes,
    )
