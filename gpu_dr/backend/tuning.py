"""The costs and sizes by which jobs are planned. They bear on speed and rounding alone.

Those of the CPU were measured on two cores. Those of the GPU follow from an H100's data sheet.
How many bytes a step needs is no matter of tuning, and stands beside that step.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    """How much work one step of a job takes on: enough to fill a CPU's cache, or a whole GPU."""

    tile_bytes: int  # converted at a time by a pass
    test_bytes: int  # of snapshots in one round of the median test
    product_width: int  # points of two sets of rows that are multiplied at a time
    product_bytes: int  # of inner products between snapshots in memory
    elementwise_entries: int  # of a matrix that goes through several steps in turn
    image_pixels: int  # of frames less their background
    refit_pixels: int  # whose histories are fitted together
    median_samples: int
    query_bytes: int  # of regime queries, for each thread


# 2,080 pixels, as a power of two would crowd the same cache sets.
ON_CPU = Sizes(2**19, 2**21, 2**10, 2**28, 2**16, 2**14, 2080, 2**18, 2**24)
ON_GPU = Sizes(2**28, 2**24, 2**14, 2**32, 2**22, 2**20, 2**18, 2**24, 2**30)

# Blocks of a pass, in bytes.
READ_BYTES = 2**24
STREAM_BYTES = 2**22  # stays in the cache, where small reads cost nothing extra
PART_BYTES, SMALLEST_PART_BYTES, SHORTEST_READ_BYTES = 2**25, 2**21, 2**16
GPU_BLOCK_BYTES, WORKER_BLOCK_BYTES = 2**28, 2**27

# In seconds.
WORTH_A_TWIN, START_OF_NUMBA = 2e-3, 0.2
SHORT_FIT = 2500, 2**28  # snapshots and bytes up to which one fit cannot repay numba's start
SHORTEST_TASK, LONGEST_TASK = 1e-3, 0.1  # Ctrl-C is heard only between tasks
TO_FACTOR = 3e-11  # a dense matrix and iterate with it, over n³
SPARSE_TERM = 2e-10  # of a product with a sparse square, for each entry and vector
WORTH_FILTERING = 0.5

# In multiply-adds of a large matrix product.
SMALL_JOB, TERMS_A_PAIR = 1e8, 1000  # over on the CPU before a GPU has started
TO_SELECT, EXACT_TERM, CANDIDATE, TREE_VISIT = 50, 12, 20_000, 3_500  # of a neighbour search
PLANNING_ON_GPU = 1.5e12
CONVERGENCE_TEST = 20  # for each cube of a Krylov basis's size
BYTES_FOR_A_FLOAT = 20  # products on the integer tensor cores in the time of one in float32

# In snapshots.
ALWAYS_GRAM, QUERIES_TO_PROJECT = 3000, 800
# Forming a matrix takes as long as iterating without it at about this many rows a vector.
BREAK_EVEN_IN_MEMORY, BREAK_EVEN_ON_DISK_A_CORE = 80, 250
BREAK_EVEN_ON_GPU, BREAK_EVEN_OVER_THE_LINK = 400, 2500
