"""The records of a Tecplot ASCII file: its variables, and where each zone's numbers lie."""

import functools
import math
import mmap
import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from gpu_dr.errors import InputError
from gpu_dr.io.readers.fields.columns import roles_of
from gpu_dr.io.tables.table import to_text

_OPENING = re.compile(
    rb'\bVARIABLES"?\s*=|\bZONE\s+"?(?:[TIJKNEFC]|DT|NODES|ZONETYPE|DATAPACKING|SOLUTIONTIME|'
    rb"STRANDID)\s*=",
    re.IGNORECASE,
)
_FIRST_NUMBER = re.compile(
    rb'[\r\n][ \t"]*(?:[-+]?[.,]?\d[^\r\n=]{0,40}?(?<![a-z])[\s,;"]|[-+]?(?:nan|inf)\b)', re.I
)
_ZONE, _LONGEST_HEADER = re.compile(rb'\bZONE[\s,]+"?\w+\s*=', re.IGNORECASE), 2**16
_TOKEN = re.compile(r'"(?:[^"\\]|\\"(?![\s,]|$)|\\){0,1024}+"|\'[^\'\n]*\'|\([^()]*\)|=|[^\s,;="]+')
_OWN_TITLE = 'TITLE = "gpu_dr"'
_RECORDS = ("ZONE", "DATASETAUXDATA", "VARAUXDATA", "AUXDATA", "TEXT", "GEOMETRY")


@dataclass
class Zone:
    start: int
    stop: int
    settings: dict[str, str]  # by upper-case key, without quotes
    shared: dict[int, int] = field(default_factory=dict)  # variable: the zone that stores it

    @property
    def n_nodes(self) -> int | None:
        keys = [key for key in ("I", "J", "K", "N", "NODES") if key in self.settings]
        return math.prod(int(self.settings[key]) for key in keys) if keys else None

    @property
    def has_elements(self) -> bool:
        return "E" in self.settings or "ELEMENTS" in self.settings

    @property
    def packing(self) -> str | None:
        stated = self.settings.get("DATAPACKING") or self.settings.get("F")
        return stated and stated.upper().removeprefix("FE")

    def listed(self, key: str, n_variables: int) -> dict[int, str]:
        """A list such as `([1-2,4]=1, [3])` as values by variable, counted from 0."""
        text = self.settings.get(key, "")
        found = {}
        for ranges, value in re.findall(r"\[([^\[\]]*)\](?:\s*=\s*(\w+))?", text) or [(text, "")]:
            for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges):
                for number in range(max(int(first), 1), min(int(last or first), n_variables) + 1):
                    found[number - 1] = value
        return found


@dataclass
class Zones:
    header: str  # the text before the first number
    variables: tuple[str, ...]
    all: list[Zone]
    fields: list[int]  # the zones that have positions

    @property
    def notes(self) -> dict[str, str]:
        """What this package noted in a file that it wrote; empty for any other."""
        return self.all[0].settings if self.header.startswith(_OWN_TITLE) else {}


def is_tecplot(start: bytes) -> bool:
    return b"=" in start and _OPENING.search(start) is not None


def zones_of(path: Path) -> Zones:
    status = path.stat()
    return _index(path, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=8)
def _index(path: Path, size: int, changed: int) -> Zones:
    """Cached, since a long file is read a few zones at a time."""
    zones: list[Zone] = []
    variables: tuple[str, ...] = ()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        opening = _OPENING.search(data)
        position, header = opening.start() if opening else 0, ""
        starts = iter(_zone_starts(data))
        # A variable's name or a drawing above the first zone may look like numbers.
        first = _ZONE.search(data, position, position + _LONGEST_HEADER)
        while numbers := _FIRST_NUMBER.search(data, max(position, first.start() if first else 0)):
            names, settings = _parse(to_text(data[position : numbers.start()]))
            if not zones:
                header, variables = to_text(data[: numbers.start()]), names
            position = next((start for start in starts if start > numbers.start()), size)
            zones.append(Zone(numbers.start(), position, settings))
    if position < size or not zones:
        raise InputError(f"{path} is truncated: a Tecplot zone has no numbers. Export it again.")
    _trace_shared(zones, len(variables))
    roles = roles_of(variables) if variables else None
    x = roles.x if roles else 0
    fields = [n for n, z in enumerate(zones) if x not in z.listed("PASSIVEVARLIST", len(variables))]
    if header.startswith(_OWN_TITLE):
        fields = [n for n in fields if not zones[n].settings.get("T", "").startswith("series ")]
    return Zones(header, variables, zones, fields)


def _trace_shared(zones: list[Zone], width: int) -> None:
    """A zone may borrow from one that borrows too; by default, from the one before it."""
    for index, zone in enumerate(zones):
        listed = zone.listed("VARSHARELIST", width) | zone.listed("D", width)
        for variable, stated in listed.items():
            if not 0 <= (origin := int(stated or index) - 1) < index:
                raise ValueError("a zone shares variables with one that does not precede it")
            zone.shared[variable] = zones[origin].shared.get(variable, origin)


def _zone_starts(data: mmap.mmap) -> list[int]:
    """Plain searches, which are many times faster than a pattern over all the numbers."""
    starts = []
    for letter in (b"Z", b"z"):
        found = data.find(letter, 0)
        while found >= 0:
            before = data[max(0, found - 80) : found].rstrip(b' \t"')
            if before[-1:] in b"\r\n" and data[found : found + 4].upper() == b"ZONE":
                starts.append(found)
            found = data.find(letter, found + 1)
    return sorted(starts)


def _parse(text: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """The variables' names, and every `key=value`."""
    text = re.sub(r"(?m)^[ \t]*#.*", "", text.replace("\r", "\n"))
    text = re.sub(r"(?i)(PASSIVEVARLIST\s*=\s*)(\[[^\[\]]*\])", r"\1(\2)", text)
    tokens = [*_TOKEN.findall(text), ""]
    variables: list[str] = []
    settings: dict[str, str] = {}
    key = record = ""
    for token, following in pairwise(tokens):
        record = token.upper() if token.upper() in (*_RECORDS, "VARIABLES") else record
        if record in ("TEXT", "GEOMETRY"):
            continue
        if following == "=" or token.upper() in _RECORDS:
            key = token.upper()
        elif key == "VARIABLES" and token != "=":
            if token[0] in "[(" and variables:  # the unit of an unquoted name
                variables[-1] += token
            else:
                variables.append(token.strip("\"'"))
        elif token != "=":
            settings[key], key = token.strip("\"'"), ""
    return tuple(variables), settings
