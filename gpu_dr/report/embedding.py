"""The picture of an embedding."""

import numpy as np
from matplotlib.figure import Figure

_MOST_DRAWN = 20_000


def embedding_figure(z: np.ndarray, dt: float | None, title: str) -> Figure:
    """The first three coordinates against time, and against each other."""
    step = -(-len(z) // _MOST_DRAWN)
    times, z = (np.arange(len(z)) * (dt or 1))[::step], z[::step, :3]
    pairs = [(0, 1), (0, 2), (1, 2)][: z.shape[1] * (z.shape[1] - 1) // 2]
    time_label = "time" if dt else "snapshot"
    figure = Figure(figsize=(11, 7 if pairs else 3.5))
    grid = figure.add_gridspec(
        1 + bool(pairs), max(len(pairs), 1), left=0.08, right=0.97, top=0.93, hspace=0.3, wspace=0.3
    )
    history = figure.add_subplot(grid[0, :], xlabel=time_label, ylabel="coordinate", title=title)
    for number, column in enumerate(z.T, start=1):
        history.plot(times, column, linewidth=0.6, alpha=0.8, label=f"z{number}")
    history.legend(loc="upper right", ncols=3)
    for place, (a, b) in enumerate(pairs):
        axes = figure.add_subplot(grid[1, place], xlabel=f"z{a + 1}", ylabel=f"z{b + 1}")
        dots = axes.scatter(z[:, a], z[:, b], c=times, s=5, linewidths=0)
    if pairs:
        figure.colorbar(dots, ax=axes, label=time_label)
    return figure
