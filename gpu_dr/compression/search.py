"""Finding the step that just meets a target, in few trials."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

_LONGEST_MOVE = math.log(30)


@dataclass(frozen=True)
class Goal:
    """Keep a figure at or under `limit`: the error rises with the step, and the size falls."""

    figure: Literal["error", "size"]
    limit: float
    finest: float
    coarsest: float

    @property
    def sign(self) -> int:
        return 1 if self.figure == "error" else -1


def find_step(
    measure: Callable[[float], float],
    goal: Goal,
    step: float,
    *,
    slack: float,
    trials: int,
    slope: float = 1.0,
) -> tuple[float, bool]:
    """A step whose figure is within `slack` under the limit, and whether the limit is kept.

    Past `trials`, any step that keeps the limit will do. `slope` is a guess at how fast the
    figure changes with the step, both on log scales.
    """
    safest, boldest = sorted(goal.sign * math.log(end) for end in (goal.finest, goal.coarsest))
    aim, at = math.log(1 - slack / 2), goal.sign * math.log(step)
    kept = broken = last = None  # each a point (at, log of figure over limit)
    while True:
        at = min(max(at, safest), boldest)
        figure = measure(math.exp(goal.sign * at)) / goal.limit
        point = at, math.log(max(figure, 1e-3)) if math.isfinite(figure) else _LONGEST_MOVE
        trials -= 1
        kept, broken = (point, broken) if figure <= 1 else (kept, point)
        if kept and (kept[1] >= math.log(1 - slack) or kept[0] == boldest or trials <= 0):
            return math.exp(goal.sign * kept[0]), True
        if not kept and at == safest:
            return math.exp(goal.sign * at), False
        if kept and broken:
            share = (aim - kept[1]) / (broken[1] - kept[1])
            at = kept[0] + min(max(share, 0.15), 0.85) * (broken[0] - kept[0])
        else:
            if last:
                slope = max((point[1] - last[1]) / (at - last[0]), slope / 4)
            at += min(max((aim - point[1]) / slope, -_LONGEST_MOVE), _LONGEST_MOVE)
        last = point
