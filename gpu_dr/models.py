"""Opening saved models."""

import os
from typing import Any

import gpu_dr
from gpu_dr.errors import InputError
from gpu_dr.io.stored.model_file import read_model

KINDS = (
    "POD",
    "MDS",
    "KernelPCA",
    "Isomap",
    "LLE",
    "CompactModel",
    "Background",
    "RegimeClassifier",
)


def load_model(
    path: str | os.PathLike[str],
    *,
    kind: str | None = None,
    device: str = "auto",
    memory_limit: float | None = None,
) -> Any:
    """Open the model that `save` wrote. That runs no code from the file and reads no other file.

    Args:
        path: The model file. Each of its checksums is verified.
        kind: The name of the class that is expected, such as "Background". Any other is refused.
        device: Where the model is to compute: "auto", "cpu" or "cuda".
        memory_limit: The model's budget in bytes. By default 80% of the free memory.
    """
    stored, state = read_model(path)
    if stored not in KINDS:
        raise InputError(f"{path} holds a model of unknown kind {stored[:40]!r}. Upgrade gpu_dr.")
    if kind not in (None, stored):
        raise InputError(f"{path} holds a {stored} model, where a {kind} is needed.")
    restore = getattr(gpu_dr, stored).from_state
    try:
        model = restore(state)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = ascii(str(error))[1:-1][:200]
        raise InputError(
            f"{path} is damaged: it holds no valid {stored} ({cause}). Save the model again."
        ) from error
    model.device, model.memory_limit = device, memory_limit
    return model
