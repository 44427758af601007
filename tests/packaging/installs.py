"""Environments outside the checkout that hold gpu_dr's declared dependencies, and nothing else."""

import errno
import os
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
_NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def check(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def python_for_anyone():
    """Root's own interpreter may lie in its home; the system's does if it is the same version."""
    if not IS_ROOT:
        return sys.executable
    if all(folder.stat().st_mode & stat.S_IXOTH for folder in Path(sys.base_prefix, "bin").parents):
        return Path(sys.executable).resolve()
    return shutil.which(f"python3.{sys.version_info.minor}", path=os.defpath)


class Install:
    """The dependencies are linked in from the running environment, which saves downloading them."""

    def __init__(self, folder, python, requirements):
        self.folder, self.home, self.work = folder / "venv", folder / "home", folder / "work"
        check(python, "-m", "venv", "--without-pip", self.folder)
        (self.packages,) = self.folder.glob("lib/python*/site-packages")
        for distribution in _needed(requirements).values():
            _link(distribution, self.packages)
        self.home.mkdir()
        self.work.mkdir()
        self.work.chmod(0o777)
        self._user = {}

    def add(self, source):
        """The backend that builds a source tree is also the running environment's."""
        pip = [sys.executable, "-m", "pip", "--python", self.folder / "bin" / "python", "install"]
        backend = {"PYTHONPATH": str(metadata.distribution("hatchling").locate_file(""))}
        options = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
        check(*pip, *options, source, env=os.environ | backend)

    def make_read_only(self):
        """Permissions do not bind root, so it hands the runs to an ordinary user."""
        for top in (self.folder, self.home):
            for folder, _, _ in os.walk(top):
                os.chmod(folder, 0o555)
        self._user = _NOBODY if IS_ROOT else {}

    def run(self, program, *arguments):
        environment = {"HOME": str(self.home), "PATH": os.defpath, "OPENBLAS_NUM_THREADS": "1"}
        program = self.folder / "bin" / program
        return check(program, *arguments, cwd=self.work, env=environment, **self._user)


def _needed(requirements, extras=(), found=None):
    found = {} if found is None else found
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            distribution = metadata.distribution(requirement.name)
            if distribution.name not in found or requirement.extras:
                found[distribution.name] = distribution
                _needed(distribution.requires or (), requirement.extras, found)
    return found


def _link(distribution, packages):
    for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        source = Path(distribution.locate_file(name))
        if source.is_dir():
            shutil.copytree(source, packages / name, copy_function=_link_file, dirs_exist_ok=True)
        else:
            _link_file(source, packages / name)


def _link_file(source, target):
    with suppress(FileNotFoundError, FileExistsError):  # another test may be writing bytecode
        try:
            os.link(source, target)
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EPERM):
                raise
            shutil.copy2(source, target)
