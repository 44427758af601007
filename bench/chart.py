"""The headline chart: how many times faster than its peer each row with a target is."""

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.tables import figure, machine_name

_MET, _MISSED = "#1f6fb2", "#e08214"


def draw_chart(record, path):
    rows = [row for row in record["rows"] if row.ratio and row.target and row.unit == "s"]
    places = range(len(rows))
    chart = Figure(figsize=(9, 1.5 + 0.3 * len(rows)), layout="constrained")
    chart.get_layout_engine().set(rect=(0, 0, 0.98, 1))  # the layout underrates the notes' width
    axes = chart.subplots()
    colours = [_MET if row.met else _MISSED for row in rows]
    axes.barh(places, [row.ratio - 1 for row in rows], 0.62, left=1, color=colours)
    (targets,) = axes.plot(
        [row.target for row in rows], places, "k|", markersize=16, mew=2, label="target"
    )
    for place, row in zip(places, rows, strict=True):
        times = f"{figure(row.ours, 's')} against {figure(row.theirs, 's')}"
        at_right = {"xycoords": axes.get_yaxis_transform(), "va": "center", "fontsize": 9}
        axes.annotate(figure(row.ratio, "x"), (1.01, place), weight="bold", **at_right)
        axes.annotate(times, (1.13, place), color="0.35", **at_right)

    axes.set_xscale("log")
    reach = [value for row in rows for value in (row.ratio, row.target)]
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.set_xlim(min(1, 0.9 * min(reach)), 1.15 * max(reach))
    axes.minorticks_off()
    axes.set_yticks(places, [row.job for row in rows], fontsize=9)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_axisbelow(True)
    axes.grid(axis="x", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    peers = " or ".join(dict.fromkeys(row.peer for row in rows))
    chart.suptitle(f"Times faster than {peers}\non {machine_name(record)}", fontsize=11)
    kinds = [Patch(color=_MET, label="target met"), Patch(color=_MISSED, label="target missed")]
    chart.legend(handles=[*kinds, targets], loc="outside lower center", ncols=3, frameon=False)

    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.hashsalt": "gpu_dr"}):  # the same figures, the same file
        chart.savefig(path, dpi=150, metadata={"Date": None} if path.suffix == ".svg" else None)
