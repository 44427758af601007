"""Double-frame recordings: which two images make each pair."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpu_dr.data.stack import Stack
from gpu_dr.data.views import Paired
from gpu_dr.errors import InputError, warn
from gpu_dr.io.naming import gaps_in, numbers_of, pattern_of, series_in

PAIRINGS = {
    "names": "A and B in the file names",
    "pages": "two pages a file",
    "alternate": "alternating frames",
    "stacked": "A above B in one image",
}
_Sides = list[tuple[object, int]]  # for each file: what its partner shares, and 0 for A or 1 for B


def pair_up(stack: Stack, pairs: str | bool | None, *, in_part: bool = False) -> Stack:
    """`None` leaves single frames, with a note if they look like pairs; `False` has no note.

    `in_part` says that the caller goes on to choose among the pairs, so a lone last frame may go.
    """
    if pairs is None:
        _note_likely_pairs(stack)
    if pairs is None or pairs is False or pairs == "none":
        return stack
    if pairs not in PAIRINGS:
        choices = "; ".join(f'"{name}" for {meaning}' for name, meaning in PAIRINGS.items())
        raise InputError(f"pairs cannot be {pairs!r}. Say how the frames are paired: {choices}.")
    if stack.kind == "pairs":
        return stack
    if pairs == "pages" and stack.ndim == 4 and stack.shape[1] == 2:
        return Stack(stack.source, replace(stack.metadata, kind="pairs", components=None))
    if not stack.holds_images or stack.ndim != 3:
        raise InputError(f"pairs applies to images, but these are {stack.kind} {stack.shape}.")
    ways: dict[str, Callable[[Stack], np.ndarray]] = {
        "names": _by_names,
        "pages": _by_pages,
        "alternate": partial(_alternating, in_part=in_part),
        "stacked": _stacked,
    }
    frames = ways[str(pairs)](stack)
    dt = stack.dt and {"alternate": 2 * stack.dt, "stacked": stack.dt}.get(str(pairs))
    y = None if pairs == "stacked" else stack.y
    metadata = replace(stack.metadata.timeless(dt), kind="pairs", y=y)
    if stack.metadata.timing:
        firsts = stack.metadata.take(frames[:, 0], len(stack))
        stride = 2 if frames.shape[1] == 2 and (np.diff(frames) == 1).all() else 1
        metadata = replace(
            metadata,
            frames=firsts.frames_of(len(frames)) // stride,
            times=firsts.times if pairs in ("alternate", "stacked") else None,
            run_numbers=firsts.run_numbers,
            run_names=firsts.run_names,
        )
    return Stack(Paired(stack.source, frames, str(pairs)), metadata)


def _note_likely_pairs(stack: Stack) -> None:
    if stack.kind != "images" or (origin := stack.source.origin()) is None:
        return
    if (np.bincount(origin.file[:, 0]) == 2).all():
        pairing = "pages"
    elif len(origin.paths) > 1 and (sides := _sides_by_letter(origin.paths)):
        pairing = "names"
        if len({key for key, _ in sides}) == len(sides):
            return
    else:
        return
    warn(
        f"These look like double frames ({PAIRINGS[pairing]}), but are read as single images. "
        f'Give pairs="{pairing}" to pair them, or pairs="none" to keep them so.'
    )


def _by_names(stack: Stack) -> np.ndarray:
    if (origin := stack.source.origin()) is None:
        raise InputError('pairs="names" needs image files. Try "alternate" or "stacked".')
    paths = origin.paths
    if (sides := _sides_by_letter(paths) or _sides_by_number(paths)) is None:
        raise InputError(
            f"The names from {paths[0]} on do not end or differ in A and B, 0 and 1, or 1 and 2. "
            'Load both halves of the pairs, or try pairs="alternate".'
        )
    partners: dict[object, dict[int, int]] = {}
    for index, (key, side) in enumerate(sides):
        if partners.setdefault(key, {}).setdefault(side, index) != index:
            raise InputError(f"{paths[index]} repeats {paths[partners[key][side]]}. Remove one.")
    starts = np.searchsorted(origin.file[:, 0], np.arange(len(paths) + 1))
    rows: list[tuple[int, int]] = []
    for found in partners.values():
        if len(found) == 1:
            ((side, index),) = found.items()
            raise InputError(
                f"{paths[index]} has no partner: {_partner_name(paths, sides, index)}, its "
                f"{'BA'[side]} frame, is missing. Restore that file, or remove this one."
            )
        a, b = (range(starts[found[side]], starts[found[side] + 1]) for side in (0, 1))
        if len(a) != len(b):
            raise InputError(
                f"{paths[found[0]]} holds {len(a)} frames, but {paths[found[1]]} holds {len(b)}."
            )
        rows += zip(a, b, strict=True)
    return np.array(rows)


def _partner_name(paths: Sequence[str], sides: _Sides, index: int) -> str:
    """Found by trying each letter or digit that could mark the side."""
    path, (key, side) = paths[index], sides[index]
    other = next(p for p, (_, its_side) in zip(paths, sides, strict=True) if its_side != side)
    swaps = {"a": "b", "A": "B", "0": "1", "1": "2"}
    swaps = {second: first for first, second in swaps.items()} if side else swaps
    for at in reversed([at for at, letter in enumerate(path) if letter in swaps]):
        partner = path[:at] + swaps[path[at]] + path[at + 1 :]
        trial = [path, partner, other]
        if (found := _sides_by_letter(trial) or _sides_by_number(trial)) and found[1][0] == key:
            return os.path.basename(partner)
    return "the other file"


def _sides_by_letter(paths: Sequence[str]) -> _Sides | None:
    """By the last place at which every name has an A or a B, and both occur."""
    patterns = [pattern_of(path) for path in paths]
    distinct = set(patterns)
    for at in range(-1, -min(map(len, distinct)) - 1, -1):
        if {pattern[at] for pattern in distinct} == {"a", "b"}:
            return [
                ((pattern[:at], pattern[at:][1:], numbers_of(path)), "ab".index(pattern[at]))
                for path, pattern in zip(paths, patterns, strict=True)
            ]
    return None


def _sides_by_number(paths: Sequence[str]) -> _Sides | None:
    numbers = [numbers_of(path) for path in paths]
    for at in range(-1, -min(map(len, numbers)) - 1, -1):
        if (marks := {each[at] for each in numbers}) in ({0, 1}, {1, 2}):
            return [
                ((pattern_of(path), each[:at], each[at:][1:]), each[at] - min(marks))
                for path, each in zip(paths, numbers, strict=True)
            ]
    return None


def _by_pages(stack: Stack) -> np.ndarray:
    if (origin := stack.source.origin()) is None:
        return _alternating(stack)
    counts = np.bincount(origin.file[:, 0])
    if len(wrong := np.flatnonzero(counts != 2)):
        raise InputError(
            f'pairs="pages" needs two frames in each file, but {origin.paths[wrong[0]]} holds '
            f'{counts[wrong[0]]}. Leave it out, or use "alternate" for longer files.'
        )
    return np.arange(len(stack)).reshape(-1, 2)


def _alternating(stack: Stack, in_part: bool = False) -> np.ndarray:
    origin = stack.source.origin()
    paths = origin.paths if origin else []
    if len(paths) == len(stack):
        for before, after, missing in (g for s in series_in(paths).values() for g in gaps_in(s)):
            if missing % 2 or paths.index(after) % 2:
                raise InputError(
                    f"A partner is missing between {before} and {os.path.basename(after)}, so "
                    "alternating frames would pair wrongly. Restore it, or remove the lone frame."
                )
    n_pairs, lone = divmod(len(stack), 2)
    if lone and not (in_part and n_pairs):
        raise InputError(
            f"The last of {len(stack)} alternating frames{f', in {paths[-1]},' if paths else ''} "
            f"has no partner. Restore it, or keep the whole pairs with frames 0:{n_pairs}."
        )
    return np.arange(2 * n_pairs).reshape(-1, 2)


def _stacked(stack: Stack) -> np.ndarray:
    if stack.shape[1] % 2:
        raise InputError(f"Images of {stack.shape[1]} rows cannot hold A above B in equal halves.")
    return np.arange(len(stack))[:, None]
