"""What the regimes commands print."""

import itertools
import warnings
from typing import Any

import numpy as np

from gpu_dr.errors import GpuDrWarning
from gpu_dr.io.tables.clock import Clock
from gpu_dr.regimes.classifier import RegimeClassifier
from gpu_dr.regimes.evaluation import Evaluation
from gpu_dr.regimes.verdict import Classification
from gpu_dr.regimes.windows import Timeline

_MOST_LINES = 50
_TIMES_TO_EXPLAIN = 16


def describe_library(model: RegimeClassifier) -> str:
    width, lines = max(len(str(label)) for label in model.labels_), []
    for run in model.runs_:
        frequencies = " and ".join(
            f"{frequency:.3g}, width {spread:.2g}" if spread else f"{frequency:.5g}"
            for frequency, spread in zip(run.frequencies, run.widths, strict=True)
        )
        lines.append(
            f"{run.label!s:{width}}  {run.n_snapshots} snapshots, {len(run.modes)} modes, "
            f"{run.kind}{', frequency ' * bool(frequencies)}{frequencies}"
        )
    drift = model.drift_
    lines.append(
        f"Allows a drift of {100 * drift.frequency:.3g}% in frequency, {100 * drift.gain:.3g}% in "
        f"gain, {drift.offset:.2g} in the shared offset and {drift.zero:.2g} in each zero."
    )
    tried = ", ".join(f"{method} {share:.0%}" for method, share in model.validation_.items())
    lines.append(f"Method: {model.method_}" + f" (right in validation: {tried})" * bool(tried))
    return "\n".join(lines)


def _name(label: object, known: bool) -> str:
    return str(label) if known else f"unknown, nearest to {label}"


def _shortened(lines: list[str]) -> str:
    more = len(lines) - _MOST_LINES
    return "\n".join(lines[:_MOST_LINES] + [f"... and {more} more; -o writes all."] * (more > 0))


def describe_answers(names: list[str], found: Classification) -> str:
    answers = zip(names, found.label, found.known, found.scores.max(1), found.noise, strict=True)
    return _shortened(
        [
            f"{name}{': ' * bool(name)}{_name(label, known)} (score {score:.2f}, noise {noise:.2g})"
            for name, label, known, score, noise in answers
        ]
    )


def describe_timeline(timeline: Timeline, clock: Clock) -> str:
    """A line for each stretch of windows that agree."""
    lines = []
    for name, group in itertools.groupby(
        range(len(timeline.start)), lambda n: timeline.label[n] if timeline.known[n] else "unknown"
    ):
        windows = list(group)
        start, stop = timeline.start[windows[0]], timeline.stop[windows[-1]]
        lines.append(f"{clock.show(start)} to {clock.show(stop)}: {name}")
    return _shortened(lines)


def describe_explained(
    model: RegimeClassifier, query: list[np.ndarray], at: np.ndarray, noise: Any, label: Any
) -> str:
    """From a few of the times, as the deviation of a whole field costs more than the field."""
    some = at[np.unique(np.linspace(0, len(at) - 1, _TIMES_TO_EXPLAIN).astype(int))]
    with warnings.catch_warnings(action="ignore", category=GpuDrWarning):  # said once already
        _, std = model.reconstruct(query[0], query[1], query[2], some, noise, return_std=True)
    shares = model.explained_share(std, label)
    extremes = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares.min(), shares.max())))
    return f"At these times, the samples explain {extremes} of the fluctuation."


def describe_evaluation(result: Evaluation) -> str:
    lines = [
        describe_library(result.model),
        f"\nRight answers on later times, from samples spread over {result.span:.4g}:",
        "samples" + "".join(f"{f'noise {level:g}':>14}" for level in result.noise),
    ]
    for count, row in zip(result.samples, result.accuracy, strict=True):
        lines.append(f"{count:7}" + "".join(f"{share:14.1%}" for share in row))
    if placed := result.placement:
        (i, j), names = result.middle, ", ".join(result.model.name_sensors(placed.sensors))
        lines.append(
            f"\nSensors {names} alone: {placed.accuracy:.1%} "
            f"right, against {placed.random_accuracies.mean():.1%} for as many random ones "
            f"({result.samples[i]} samples, noise {result.noise[j]:g})."
        )
    return "\n".join(lines)
