"""The real CuPy, which imports without a driver: the authority on names and arguments."""

import ast
import functools
import importlib
import inspect
import re
import sys
from unittest import mock

_MODULES = (
    *("cupy", "cupy.linalg", "cupy.fft", "cupy.cublas", "cupy.cuda", "cupy.cuda.runtime"),
    *("cupy.cuda.memory", "cupyx", "cupyx.scipy", "cupyx.scipy.linalg", "cupyx.scipy.sparse"),
    "cupyx.scipy.special",
)


def _import_all():
    import cupy_backends.cuda.libs as libraries

    with mock.patch.dict(vars(libraries), cublas=mock.Mock(), cusolver=mock.Mock()):
        return {name: importlib.import_module(name) for name in _MODULES}


real = _import_all()


def forget_real_modules():
    for name in [name for name in sys.modules if name.split(".")[0] in ("cupy", "cupyx")]:
        del sys.modules[name]


@functools.cache
def signature_of(function):
    """From Python, else from the line that Cython puts atop the docstring, else None."""
    if inspect.isfunction(function):
        return inspect.signature(function)
    found = re.match(r"[\w.]+\((.*)\)(?: -> .*)?$", (function.__doc__ or "").split("\n")[0])
    if not found:
        return None
    untyped = re.sub(r"\b\w+ (?=\w)", "", found[1].replace("\\", ""))
    names_only = re.sub(r"=[^,]+", "=None", untyped)
    try:
        ast.parse(f"lambda {names_only}: 0")
    except SyntaxError:
        return None
    return inspect.signature(eval(f"lambda {names_only}: 0"))


def check_call(function, arguments, keywords):
    """Raise TypeError unless the real function takes these; gives them by name."""
    signature = signature_of(function)
    try:
        return signature.bind(*arguments, **keywords).arguments if signature else {}
    except TypeError as error:
        raise TypeError(f"CuPy's {function.__name__}{signature}: {error}") from None
