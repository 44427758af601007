"""Run a `gpu-dr` command on the simulator, and show what the GPU was asked to do in each stage.

python -m tests.cuda.simulator embed run.npy --device cuda -o out
"""

import sys

from rich.console import Console

from gpu_dr.backend.stages import stage
from gpu_dr.cli.main import main
from tests.cuda import simulator
from tests.cuda.simulator.counting import as_table, counting
from tests.cuda.simulator.machine import machine

if __name__ == "__main__":
    if obstacle := simulator.obstacle():
        sys.exit(f"Cannot simulate a GPU: {obstacle}.")
    simulator.install()
    machine.reset(present=True)
    try:
        with counting() as counts, stage("total"):
            main(sys.argv[1:])
    finally:
        Console(stderr=True, width=170).print(as_table(counts))
        machine.raise_faults()
