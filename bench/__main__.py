"""Run suites, each in a process of its own, and write their rows as JSON.

A suite is a module of `bench/suites` with a generator `rows(device, quick)`. The exit status is 1
if a suite fails or a result differs from its peer's; a missed target is only reported.
"""

import argparse
import pkgutil
import subprocess
import sys
from pathlib import Path

from bench import suites
from bench.results import FOLDER, read_record, record_name


def parse(arguments):
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--quick", action="store_true", help="small, generated inputs only")
    parser.add_argument("--output", type=Path, default=FOLDER, help="the folder for the JSON")
    options = parser.parse_args(arguments)
    for name in set(options.suites) - set(known):
        parser.error(f"there is no suite {name}; choose from {', '.join(known)}")
    return options


def run_in_process(module, device, quick, path):
    """Whether the suite passed, and a line that says how it went."""
    path.unlink(missing_ok=True)
    size = "quick" if quick else "full"
    command = [sys.executable, "-m", "bench.run_suite", module, device, size, path.absolute()]
    if status := subprocess.run(command, cwd=Path(__file__).parents[1]).returncode:
        return False, f"FAILED with status {status}"
    record = read_record(path)
    rows = record["rows"]
    differing = sum(row.differs for row in rows)
    counts = {
        "missed": sum(row.met is False for row in rows),
        "DIFFER": differing,
        "skipped": len(record["skipped"]),
    }
    remarks = "".join(f", {count} {name}" for name, count in counts.items() if count)
    return not differing, f"{len(rows)} rows in {record['seconds']:.0f} s{remarks}"


def main(arguments=None):
    options = parse(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    outcomes = {}
    for name in options.suites:
        print(f"== {name}", flush=True)
        path = options.output / f"{record_name(name, options.device, options.quick)}.json"
        outcomes[name] = run_in_process(f"bench.suites.{name}", options.device, options.quick, path)
    print()
    for name, (_, line) in outcomes.items():
        print(f"{name:<24}{line}")
    return int(not all(passed for passed, _ in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
