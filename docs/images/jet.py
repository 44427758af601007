"""Draws jet.png beside this file: python docs/images/jet.py PATH_OF_THE_JET_RECORD"""

import io
import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import gpu_dr as dr
from gpu_dr.cli.demos.jet import load_jet

result = dr.compare(load_jet(Path(sys.argv[1])), range(1, 11))
figure = Figure(figsize=(11, 4.7), layout="constrained")
panels = figure.subplot_mosaic("abe;cde", width_ratios=[1, 1, 0.95])
dr.plot_reconstruction(result, "original", panels["a"]).set_title("A held-out snapshot")
dr.plot_reconstruction(result, "pod", panels["b"]).set_title("From 10 POD coordinates")
dr.plot_mode(result, 2, panels["c"])
dr.plot_mode(result, 4, panels["d"])
dr.plot_errors(result, panels["e"]).set_title("Four methods, ten sizes")
for name in "ab":
    panels[name].set(xlabel="", xticklabels=[])
for name in "bd":
    panels[name].set(ylabel="", yticklabels=[])

buffer = io.BytesIO()
figure.savefig(buffer, format="png", dpi=120)
picture = Image.open(buffer).convert("RGB").point(lambda level: level | 3)  # 6 bits pack better
picture.save(Path(__file__).with_suffix(".png"), optimize=True)
