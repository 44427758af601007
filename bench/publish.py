"""Draw the manual's tables and the headline chart from the JSON that `python -m bench` wrote.

In the page, what lies between `<!-- bench NAME -->` and `<!-- /bench -->` is replaced. NAME is a
record such as `fit` or `fit.cuda`, `fit: TEXT` for its rows that contain TEXT, `summary`, or
`hardware`. A table whose suite has not been run in full is left as it is.
"""

import argparse
import re
import sys
from pathlib import Path

from bench.chart import draw_chart
from bench.results import FOLDER, publishable
from bench.tables import hardware_table, suite_table, summary_table

DOCS = Path(__file__).parents[1] / "docs"
HEADLINE = "fit"
_OPENING = r"<!-- bench ([\w.]+)(?:: (.+?))? -->"
_BLOCK = re.compile(rf"({_OPENING})(?s:(?!<!-- bench ).)*?(<!-- /bench -->)")


def fill_page(text, records):
    """The page with its tables filled, and the names that have no record."""
    if len(_BLOCK.findall(text)) != text.count("<!-- bench "):
        raise LookupError("each <!-- bench NAME --> needs a <!-- /bench --> after it")
    missing = []

    def fill(block):
        opening, name, only, closing = block.groups()
        if name == "summary":
            table = summary_table(records)
        elif name == "hardware":
            table = hardware_table(records.get(HEADLINE) or next(iter(records.values())))
        elif name in records:
            table = suite_table(records[name], only or "")
        else:
            missing.append(name)
            return block[0]
        return f"{opening}\n\n{table}\n\n{closing}"

    return _BLOCK.sub(fill, text), missing


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m bench.publish", description=__doc__)
    parser.add_argument("--results", type=Path, default=FOLDER)
    parser.add_argument("--page", type=Path, default=DOCS / "performance.md")
    parser.add_argument("--chart", type=Path, default=DOCS / "images" / "speed.svg")
    options = parser.parse_args(arguments)
    if not (records := publishable(options.results)):
        return f"{options.results} has no full run of a suite. Run `python -m bench` first."
    try:
        text, missing = fill_page(options.page.read_text(encoding="utf-8"), records)
    except (LookupError, OSError) as error:
        return f"Cannot fill {options.page}: {error}."
    options.page.write_text(text, encoding="utf-8")
    print(f"Wrote {options.page}")
    if HEADLINE in records:
        draw_chart(records[HEADLINE], options.chart)
        print(f"Wrote {options.chart}")
    for name in missing:
        print(f"Left as it was, for want of a full run: {name}")
    for name in sorted(records.keys() - {name for name, _ in re.findall(_OPENING, text)}):
        print(f"Measured, but not on the page: {name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
