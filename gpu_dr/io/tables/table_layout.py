"""Where the rows of a text table start, what parts its cells, and what its columns are called."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

SPACES = " "  # as a separator: any run of blanks
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "--", "-1.#IND", "1.#QNAN")
NUMBER = re.compile(
    r"[-+−]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[ed][-+]?\d+)?|nan|inf|infinity)", re.I
)
_COMMENT = re.compile(r"\s*(?:%|//|#(?!N/A|[A-Z/0]+[!?]))")  # but not a spreadsheet's #DIV/0!
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_NAME_WITH_UNIT = re.compile(r'"([^"]*)"|([^\s\[(]+(?:\s*[\[(][^\[\]()]*[\])]\S*)*)')
_UNIT = re.compile(r"[\[(].*[\])]|-|%|(?:[mck\ufffdµμ]?(?:m|s|Pa|V|Hz|N)|px|pix|pixels?)(?:/\w+)?")


@dataclass
class Layout:
    separator: str
    numeric: list[bool]  # where the last rows hold numbers, up to their last filled cell
    textual: list[bool]  # where they hold text, over all their cells
    first_row: int  # the number of lines above the data
    names: list[str] | None


def split_cells(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [quoted or bare for quoted, bare in _WORD.findall(line)]
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def without_empty_end(cells: list[str]) -> list[str]:
    return cells[: max((n + 1 for n, cell in enumerate(cells) if cell), default=0)]


def find_layout(first_lines: list[str], last_lines: list[str]) -> Layout | None:
    """Titles are at the top, so the last lines show what a row looks like. None: no numbers."""
    votes = Counter(filter(None, map(_likely_separator, reversed(last_lines))))
    if not votes:
        return None
    separator = votes.most_common(1)[0][0]
    rows = [split_cells(line, separator) for line in reversed(last_lines)]
    patterns = [tuple(map(_is_number, without_empty_end(cells))) for cells in rows]
    typical = max(
        patterns, key=lambda pattern: (patterns.count(pattern) * sum(pattern), len(pattern))
    )
    numeric = list(typical)
    alike = (cells for cells, pattern in zip(rows, patterns, strict=True) if pattern == typical)
    textual = [not (cell in MISSING or _is_number(cell)) for cell in max(alike, key=len)]
    # LabVIEW's settings look like rows.
    ends = [n for n, line in enumerate(first_lines) if line.startswith("***End_of_Header")]
    if first_lines[0].startswith("LabVIEW Measurement") and len(ends) < 2:
        return None
    for start, line in list(enumerate(first_lines))[ends[1] if len(ends) > 1 else 0 :]:
        cells = split_cells(line, separator)
        commented = numeric[0] and is_comment(line)
        if not commented and all(
            _number_at(cells, n) for n, wanted in enumerate(numeric) if wanted
        ):
            return Layout(
                separator, numeric, textual, *_header(first_lines[:start], separator, numeric)
            )
    return None


def _is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _number_at(cells: list[str], column: int) -> bool:
    return column < len(cells) and _is_number(cells[column])


def _likely_separator(line: str) -> str | None:
    """The one that leaves the most digits in numbers, so "1,5;2,5" has two cells, not three."""
    best, best_score = None, (0, False)
    for separator in _SEPARATORS:
        if separator not in line and separator != SPACES:
            continue
        cells = split_cells(line, separator)
        numbers = [cell for cell in cells if _is_number(cell)]
        if separator == SPACES and best and len(numbers) < len(cells):
            continue  # blanks also occur inside labels
        digits = sum(len(number) - number.count(",") for number in numbers)
        if numbers and (score := (digits, len(cells) > 1)) > best_score:
            best, best_score = separator, score
    return best


def _header(above: list[str], separator: str, numeric: list[bool]) -> tuple[int, list[str] | None]:
    """Walk up from the first whole row, past rows with gaps, to the line of names."""
    width = len(numeric)
    first_row = first_with_gaps = len(above)
    numbered: tuple[int, list[str]] | None = None
    units: list[str] | None = None
    for number in reversed(range(len(above))):
        line = above[number].strip(" \r")
        cells = split_cells(line, separator)
        filled = [cell for cell in cells if cell not in MISSING]
        if not filled:
            continue
        commented = is_comment(line)
        if 2 * sum(map(_is_number, filled)) >= min(len(filled), sum(numeric)):
            if commented:
                if re.match(r"#\s*Time\s", line) and len(line[1:].split()) == width:
                    return first_row, line[1:].split()  # OpenFOAM numbers its probes
                continue
            # A row with gaps or faults, unless no names follow: then it may be "time,1,2,3".
            first_row = number
            labels = [c for c, n in zip(cells, numeric, strict=False) if n and c not in MISSING]
            if len(cells) >= width and not numbered:
                if all(map(_is_number, labels)):
                    first_with_gaps = number
                elif not _is_number(cells[0]) and len(filled) >= width:
                    numbered = first_with_gaps, without_empty_end(cells)
            continue
        if units is None and len(cells) >= width and all(map(_UNIT.fullmatch, filled)):
            units = cells
        elif names := _names(line.lstrip("#%/ ") if commented else line, separator, width):
            for column, unit in enumerate((units or [])[: len(names)]):
                if unit not in MISSING:
                    names[column] += f" [{unit.strip('[]()')}]"
            return first_row, names
        elif not commented:
            break
    if units:  # names such as "s" and "V" that only look like units
        return first_row, without_empty_end(units)
    return numbered or (first_with_gaps, None)


def _names(line: str, separator: str, width: int) -> list[str] | None:
    """The line as `width` names. A header need not have the separator of its rows."""
    if separator != SPACES:
        cells = split_cells(line, separator)
        if len(cells) >= width and 2 * sum(map(bool, cells)) >= max(width, min(3, 2 * width)):
            return cells[: max(width, len(without_empty_end(cells)))]
    splits = [without_empty_end(split_cells(line, other)) for other in _SEPARATORS[:-1]]
    splits.append([quoted or bare for quoted, bare in _NAME_WITH_UNIT.findall(line)])
    splits.append([name.strip() for name in re.split(r"(?<=\])\s+|\s{2,}", line.strip())])
    return next((names for names in splits if len(names) == width and all(names)), None)
