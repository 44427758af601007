"""Records as Markdown."""

import re

from gpu_dr.backend.memory import format_bytes

_LIBRARIES = ("python", "numpy", "scipy", "scikit-learn", "numba")


def suite_table(record, only=""):
    """A suite's rows whose job contains `only`, with the command and hardware behind them."""
    rows = [row for row in record["rows"] if only in row.job]
    if only and not rows:
        raise LookupError(f"no row of {record['suite']} contains {only!r}")
    table = _table(
        {
            "Job": [row.job for row in rows],
            "gpu_dr": [figure(row.ours, row.unit) for row in rows],
            "Peer": [row.peer or "" for row in rows],
            "Its figure": [figure(row.theirs, row.unit) for row in rows],
            "Ratio": [figure(row.ratio, "x") for row in rows],
            "Target": [_target(row) for row in rows],
            "Check": [_check(row) for row in rows],
            "Note": [row.note for row in rows],
        }
    )
    device = " --device cuda" if record["hardware"]["gpu"] else ""
    source = f"From `python -m bench {record['suite']}{device}` on {machine_name(record)}."
    skipped = "".join(f" Left out: {reason}." for reason in record["skipped"])
    return f"{record['caption']}\n\n{table}\n\n{source}{skipped}"


def summary_table(records):
    groups = [record["rows"] for record in records.values()]
    return _table(
        {
            "Suite": [f"`{name}`" for name in records],
            "Rows": [str(len(rows)) for rows in groups],
            "Targets met": [str(sum(row.met is True for row in rows)) for rows in groups],
            "Targets missed": [str(sum(row.met is False for row in rows)) for rows in groups],
            "Results that differ": [str(sum(row.differs for row in rows)) for rows in groups],
        }
    )


def hardware_table(record):
    hardware, versions = record["hardware"], record["versions"]
    limits = hardware["limits"]
    facts = {
        "Machine": f"{machine_name(record)}, {hardware['system']}",
        "Memory": format_bytes(hardware["memory"]),
        "Measured limits": f"{limits['arithmetic'] / 1e9:,.0f} GFLOP/s in float32, "
        f"{format_bytes(limits['bandwidth'])}/s",
        "BLAS": ", ".join(hardware["blas"]),
        "Versions": ", ".join(f"{name} {versions[name]}" for name in _LIBRARIES),
    }
    return _table({"Measured on": list(facts), record["date"]: list(facts.values())})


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
    goal = figure(row.target, row.unit if row.ratio is None else "x")
    return f"{'≤' if row.at_most else '≥'} {goal}{'' if row.met else ' **missed**'}"


def _check(row):
    return "" if row.agrees is None else "**differs**" if row.differs else "agrees"


def _table(columns):
    """Without the columns that are empty."""
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    lines = [list(columns), ["---"] * len(columns), *zip(*columns.values(), strict=True)]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(text):
    return re.sub(r"\s+", " ", text).replace("|", r"\|").replace("<", "&lt;")
