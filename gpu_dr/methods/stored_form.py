"""What a method's file must hold, since it may come from anyone."""

import math
from typing import Any

import numpy as np

from gpu_dr.io.stack import Metadata, Stack
from gpu_dr.io.stored.state_check import Numbers, check_metadata, check_state, require

_PRECISIONS = {"float32", "float64"}
_SPACE = {
    "shape": [int],
    "reference": Numbers("f", "p"),
    "weights": (None, Numbers("f", "p", least=0)),
    "left_out": (None, Numbers("b", "p")),
    "gap_means": (None, Numbers("f", "p", gaps=True)),
    "gappy_modes": (None, Numbers("f", "gappy p")),
}
COMMON = {
    "coordinates": Numbers("f", "n k"),
    "eigenvalues": Numbers("f", "k", least=0),
    "metadata": Metadata,
    "dtype": _PRECISIONS,
    "precision": _PRECISIONS,
    "n_filled": int,
    "approximate": bool,
}
MANIFOLD = {**COMMON, "training": Stack}
KERNEL = {
    **MANIFOLD,
    "projection": Numbers("f", "m k"),
    "landmarks": (None, Numbers("i", "m", below="n")),
    "offset": Numbers("f", "k"),
}


def check_model_state(state: dict[str, Any], form: dict[str, Any]) -> None:
    lengths = check_state(state, {"settings": dict, "space": _SPACE, **form})
    n, shape = lengths["n"], tuple(state["space"]["shape"])
    require(min(shape, default=0) > 0 and math.prod(shape) == lengths["p"], "shape")
    require(min(n, lengths["k"]) > 0, "coordinates")
    check_metadata(state["metadata"], shape)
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
