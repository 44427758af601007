"""A run as a model file holds it, and the check of one that comes back from a file."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from gpu_dr.io.stored.state_check import Numbers, check_state, require
from gpu_dr.regimes.broadband import Broadband
from gpu_dr.regimes.library import LARGEST_VALUE, Run
from gpu_dr.regimes.records import STEP_RANGE
from gpu_dr.regimes.tones import MOST_BASES, Tones

_MOST_ORDER = 1000


def _broadband_form(name: str) -> dict[str, Any]:
    return {
        "patterns": Numbers("f", f"modes {name} 2"),
        "correlation": Numbers("f", f"{name}_lags {name} 2"),
        "tick": float,
    }


_FORM = {  # a last axis of 2 holds the parts of a complex number
    "label": (str, bool, float),
    "dt": float,
    "n_snapshots": int,
    "mean": Numbers("f", "points", gaps=True),
    "modes": Numbers("f", "modes points"),
    "variance": Numbers("f", "points", least=0),
    "leftover": Numbers("f", "points", least=0),
    "tones": {
        "bases": Numbers("f", "bases", least=0),
        "orders": Numbers("if", "tones bases"),
        "amplitudes": Numbers("f", "tones modes 2"),
        "centre": Numbers("f", "modes"),
    },
    "rest": _broadband_form("rest"),
    "whole": _broadband_form("whole"),
    "atom_modes": Numbers("i", "atoms", below="modes"),
    "atom_omegas": Numbers("f", "atoms", least=0),
    "noise": Numbers("f", "points", least=0),
    "steps": Numbers("f", "points", least=0),
    "history": Numbers("f", "history modes"),
    "wandering": Numbers("f", "humps 2", least=0),
}


def state_of(run: Run) -> dict[str, Any]:
    return _split_complex(asdict(run))


def _split_complex(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _split_complex(item) for key, item in node.items()}
    return np.stack([node.real, node.imag], axis=-1) if np.iscomplexobj(node) else node


def _build(kind: Any, state: dict[str, Any]) -> Any:
    """A dataclass from its fields, with the complex ones joined again."""
    values = {field.name: state[field.name] for field in fields(kind)}
    for name, value in values.items():
        if isinstance(value, np.ndarray) and value.ndim == 3:
            values[name] = value[..., 0] + 1j * value[..., 1]
    return kind(**values)


def restore_run(state: dict[str, Any], n_points: int) -> Run:
    """Raises `ValueError` for what `learn_run` cannot have given."""
    if "history" not in state:  # version 1
        empty = {"history": np.empty((0, len(state["modes"]))), "wandering": np.empty((0, 2))}
        state = state | empty | dict.fromkeys(("noise", "steps"), np.zeros(len(state["mean"])))
    lengths = check_state(state, _FORM, points=n_points)
    kinds = {"tones": Tones, "rest": Broadband, "whole": Broadband}
    run = _build(Run, state | {name: _build(kind, state[name]) for name, kind in kinds.items()})
    tones, parts = run.tones, (run.rest, run.whole)
    require(STEP_RANGE[0] < run.dt < STEP_RANGE[1], "dt")
    require(lengths["modes"] >= 1, "count of modes")
    require(lengths["bases"] <= min(MOST_BASES, lengths["tones"]), "count of frequencies")
    require(lengths["bases"] or not lengths["tones"], "count of tones")
    require(run.n_snapshots >= lengths["history"], "history")
    for part in parts:
        require(len(part.correlation) % 2 and 0.01 < part.tick / run.dt <= 1, "correlation")
    in_units = [
        run.mean,
        run.history,
        tones.amplitudes,
        tones.centre,
        *(part.patterns for part in parts),
    ]
    for name, arrays, limit in (
        ("amplitude", in_units, 1e6 * LARGEST_VALUE),
        ("variance", [run.variance, run.leftover, run.noise, run.steps], LARGEST_VALUE**2),
        ("mode or correlation", [run.modes, *(part.correlation for part in parts)], 2),
        ("frequency", [tones.bases, run.atom_omegas], 2 * np.pi / run.dt),
        ("order of a tone", [tones.orders], _MOST_ORDER),
    ):
        require(not any((np.abs(array) > limit).any() for array in arrays), name)
    require(np.abs(tones.amplitudes).any(1).all(), "amplitude")
    return run
