"""Run suites and write their rows as JSON: `python -m bench [SUITE ...] [--device D] [--quick]`.

A suite is a module of `bench/suites` with a generator `rows(device, quick)`.
"""

import argparse
import dataclasses
import importlib
import json
import pkgutil
import platform
import sys
from pathlib import Path

from bench import suites
from gpu_dr.backend.threads import thread_count


def describe(row):
    text = f"{row.job}: {row.ours:.4g} {row.unit}"
    if row.peer:
        text += f"; {row.peer} {row.theirs:.4g}; {row.ratio:.2f}x"
    if row.target is not None:
        text += f" (target {row.target:g}{'' if row.met else ', MISSED'})"
    return text + (" RESULTS DIFFER" if row.agrees is False else "") + f" {row.note}".rstrip()


def main():
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--quick", action="store_true", help="small, generated inputs only")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    hardware = {"machine": platform.machine(), "threads": thread_count(), "device": options.device}
    all_agree = True
    for name in options.suites:
        rows = []
        suite = importlib.import_module(f"bench.suites.{name}")
        for row in suite.rows(options.device, options.quick):
            print(describe(row), flush=True)
            rows.append(dataclasses.asdict(row))
            all_agree &= row.agrees is not False
        record = json.dumps({"hardware": hardware, "rows": rows}, indent=1, default=float)
        (options.output / f"{name}.json").write_text(record)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
