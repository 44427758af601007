"""`python -m bench.cylinder OUT.npz` computes the data in gpu_dr/datasets/cylinder.npz."""

import argparse
from pathlib import Path

import numpy as np

from bench.cylinder import records
from gpu_dr.backend.threads import map_parallel

_RESOLUTION = 2.0**-12  # of the pressure coefficient; coarse enough to compress below 1 MB


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    if output.exists():
        parser.error(f"{output} exists. Remove it or choose another name.")

    pressure = np.array(map_parallel(records.record_pressure, records.REYNOLDS))
    strouhal = [records.strouhal_number(record) for record in pressure]
    for reynolds, ours in zip(records.REYNOLDS, strouhal, strict=True):
        print(
            f"Re {reynolds:3}: St {ours:.4f}, published {records.published_strouhal(reynolds):.4f}"
        )
    with output.open("xb") as file:
        np.savez_compressed(
            file,
            pressure=(np.round(pressure / _RESOLUTION) * _RESOLUTION).astype(np.float32),
            reynolds=records.REYNOLDS,
            dt=records.DT,
            theta=records.THETA,
            strouhal=strouhal,
        )


if __name__ == "__main__":
    main()
