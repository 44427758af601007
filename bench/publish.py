"""Bring the manual up to date with the JSON that `python -m bench` wrote.

Each full run of a suite becomes a CSV file in docs/results. Those give the table between the
markers of performance.md, and the suite `fit` gives the headline chart.
"""

import argparse
import sys
from pathlib import Path

from bench.chart import draw_chart
from bench.results import FOLDER, publishable
from bench.tables import summary_table, write_rows

HEADLINE, OPENING, CLOSING = "fit", "<!-- bench -->", "<!-- /bench -->"


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m bench.publish", description=__doc__)
    parser.add_argument("--results", type=Path, default=FOLDER)
    parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs")
    options = parser.parse_args(arguments)
    if not (records := publishable(options.results)):
        return f"{options.results} has no full run of a suite. Run `python -m bench` first."
    page, folder = options.docs / "performance.md", options.docs / "results"
    before, _, rest = page.read_text(encoding="utf-8").partition(OPENING)
    if CLOSING not in rest:
        return f"{page} needs {OPENING} and then {CLOSING} around its table."
    folder.mkdir(exist_ok=True)
    for name, record in records.items():
        if record["rows"]:
            write_rows(record, folder / f"{name}.csv")
    table, after = summary_table(folder), rest.partition(CLOSING)[2]
    page.write_text(f"{before}{OPENING}\n\n{table}\n\n{CLOSING}{after}", encoding="utf-8")
    if HEADLINE in records:
        draw_chart(records[HEADLINE], options.docs / "images" / "speed.svg")
    print(f"Published {', '.join(records)} in {options.docs}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
