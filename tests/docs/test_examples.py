"""The examples in the docstrings run as written, after `import gpu_dr as dr` and NumPy."""

import doctest
import importlib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import gpu_dr as dr

PACKAGE = Path(dr.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.long
@pytest.mark.parametrize("name", MODULES)
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = doctest.testmod(importlib.import_module(name), extraglobs={"dr": dr, "np": np})
    plt.close("all")
    assert found.attempted and not found.failed


def is_error(value):
    return isinstance(value, type) and issubclass(value, Exception)


def test_every_public_name_has_an_example():
    public = {name: getattr(m, name) for m in (dr, dr.ops) for name in m.__all__ if name != "ops"}
    assert [
        name
        for name, value in public.items()
        if ">>> " not in value.__doc__ and not is_error(value)
    ] == []
