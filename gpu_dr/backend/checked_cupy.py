"""CuPy, but with a `linalg` that raises as NumPy's does. CuPy's returns garbage in silence."""

import functools
from typing import Any

import cupy
import cupyx


class _RaisingLinalg:
    def __getattr__(self, name: str) -> Any:
        found = getattr(cupy.linalg, name)
        if isinstance(found, type):
            return found

        @functools.wraps(found)
        def raising(*arguments: Any, **keywords: Any) -> Any:
            with cupyx.errstate(linalg="raise"):
                return found(*arguments, **keywords)

        return raising


linalg = _RaisingLinalg()


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(cupy, name)
