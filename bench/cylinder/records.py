"""Settled surface pressure, and its Strouhal number beside the published one."""

import numpy as np

from bench.cylinder.solver import Cylinder

REYNOLDS = (60, 80, 100, 120, 150, 200, 250)
THETA = 2 * np.pi * np.arange(64) / 64
DT = 0.2


def published_strouhal(reynolds):
    """Williamson and Brown, J. Fluids Struct. 12 (1998) 1073: a fit to Henderson's 2-D runs."""
    return 0.2731 - 1.1129 / np.sqrt(reynolds) + 0.4821 / reynolds


def record_pressure(reynolds, settling=160, duration=200, **grid):
    """The pressure coefficient at `THETA`, every `DT`."""
    flow = Cylinder(reynolds, **grid)
    flow.advance(settling)
    rows = []
    for _ in range(round(duration / DT)):
        flow.advance(DT)
        rows.append(flow.pressure_coefficient(THETA))
    return np.array(rows)


def strouhal_number(pressure):
    """From the times at which the lift rises through its mean."""
    lift = -pressure @ np.sin(THETA)
    lift -= lift.mean()
    before = np.flatnonzero((lift[:-1] < 0) & (lift[1:] >= 0))
    crossings = DT * (before - lift[before] / (lift[before + 1] - lift[before]))
    return 1 / np.diff(crossings).mean()
