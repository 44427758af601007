"""Opening saved models."""

import os
from typing import Any

import gpu_dr
from gpu_dr.errors import InputError
from gpu_dr.io.model_file import read_model

_KINDS = ("POD", "MDS", "KernelPCA", "Isomap", "LLE", "Background", "RegimeClassifier")


def load_model(
    path: str | os.PathLike[str], *, device: str = "auto", memory_limit: float | None = None
) -> Any:
    """The model that `save` wrote to `path`. Opening it runs no code and reads no other file."""
    kind, state = read_model(path)
    if kind not in _KINDS:
        raise InputError(f"{path} holds a model of the unknown kind {kind!r}. Upgrade gpu_dr.")
    try:
        model = getattr(gpu_dr, kind).from_state(state)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"{path} is damaged: its {kind} lacks or garbles {error}.") from error
    model.device, model.memory_limit = device, memory_limit
    return model
