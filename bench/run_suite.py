"""Run one suite in this process, and keep its record: `python -m bench` starts one a suite."""

import dataclasses
import datetime
import importlib
import json
import sys
import time
from pathlib import Path

from bench import harness, machine


def describe(row):
    text = f"{row.job}: {row.ours:.4g} {row.unit}"
    if row.ratio is not None:
        text += f"; {row.peer} {row.theirs:.4g}; {row.ratio:.2f}x"
    if row.target is not None:
        text += f" (target {row.target:g}{'' if row.met else ', MISSED'})"
    return text + (" RESULTS DIFFER" if row.differs else "") + f" {row.note}".rstrip()


def run(module, device, quick, path):
    """The record is written after each row, so that a crash loses none."""
    start = time.perf_counter()
    record = {
        "suite": module.rpartition(".")[2],
        "caption": "",
        "date": datetime.date.today().isoformat(),
        "quick": quick,
        "complete": False,
        "hardware": machine.hardware(device),
        "versions": machine.versions(),
        "skipped": harness.skipped,
        "rows": [],
    }

    def write():
        record["seconds"] = round(time.perf_counter() - start, 1)
        text = json.dumps(record, indent=1, default=lambda number: number.item())
        path.write_text(text, encoding="utf-8")

    write()
    try:
        suite = importlib.import_module(module)
        record["caption"] = (suite.__doc__ or "").partition("\n")[0]
        for row in suite.rows(device, quick):
            print(describe(row), flush=True)
            record["rows"].append(dataclasses.asdict(row))
            write()
    except ModuleNotFoundError as error:
        if error.name is None or error.name.partition(".")[0] in ("gpu_dr", "bench"):
            raise
        harness.skip(f"the rest of the suite needs {error.name}, which is not installed")
    record["complete"] = True
    write()


if __name__ == "__main__":
    module, device, size, path = sys.argv[1:]
    run(module, device, size == "quick", Path(path))
