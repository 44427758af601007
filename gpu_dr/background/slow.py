"""Telling slow particles from light.

A particle that lingers on a pixel is fitted as well as light is. But it is a spot that changes
smoothly in time, where light either flickers or extends along a line or over a patch.
"""

import functools
from collections.abc import Callable

import numpy as np

from gpu_dr.backend.arrays import Array, array_module
from gpu_dr.backend.threads import spans
from gpu_dr.background.robust_fit import RobustFit

SMOOTH = 0.5  # squared steps over squared departures from the mean; independent frames give 2
_FLICKERS = 0.15  # the same over the squared values
_NOTICEABLE = 0.003  # of the probes
_BY_CHANCE = 0.6  # to the power of the frames: the share of noise that looks smooth
_ENDS = np.exp(1j * np.pi * np.arange(32) / 32)[:, None] * [5, -5, 10, -10]
LONG_LINES = np.rint(np.stack([_ENDS.imag, _ENDS.real], axis=-1)).astype(int)  # rows and columns
_ALIKE, _FAINTEST = 0.7, 0.25  # the correlation with light along a line, and its relative size
_TELLING_MODES = 3  # with fewer, particles too often look alike by chance
_AT_ONCE = 2**16  # pixels


def roughness(histories: Array) -> Array:
    """Of each column; see `SMOOTH`."""
    steps, departures = histories[1:] - histories[:-1], histories - histories.mean(axis=0)
    squares = (departures * departures).sum(axis=0)
    return ((steps * steps).sum(axis=0) + 1e-30) / (squares + 1e-30)


def has_slow_particles(samples: Array, guess: Callable[[], Array]) -> bool:
    """`guess` gives the probes' `samples` without their spots, and is only called at need."""
    enough = (_NOTICEABLE + _BY_CHANCE ** len(samples)) * samples.shape[1]
    smooth = roughness(samples) < SMOOTH
    flicker = roughness(samples.mean(axis=1, keepdims=True))[0] > SMOOTH
    if int(smooth.sum()) <= enough * (0.2 if flicker else 1):  # which hides all but the brightest
        return False
    return int((roughness(samples - guess()) < SMOOTH).sum()) > enough


def flickers(basis: Array, coefficients: Array) -> Array:
    """Whether the history `basis @ coefficients` of each pixel jumps from frame to frame."""
    steps = basis[1:] - basis[:-1]
    squares = ((steps.T @ steps) @ coefficients * coefficients).sum(axis=0)
    return squares > _FLICKERS * (coefficients * coefficients).sum(axis=0)


def under_lingering(samples: Array, basis: Array, fit: RobustFit) -> Array:
    """Where a particle lingers, its faintest sample is all that is known of the background."""
    xp, first = array_module(samples), basis[:, :1]
    coefficients = fit.coefficients
    rest = samples - basis @ coefficients
    # The faintest of many is lowered by noise as well.
    noise = xp.minimum(fit.noise, abs(xp.diff(rest, 2, axis=0)).mean(axis=0) / 2)
    lifted = rest + max(0.0, float(2 * np.log(len(rest))) ** 0.5 - 2.1) * 2 * noise
    sign = xp.sign(first.sum())
    depth = (lifted / xp.maximum(sign * first, 0.5 * abs(first).mean())).min(axis=0).clip(None, 0)
    coefficients[0] += sign * depth * (roughness(rest) < 2 * SMOOTH)
    return coefficients


def restore_lines(modes: Array, disputed: Array, shape: tuple[int, ...]) -> None:
    """Add the `disputed` light to `modes` wherever the same lies along a line through a pixel.

    The first mode has no say, as every lingering particle adds to it.
    """
    xp, (height, width), varying = array_module(modes), shape, disputed[1:]
    sizes = xp.sqrt(xp.einsum("kp,kp->p", varying, varying))
    on_line = xp.zeros(len(sizes), bool)
    for span in spans(len(sizes), _AT_ONCE):
        open_pixels = xp.arange(span.start, span.stop)
        for line in LONG_LINES.tolist():
            pixels = open_pixels[~on_line[span]]
            for down, across in line:
                rows, columns = pixels // width + down, pixels % width + across
                # Beyond the frame's edge, the other side stands in.
                back = 2 * ((rows < 0) | (rows >= height) | (columns < 0) | (columns >= width))
                others = (rows - back * down).clip(0, height - 1) * width
                others += (columns - back * across).clip(0, width - 1)
                overlap = (varying[:, pixels] * varying[:, others]).sum(axis=0)
                alike = overlap > _ALIKE * sizes[pixels] * sizes[others]
                pixels = pixels[alike & (sizes[others] > _FAINTEST * sizes[pixels])]
            on_line[pixels] = True
    # A thin line falls between the pixels of some rows, so its neighbours go with it.
    found = (sizes * on_line).reshape(shape)
    if len(varying) >= _TELLING_MODES:
        found = xp.pad(found, [(2, 2), (1, 1)])
        found = functools.reduce(xp.maximum, (found[n : n + height] for n in range(5)))
        found = functools.reduce(xp.maximum, (found[:, n : n + width] for n in range(3)))
    disputed *= found.ravel() > _FAINTEST * sizes
    modes += disputed
