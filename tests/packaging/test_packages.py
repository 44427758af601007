import os
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

import pytest

import gpu_dr
from tests.packaging.installs import Install, check, python_for_anyone

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
CHECK_KERNELS = """
from gpu_dr.backend.kernel_source import KERNEL_FOLDER
print(KERNEL_FOLDER, len(list(KERNEL_FOLDER.glob("*.cu"))))
"""
IMPORT_PUBLIC_NAMES = """
import gpu_dr as dr
for module in (dr, dr.ops):
    for name in module.__all__:
        getattr(module, name)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The source package, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    check(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


@pytest.fixture
def install():
    if os.name != "posix":
        pytest.skip("the check uses POSIX permissions")
    if not (python := python_for_anyone()):
        pytest.skip("no interpreter of this version that an ordinary user can run")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are private
        os.chmod(folder, 0o755)
        yield Install(Path(folder), python, PROJECT["dependencies"])


def files_in(folder):
    paths = (ROOT / folder).rglob("*")
    return {
        path.relative_to(ROOT).as_posix()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_both_packages_hold_the_code_the_kernels_and_the_data(built):
    code, kernels = files_in("gpu_dr"), files_in("kernels")
    assert {"gpu_dr/py.typed", "gpu_dr/__init__.pyi", "gpu_dr/datasets/cylinder.npz"} <= code
    with tarfile.open(built[0]) as source, zipfile.ZipFile(built[1]) as wheel:
        in_source = {name.partition("/")[2] for name in source.getnames()}
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert code | kernels | {"LICENSE", "CITATION.cff"} <= in_source
    assert in_wheel == code | {f"gpu_dr/{name}" for name in kernels}
    assert f"-{gpu_dr.__version__}-" in built[1].name


def runs_the_demo(install):
    install.run("gpu-dr", "demo", "-o", "demo")
    table = (install.work / "demo" / "isomap" / "embedding.csv").read_text().splitlines()
    folder, count = install.run("python", "-c", CHECK_KERNELS).stdout.rsplit(maxsplit=1)
    return len(table) > 1000 and Path(folder).is_relative_to(install.packages) and int(count) > 5


def test_the_wheel_runs_with_a_read_only_install_and_home(built, install):
    install.add(built[1])
    install.make_read_only()
    assert runs_the_demo(install)
    assert "Re" in install.run("gpu-dr", "demo", "regimes", "-o", "regimes").stdout
    install.run("python", "-c", IMPORT_PUBLIC_NAMES)
    assert not any(install.home.iterdir())
    assert not any(install.packages.glob("gpu_dr/**/*.nbi"))
    assert (install.work / "demo").stat().st_uid != 0


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_the_last_commit_installs_from_a_git_url(install):
    install.add(f"git+{ROOT.as_uri()}")
    assert runs_the_demo(install)
