"""What the regimes commands print."""

import itertools

from gpu_dr.regimes.classifier import RegimeClassifier
from gpu_dr.regimes.evaluation import Evaluation
from gpu_dr.regimes.verdict import Classification
from gpu_dr.regimes.windows import Timeline

_MOST_LINES = 50
WITHOUT_NOISE = "Without --noise, a new regime may pass for a noisy record of a known one."


def describe_library(model: RegimeClassifier) -> str:
    width, lines = max(len(str(label)) for label in model.labels_), []
    for run in model.runs_:
        frequencies = " and ".join(f"{frequency:.5g}" for frequency in run.frequencies)
        lines.append(
            f"{run.label!s:{width}}  {run.n_snapshots} snapshots, {len(run.modes)} modes, "
            f"{run.kind}{', frequency ' * bool(frequencies)}{frequencies}"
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


def describe_timeline(timeline: Timeline) -> str:
    """A line for each stretch of windows that agree."""
    lines = []
    for name, group in itertools.groupby(
        range(len(timeline.start)), lambda n: timeline.label[n] if timeline.known[n] else "unknown"
    ):
        windows = list(group)
        start, stop = (
            round(t, 9) for t in (timeline.start[windows[0]], timeline.stop[windows[-1]])
        )
        lines.append(f"{start:.13g} to {stop:.13g}: {name}")
    return _shortened(lines)


def describe_evaluation(result: Evaluation, names: list[str]) -> str:
    lines = [
        describe_library(result.model),
        f"\nRight answers on later times, from samples spread over {result.span:.4g}:",
        "samples" + "".join(f"{f'noise {level:g}':>14}" for level in result.noise),
    ]
    for count, row in zip(result.samples, result.accuracy, strict=True):
        lines.append(f"{count:7}" + "".join(f"{share:14.1%}" for share in row))
    if placed := result.placement:
        i, j = result.middle
        lines.append(
            f"\nSensors {', '.join(names[n] for n in placed.sensors)} alone: {placed.accuracy:.1%} "
            f"right, against {placed.random_accuracies.mean():.1%} for as many random ones "
            f"({result.samples[i]} samples, noise {result.noise[j]:g})."
        )
    return "\n".join(lines)
