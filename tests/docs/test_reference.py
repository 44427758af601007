import re
from pathlib import Path

import pytest

import gpu_dr as dr

yaml = pytest.importorskip("yaml")
ROOT = Path(__file__).parents[2]


def test_the_reference_has_every_public_name_and_each_has_a_docstring():
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (dr, dr.ops)
        for name in module.__all__
        if name != "ops"
    }
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert public.keys() - set(re.findall(r"^::: (\S+)", page, re.MULTILINE)) == set()
    assert [name for name, value in public.items() if not value.__doc__] == []


def test_the_citation_is_of_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation["version"] == dr.__version__
