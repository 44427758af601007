"""The suites' JSON records."""

import json
from pathlib import Path

from bench.harness import Row

FOLDER = Path(__file__).parent / "results"


def record_name(suite, device, quick):
    """Such as fit, fit.cuda or fit.quick, so that one kind of run never replaces another."""
    return suite + (".cuda" if device == "cuda" else "") + (".quick" if quick else "")


def read_record(path):
    record = json.loads(path.read_text(encoding="utf-8"))
    return record | {"rows": [Row(**row) for row in record["rows"]]}


def publishable(folder):
    """The records of full runs that ran to their end, by name."""
    records = {path.stem: read_record(path) for path in sorted(folder.glob("*.json"))}
    return {name: it for name, it in records.items() if it["complete"] and not it["quick"]}
