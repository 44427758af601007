"""LaVision's optional library, and telling the cameras of a DaVis buffer apart."""

import importlib
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gpu_dr.errors import InputError

_one_at_a_time = threading.RLock()  # the library makes no promise about threads


@contextmanager
def lavision(job: str) -> Iterator[Any]:
    try:
        module = importlib.import_module("lvpyio")
    except ImportError as error:
        raise InputError(
            f"{job} needs LaVision's lvpyio ({error}). Install it: pip install lvpyio"
        ) from error
    with _one_at_a_time:
        yield module


def frames_of_camera(
    names: Sequence[str | None], camera: int | None, paired: bool, path: object
) -> list[int]:
    """DaVis names the two frames of its first camera "1A: ..." and "1B: ...", or both "1: ..."."""
    numbers = [re.match(r"\s*(\d+)[A-Za-z]?\s*:", str(name)) for name in names]
    if all(numbers):
        labels: list[Any] = [number and number[1] for number in numbers]
    else:
        each = 2 if paired or (camera is None and len(names) == 2) else 1
        labels = [frame // each for frame in range(len(names))]
    cameras = list(dict.fromkeys(labels))
    if camera is None and len(cameras) == 1:
        camera = 0
    if camera is None or camera not in range(len(cameras)):
        raise InputError(
            f"{path} holds {len(names)} frames an instant, from {len(cameras)} camera(s). "
            f"Give camera, from 0 to {len(cameras) - 1}."
        )
    return [frame for frame, label in enumerate(labels) if label == cameras[camera]]
