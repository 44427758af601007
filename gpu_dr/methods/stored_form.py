"""What a method's file must hold, since it may come from anyone."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_dr.data.metadata import Metadata
from gpu_dr.data.stack import Stack
from gpu_dr.io.stored.state_check import Numbers, check_metadata, check_state, require
from gpu_dr.ops.snapshots.space import Space
from gpu_dr.ops.snapshots.spurious import Screen

_PRECISIONS = {"float32", "float64"}
_SCREEN = {
    "range": Numbers("f", "3"),
    "floor": (None, Numbers("f", "c", least=0)),
    "energy": float,
    "spared": (None, Numbers("b", "grid")),
    "drops_codes": bool,
    "tests_vectors": bool,
}
_SPACE = {
    "shape": [int],
    "reference": Numbers("f", "p"),
    "weights": (None, Numbers("f", "p", least=0)),
    "left_out": (None, Numbers("b", "p")),
    "gap_means": (None, Numbers("f", "p", gaps=True)),
    "gappy_modes": (None, Numbers("f", "gappy p")),
    "grid_axes": {0, 2, 3},
    "neighbours": (None, Numbers("i", "nodes near", below="nodes")),
    "is_uneven": bool,
    "screen": (None, _SCREEN),
}
_OF_ALL = {
    "metadata": Metadata,
    "dtype": _PRECISIONS,
    "precision": _PRECISIONS,
    "route": str,
    "solver": str,
    "n_filled": int,
    "n_outliers": int,
    "lost": Numbers("i", "lost", least=0),
}
IN_TIME = {**_OF_ALL, "n_bridged": int, "time_resolved": bool}
COMMON = {
    **_OF_ALL,
    "coordinates": Numbers("f", "n k"),
    "eigenvalues": Numbers("f", "k", least=0),
    "approximate": bool,
    "landmark_error": (None, float),
}
MANIFOLD = {**COMMON, "training": Stack}
KERNEL = {
    **MANIFOLD,
    "projection": Numbers("f", "m k"),
    "landmarks": (None, Numbers("i", "m", below="n")),
    "offset": Numbers("f", "k"),
}


def space_state(space: Space) -> dict[str, Any]:
    screen: Any = space.screen and vars(space.screen).copy()
    if screen:
        screen["range"] = np.nan_to_num([screen.pop(name) for name in ("low", "high", "huge")])
    return vars(space) | {"screen": screen}


def space_from(state: dict[str, Any]) -> Space:
    """Of a state that has been checked."""
    shape, screen = tuple(state["shape"]), None
    require(len(shape) >= state["grid_axes"], "grid")
    require(state["neighbours"] is None or len(state["neighbours"]) == shape[-1], "points")
    if fields := dict(state["screen"] or {}):
        screen = Screen(*fields.pop("range").tolist(), **fields)
        on_grid = screen.floor is not None and len(shape) > 2 and screen.floor.shape == shape[:1]
        require(on_grid or not (screen.tests_vectors or screen.floor is not None), "screen")
        require(screen.spared is None or len(screen.spared) == math.prod(shape[1:]), "screen")
    return replace(Space(**state), shape=shape, screen=screen)


def from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Such a model took its data as it was, and goes on doing so."""
    added = {"n_outliers": 0, "lost": np.empty(0, np.int64), "landmark_error": None, "counts": None}
    added |= {"route": "unknown", "solver": "unknown"}
    settings, space = {"outliers": "keep"} | state["settings"], state["space"]
    space = {"screen": None, "neighbours": None, "is_uneven": False} | space
    space["grid_axes"] = 2 * (len(space["shape"]) > 1)
    return added | state | {"settings": settings, "space": space}


def check_model_state(state: dict[str, Any], form: dict[str, Any]) -> None:
    lengths = check_state(state, {"settings": dict, "space": _SPACE, **form})
    n, shape = lengths["n"], tuple(state["space"]["shape"])
    require(min(shape, default=0) > 0 and math.prod(shape) == lengths["p"], "shape")
    require(min(n, lengths["k"]) > 0, "coordinates")
    check_metadata(state["metadata"], shape, n + len(state["lost"]))
    lost = state["lost"]
    require((np.diff(lost) > 0).all() and lost.max(initial=0) < n + len(lost), "lost snapshots")
    if "training" in form:
        require(state["training"].shape == (n, *shape), "training data")
        require(state["settings"].get("n_components") == lengths["k"], "n_components")
    if "landmarks" in form:
        require(
            lengths["m"] > 0 if state["landmarks"] is not None else lengths["m"] == n, "landmarks"
        )
    if "edges" in form:
        graph = Numbers("f", "e", least=0), Numbers("i", "e", below="n"), Numbers("i", str(n + 1))
        require(len(state["edges"]) == len(graph), "graph")
        n_edges = check_state(dict(enumerate(state["edges"])), dict(enumerate(graph)), n=n)["e"]
        starts = state["edges"][2]
        require(starts[0] == 0 and starts[-1] == n_edges and np.diff(starts).min() > 0, "graph")
