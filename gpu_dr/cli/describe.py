"""A stack in words: the lines that `gpu-dr info` prints."""

import math
from collections import Counter

import numpy as np

from gpu_dr.backend.memory import format_bytes, free_host_memory
from gpu_dr.backend.stages import stage
from gpu_dr.data.stack import Stack
from gpu_dr.io.recording.pairs import PAIRINGS
from gpu_dr.methods.memory import memory_needed
from gpu_dr.ops.snapshots.median_test import local_medians
from gpu_dr.ops.snapshots.screening import may_hold_vectors, noise_floor
from gpu_dr.ops.snapshots.spurious import THRESHOLD

_SAMPLE_BYTES, _TESTED_BYTES = 2**28, 2**23


def describe(stack: Stack, *, full: bool = False) -> dict[str, str]:
    """Range and gaps come from evenly spread snapshots of a large stack, unless `full`."""
    facts = stack.metadata
    suffixes = Counter(path.suffix.lower() for path in stack.source.files())
    lines = {
        "Files": ", ".join(f"{count:,} {suffix}" for suffix, count in suffixes.items()),
        "Kind": stack.kind,
        "Snapshots": str(len(stack)),
        "Shape": f"{stack.shape}, {format_bytes(stack.nbytes)}",
        "Type": str(stack.dtype),
        "Components": ", ".join(facts.components or ()),
        **_values(stack, 1 if full else math.ceil(stack.nbytes / _SAMPLE_BYTES)),
        "Suspect": _suspect(stack),
        "Units": facts.units or ("counts" if _holds_counts(stack) else "not stated"),
        "x": _axis(facts.x, facts.length_units),
        "y": _axis(facts.y, facts.length_units),
        "z": _axis(facts.z, facts.length_units),
        "Grid": _grid(stack),
        "dt": f"{facts.dt:g}"
        if facts.dt
        else "varies"
        if facts.times is not None
        else "not stated; give --dt",
        "Runs": ", ".join(
            f"{name} ({n:,})" for name, n in Counter(stack.runs.tolist()).items() if name
        ),
        "Pairing": _pairing(stack),
        "Free memory": format_bytes(free_host_memory()),
    }
    for method, n_bytes in memory_needed(stack.shape, stack.dtype).items():
        lines[f"Memory, {method}"] = f"{format_bytes(n_bytes)}, beside the blocks being read"
    return {name: text for name, text in lines.items() if text}


def _holds_counts(stack: Stack) -> bool:
    return stack.source.origin() is not None and stack.dtype.kind == "u"


def _values(stack: Stack, step: int) -> dict[str, str]:
    sample = stack[:: max(1, step)]
    lows, highs, invalid, total = [], [], 0, 0
    with stage("scan snapshots", total=len(sample)) as running:
        for frames, block in sample.blocks():
            good = np.isfinite(block) if block.dtype.kind == "f" else None
            if (finite := block if good is None else block[good]).size:
                lows.append(finite.min())
                highs.append(finite.max())
            if good is not None:
                good = good.all(axis=1) if stack.kind == "fields" else good
                invalid += good.size - int(np.count_nonzero(good))
            total += block.size // (stack.shape[1] if stack.kind == "fields" else 1)
            running.done = frames.stop
    scope = f" (in {len(sample):,} snapshots; --full reads all)" if len(sample) < len(stack) else ""
    extent = " to ".join(f"{end.item():.7g}" for end in (min(lows), max(highs))) if lows else "none"
    things = "vectors" if stack.kind == "fields" else "values"
    share = f"{invalid / max(1, total):.2%} of the {things} ({invalid:,} of {total:,})"
    return {"Range": extent + scope, "Invalid": share + scope}


def _suspect(stack: Stack) -> str:
    if not (may_hold_vectors(stack) and len(stack)):
        return ""
    sample = stack[:: math.ceil(stack.nbytes / _TESTED_BYTES)]
    floor, failed, valid = noise_floor(sample), np.zeros(2, np.int64), 0
    for _, block in sample.blocks():
        found = local_medians(block)
        failed += [found.fails(threshold, floor).sum() for threshold in (THRESHOLD, 2)]
        valid += np.isfinite(block).all(axis=1).sum()
    clear, customary = failed / max(valid, 1)
    return (
        f"{clear:.2%} of the valid vectors fail the median test by far, and {customary:.2%} at "
        f"the threshold of --validate (in {len(sample):,} snapshots)"
    )


def _axis(values: np.ndarray | None, units: str | None) -> str:
    if values is None:
        return ""
    return (
        f"{values.min():g} to {values.max():g}{f' {units}' if units else ''}, {len(values)} points"
    )


def _grid(stack: Stack) -> str:
    if (grid := stack.grid) is None or not grid.is_known:
        return "none; give --axes" if grid is None and stack.ndim > 2 else ""
    return grid.kind + ", stretched, so weighted by its cells" * (grid.weights() is not None)


def _pairing(stack: Stack) -> str:
    if stack.kind != "pairs":
        return "none" if stack.kind == "images" else ""
    origin = stack.source.origin()
    return PAIRINGS[origin.pairing] if origin and origin.pairing else "double frames"
