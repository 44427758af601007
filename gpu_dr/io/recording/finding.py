"""From a file, folder, glob or list to the files of one recording, in order."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from pathlib import Path

from gpu_dr.errors import InputError, warn
from gpu_dr.io.formats import family_of, suffix_of, unknown_format
from gpu_dr.io.naming import (
    NUMBER,
    gaps_in,
    natural_order,
    numbers_of,
    pattern_of,
    series_in,
    some_names,
)

type PathName = str | os.PathLike[str]
type Paths = PathName | Iterable[PathName]
_AS_A_LIST = "To choose the files yourself, pass a list to load()."


@dataclass
class Found:
    """The files of a recording, as absolute paths, and what their names say of time.

    Attributes:
        missing: How many files the numbering lacks just before a path.
        runs: The name of the run that starts with a path: another folder, or another series.
        are_listed: Whether the caller named each file.
    """

    paths: list[str]
    missing: dict[str, int] = field(default_factory=dict)
    runs: dict[str, str] = field(default_factory=dict)
    are_listed: bool = False


def find_files(where: Paths) -> Found:
    """A list keeps its order; a set of files is treated like a folder."""
    if isinstance(where, str | os.PathLike):
        return _expand(where)
    entries = list(where) if isinstance(where, Iterable) else []
    if not entries or not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise InputError("Give an array, a file, a folder, a glob, or a list of them, to load.")
    if isinstance(where, Set) and len(entries) > 1:
        named = natural_order(map(os.path.abspath, entries))
        if all(map(os.path.isfile, named)):
            return _one_recording(named, f"The list of {some_names(named)}")
        entries = [*named]
    parts = [_expand(entry) for entry in entries]
    found = Found([path for part in parts for path in part.paths])
    if len(found.paths) == len(entries):
        found.are_listed = True
        if found.paths == natural_order(found.paths):
            found.missing = _gaps(series_in(found.paths))
        else:
            warn("The files are read in the order of the list, which is not their natural order.")
        return found
    for entry, part in zip(entries, parts, strict=True):
        found.missing |= part.missing
        if len(part.paths) > 1 and len(parts) > 1:
            found.runs[part.paths[0]] = os.path.basename(os.path.abspath(entry))
        found.runs |= part.runs
    return found


def _expand(entry: PathName) -> Found:
    path = os.path.abspath(os.path.expanduser(entry))
    if os.path.isfile(path):
        return Found([_video_beside(path) if suffix_of(path) in (".cih", ".cihx") else path])
    if os.path.isdir(path):
        with os.scandir(path) as found:
            return _one_recording([each.path for each in found if not each.is_dir()], str(entry))
    if not re.search(r"[*?[]", os.fspath(entry)):
        raise InputError(f"There is no file or folder {entry}.")
    if not (matches := _glob(Path(path))):
        raise InputError(f"No file matches {entry}.")
    return _one_recording(matches, str(entry))


def _video_beside(header: str) -> str:
    from gpu_dr.io.readers.images.photron import file_beside

    return str(file_beside(Path(header), ".mraw"))


def _glob(path: Path) -> list[str]:
    """In any letter case. Brackets are part of the name, unless only a range matches."""
    base = next(parent for parent in path.parents if parent.is_dir())
    pattern = str(path.relative_to(base))
    for attempt in dict.fromkeys([pattern.replace("[", "[[]"), pattern]):
        any_case = re.sub(r"\[.+?\]|.", _in_any_case, attempt)
        names = glob.glob(any_case, root_dir=base, recursive=True)
        paths = (f"{base}{os.sep}{name}" for name in names)
        if files := [found for found in paths if not os.path.isdir(found)]:
            return files
    return []


def _in_any_case(match: re.Match[str]) -> str:
    text = match[0]
    return f"[{text.lower()}{text.upper()}]" if text.isalpha() else text


def _one_recording(paths: list[str], where: str) -> Found:
    by_format = defaultdict(list)
    for path in paths:
        if not os.path.basename(path).startswith("."):
            by_format[suffix_of(path)].append(path)
    readable = {suffix: files for suffix, files in by_format.items() if family_of(suffix)}
    if len(readable) > 1:  # a .set beside the files of its recording only describes them
        readable.pop(".set", None)
    if others_than_logs := {s: files for s, files in readable.items() if family_of(s) != "logs"}:
        readable = others_than_logs  # a workbook beside a recording holds notes
    kept = {suffix: _without_logs(files, len(readable) == 1) for suffix, files in readable.items()}
    candidates = sorted(filter(None, kept.values()), key=len, reverse=True)
    if not candidates:
        raise _nothing_to_read(max(by_format.values(), key=len, default=[]), readable, where)
    files, *others = candidates
    strays = [path for other in others for path in other]
    if others and (len(files) == 1 or any(len(other) > 1 for other in others)):
        counts = ", ".join(f"{len(group):,} {suffix_of(group[0])}" for group in candidates)
        example = f"*{os.path.splitext(files[0])[1]}"
        raise InputError(f"{where} holds several formats: {counts}. Choose one, as in {example}.")
    series = series_in(natural_order(files))
    files = _numbered(series, strays)
    if strays:
        warn(f"Left out of {where}, as no part of its series: {some_names(strays)}. {_AS_A_LIST}")
    runs = {}
    if len({re.sub("[ab]", "", pattern) for pattern in series if NUMBER in pattern}) > 1:
        firsts = [group[0] for group in series.values()]
        if len(firsts) < len(files):
            warn(
                f"{where} holds several series, which are read one after another: those of "
                f"{some_names(firsts)}. A glob chooses one."
            )
            runs = {first: Path(first).stem for first in firsts}
    return Found(files, _gaps(series), runs)


def _without_logs(files: list[str], only_format: bool) -> list[str]:
    """Text files that hold no vectors. One inside a series stays, to be named as damaged."""
    if family_of(suffix_of(files[0])) != "fields":
        return files
    from gpu_dr.io.readers.fields.opening import holds_field

    groups = list(series_in(files).values())
    if only_format and len(groups) == 1:
        return files
    probes = ((group, dict.fromkeys([min(group), max(group)])) for group in groups)
    return [f for group, ends in probes if any(holds_field(Path(e)) for e in ends) for f in group]


def _numbered(series: dict[str, list[str]], strays: list[str]) -> list[str]:
    """Moves files such as `mask.tif` from `series` to `strays`; `run.tif` may begin `run_1.tif`."""
    main = max(series, key=lambda pattern: len(series[pattern]))
    if len(series[main]) > 1:
        for pattern in list(series):
            is_numbered = NUMBER in os.path.basename(pattern) or len(series[pattern]) > 1
            starts_series = re.fullmatch(rf"{re.escape(pattern)}[\W_]+{NUMBER}\W*", main)
            if not (is_numbered or starts_series):
                strays += series.pop(pattern)
    files = [path for group in series.values() for path in group]
    return files if len(series) == 1 else natural_order(files)


def _nothing_to_read(commonest: list[str], readable: dict[str, list[str]], where: str) -> Exception:
    if not commonest:
        return InputError(f"{where} holds no files. Name the folder that holds the recording.")
    if suffix_of(commonest[0]) in readable:
        return InputError(
            f"{where} holds no images or vector fields, only {some_names(sorted(commonest))}. "
            "Load one of these alone to see why it is not read."
        )
    return unknown_format(min(commonest))


def _gaps(series: dict[str, list[str]]) -> dict[str, int]:
    """Reports them. Where A and B frames go missing together, the first after them counts both."""
    gaps = [gap for group in series.values() for gap in gaps_in(group)]
    if gaps:
        before, after, _ = gaps[0]
        warn(
            f"The numbering has a gap between {os.path.basename(before)} and "
            f"{os.path.basename(after)}; {sum(gap[2] for gap in gaps):,} missing in all. "
            "The snapshots are not evenly spaced in time."
        )
    missing, firsts = Counter[str](), dict[object, str]()
    for _, after, count in gaps:
        pair = re.sub("[ab]", "", pattern_of(after)), numbers_of(after)
        missing[firsts.setdefault(pair, after)] += count
    return missing
