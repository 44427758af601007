"""Draws jet.png beside this file: python docs/images/jet.py PATH_OF_THE_JET_RECORD"""

import io
import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import gpu_dr as dr
from gpu_dr.cli.demos.jet import load_jet

jet = load_jet(Path(sys.argv[1]))
found, spod = dr.statistics(jet), dr.SPOD().fit(jet)
figure = Figure(figsize=(13, 4.6), layout="constrained")
panels = figure.subplot_mosaic("abe;cde", width_ratios=[1, 1, 0.95])
dr.plot_field(found, "speed", panels["a"]).set_title("Mean flow")
dr.plot_field(found, "u'v'", panels["b"]).set_title("Shear stress")
for name, peak in zip("cd", sorted(spod.peaks()[:2]), strict=True):
    dr.plot_mode(spod, 1, panels[name], quantity="u", frequency=peak)
    panels[name].set_title(f"SPOD mode at {peak:.0f} Hz")
dr.plot_spectrum(spod, panels["e"])
for name in "ab":
    panels[name].set(xlabel="", xticklabels=[])
for name in "bd":
    panels[name].set(ylabel="", yticklabels=[])

buffer = io.BytesIO()
figure.savefig(buffer, format="png", dpi=120)
picture = Image.open(buffer).convert("RGB").point(lambda level: level | 3)  # 6 bits pack better
picture.save(Path(__file__).with_suffix(".png"), optimize=True)
