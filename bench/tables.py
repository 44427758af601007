"""A suite's rows as CSV, and a line of Markdown for each suite."""

import ast
import csv
import statistics
from pathlib import Path

from gpu_dr.backend.memory import format_bytes

_LIBRARIES = ("python", "numpy", "scipy", "scikit-learn")


def write_rows(record, path):
    versions = ", ".join(f"{name} {record['versions'][name]}" for name in _LIBRARIES)
    lines = [
        {
            "job": row.job,
            "gpu_dr": figure(row.ours, row.unit),
            "peer": row.peer,
            "its figure": figure(row.theirs, row.unit),
            "ratio": "" if row.ratio is None else f"{row.ratio:.3g}",
            "target": _target(row),
            "met": {None: "", True: "yes", False: "no"}[row.met],
            "check": "" if row.agrees is None else "differs" if row.differs else "agrees",
            "note": row.note,
            "measured on": f"{machine_name(record)}, {versions}",
        }
        for row in record["rows"]
    ]
    lines += [{"job": "left out", "note": reason} for reason in record["skipped"]]
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, lines[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)


def summary_table(folder):
    """From every CSV in the folder, so that a run of one suite leaves the others in."""
    lines = ["| Suite | Measures | Times faster: median (range) | Targets met |", "|---" * 4 + "|"]
    for path in sorted(folder.glob("*.csv")):
        with open(path, newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        timed = [r for r in rows if r["ratio"] and r["gpu_dr"].endswith((" s", " ms"))]
        ratios, met = sorted(float(row["ratio"]) for row in timed), [row["met"] for row in rows]
        middle = [figure(x, "") for x in (statistics.median(ratios or [0]), *ratios)]
        cells = [
            f"[`{path.stem}`]({folder.name}/{path.name})",
            _caption(path.name.partition(".")[0]),
            f"{middle[0]} ({middle[1]} to {middle[-1]})" if ratios else "",
            f"{met.count('yes')} of {len(met) - met.count('')}" * any(met),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _caption(suite):
    source = (Path(__file__).parent / "suites" / f"{suite}.py").read_text(encoding="utf-8")
    return ast.get_docstring(ast.parse(source)).partition("\n")[0]


def machine_name(record):
    hardware = record["hardware"]
    return hardware["gpu"] or f"{hardware['threads']} threads of {hardware['cpu']}"


def figure(value, unit):
    if value is None:
        return ""
    if unit == "bytes":
        return format_bytes(value)
    if unit == "s" and 0 < value < 0.1:
        value, unit = 1e3 * value, "ms"
    number = f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"
    return f"{number}{'' if unit in ('x', '%', '') else ' '}{unit}"


def _target(row):
    if row.target is None:
        return ""
    return f"{'≤' if row.at_most else '≥'} {figure(row.target, 'x' if row.ratio else row.unit)}"
