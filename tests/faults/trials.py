"""One fault under one command, and what must hold afterwards. Each trial raises if it does not.

A moment is a float, the share of the command's CPU time that has passed, or an int, the number
of changes that it has made under its output.
"""

import contextlib
import io
import os
import resource
import shutil
import signal
import time
import warnings
from pathlib import Path

import gpu_dr as dr
from gpu_dr.cli.main import main
from tests.faults.runs import Run, at_step

CHANGES = ("remove", "truncate", "rewrite", "replace")
_LARGEST_DISK_TO_FILL = 2**28
_DATED = (".html", ".pdf", "stages.csv")


def contents(folder, hidden=False):
    files = (path for path in folder.rglob("*") if path.is_file())
    names = {path.relative_to(folder).as_posix(): path for path in files}
    return {
        name: path.read_bytes()
        for name, path in names.items()
        if hidden or not (name.startswith(".") or "/." in name)
    }


class Trials:
    """`inputs` and `other_inputs` are folders from `write_inputs`; `folder` is scratch space."""

    def __init__(self, job, inputs, other_inputs, folder):
        self.job, self.folder, self.out = job, folder, folder / "out"
        self._inputs, self._input = inputs, folder / "in" / job.input_file
        self._other_input = (other_inputs / job.input_file).read_bytes()
        self._input_contents = contents(inputs)
        self._dated = set()  # files that hold the time of their run
        self.earlier, self.result = self._in_this_process(other=True), self._in_this_process()
        self.cpu_seconds = self._run(0.0, lambda _: None, earlier=False).cpu_seconds
        self._dated = {
            name for name, data in contents(self.out).items() if data != self.result[name]
        }
        assert all(name.endswith(_DATED) for name in self._dated), self._dated
        self._of_other_input = None
        assert not self._is(self.result, self.earlier), "the other settings change nothing"

    def kill(self, moment, earlier):
        """Returns whether the command was still running."""
        ending = self._run(moment, lambda pid: os.kill(pid, signal.SIGKILL), earlier)
        assert ending.status in (0, -signal.SIGKILL), ending
        self._check_aftermath(ending, earlier)
        return ending.status != 0

    def interrupt(self, moment, earlier):
        """Returns the seconds from Ctrl-C to the end, if the moment is a share."""
        self._acted = time.monotonic()
        ending = self._run(moment, lambda pid: os.kill(pid, signal.SIGINT), earlier)
        seconds = time.monotonic() - self._acted
        assert ending.status in (0, 130) and "Traceback" not in ending.text, ending
        self._check_aftermath(ending, earlier)
        return seconds

    def limit_file_size(self, share, earlier):
        """Writes fail as on a full disk, past this share of the largest file."""
        limit = int(share * max(map(len, self.result.values())))
        self._reset(earlier)
        ending = Run(
            self.job.arguments(overwrite=earlier),
            self.folder,
            lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        ).finish()
        self._check_refusal(ending, "Make room")
        self._check_aftermath(ending, earlier)

    def fill_disk(self, moment, spare_share, earlier):
        """Fill the disk of `folder`, but for a share of the result. Returns whether that told."""
        if shutil.disk_usage(self.folder).total > _LARGEST_DISK_TO_FILL:
            raise ValueError(f"{self.folder} is not on a small disk of its own.")
        ballast, spare = self.folder / "ballast", spare_share * sum(map(len, self.result.values()))

        def fill(_):
            with open(ballast, "wb") as file, contextlib.suppress(OSError):
                room = shutil.disk_usage(self.folder).free - int(spare)
                os.posix_fallocate(file.fileno(), 0, max(1, room))

        ending = self._run(moment, fill, earlier)
        ballast.unlink(missing_ok=True)
        if ending.status:
            self._check_refusal(ending, "Make room")
        self._check_aftermath(ending, earlier)
        return ending.status != 0

    def change_input(self, moment, change, earlier):
        """A result must be wholly of the old input or of the new. Returns whether it refused."""
        if self._of_other_input is None:
            self._of_other_input = self._in_this_process(other_input=True)
        ending = self._run(moment, lambda _: self._change(change), earlier)
        if ending.status:
            self._check_refusal(ending, self._input.name)
            self._check_outputs(self.earlier if earlier else {})
        elif change != "remove" or self._input.parent.name == "in" or self._input.exists():
            self._check_outputs(self.result, self._of_other_input, must_be_whole=True)
        else:  # one frame of many went, perhaps before they were listed
            assert contents(self.out).keys() >= self.result.keys() - {self._input.name}
        return ending.status != 0

    def race(self, moment, overwrite):
        """Start a second run, with other settings. Returns whether one was turned away."""
        self._reset(earlier=False)
        first = Run(self.job.arguments(overwrite=overwrite), self.folder)
        first.wait_for_cpu(moment * self.cpu_seconds)
        second = Run(self.job.arguments(other=True, overwrite=overwrite), self.folder)
        endings = first.finish(), second.finish()
        results = zip((self.result, self.earlier), endings, strict=True)
        promised = [result for result, ending in results if ending.status == 0]
        assert len(promised) == 1 or (overwrite and promised), endings
        for ending in endings:
            if ending.status:
                self._check_refusal(ending, "out")
        self._check_outputs(*promised, must_be_whole=True)
        return len(promised) == 1

    def _reset(self, earlier):
        for name in ("in", "out"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        shutil.copytree(self._inputs, self.folder / "in")
        for name, data in self.earlier.items() if earlier else ():
            (self.out / name).parent.mkdir(parents=True, exist_ok=True)
            (self.out / name).write_bytes(data)

    def _in_this_process(self, other=False, other_input=False):
        """Which also imports and compiles what later runs inherit."""
        self._reset(earlier=False)
        if other_input:
            self._change("rewrite")
        text = io.StringIO()
        with (
            contextlib.chdir(self.folder),
            contextlib.redirect_stdout(text),
            contextlib.redirect_stderr(text),
        ):
            try:
                main(self.job.arguments(other))
            except SystemExit as stopped:
                assert not stopped.code, text.getvalue()
        return contents(self.out)

    def _run(self, moment, act, earlier):
        self._reset(earlier)
        arguments = self.job.arguments(overwrite=earlier)
        if isinstance(moment, int):
            return Run(arguments, self.folder, at_step(moment, lambda: act(os.getpid()))).finish()
        run = Run(arguments, self.folder)
        if moment:
            run.wait_for_cpu(moment * self.cpu_seconds)
        self._acted = time.monotonic()
        act(run.pid)
        return run.finish()

    def _change(self, change):
        if change == "remove":
            self._input.unlink()
        elif change == "truncate":
            os.truncate(self._input, self._input.stat().st_size // 2)
        elif change == "rewrite":
            with open(self._input, "r+b") as file:
                file.write(self._other_input)
                file.truncate()
        else:
            (fresh := self.folder / "fresh").write_bytes(self._other_input)
            fresh.replace(self._input)

    def _check_refusal(self, ending, cause):
        *before, last = ending.text.splitlines() or [""]
        assert ending.status == 1 and last.startswith("Error:") and cause in last, ending
        assert not any("Traceback" in line for line in before), ending

    def _check_aftermath(self, ending, earlier):
        assert contents(self.folder / "in", hidden=True) == self._input_contents
        if ending.status == 0:
            self._check_outputs(self.result, must_be_whole=True)
            return
        self._check_outputs(self.result, self.earlier if earlier else {})
        was_done = self._is(self.result) or self._was_moving_in()
        rerun = Run(self.job.arguments(overwrite=earlier), self.folder).finish()
        assert rerun.status == 0 or (was_done and not earlier), rerun
        self._check_outputs(self.result, must_be_whole=True)
        left = contents(self.out, hidden=True).keys() - self.result.keys()
        assert not left or (was_done and all(name.endswith("lock") for name in left)), left

    def _check_outputs(self, *allowed, must_be_whole=False):
        """Only a folder of frames, or of files in mid-move, may be in between; and it says so."""
        if not any(self._is(result) for result in allowed):
            assert not must_be_whole, "the command succeeded, but its output is wrong"
            assert not self._passes_for_whole(), "a partial or mixed output passes for whole"
            assert self.job.key is None or self._was_moving_in(), "an earlier output was lost"
        elif must_be_whole:
            assert self._passes_for_whole()

    def _was_moving_in(self):
        return any(self.out.glob(".*.ready"))

    def _passes_for_whole(self):
        if self.job.key:
            return Path(self.out, self.job.key).exists()
        with contextlib.suppress(dr.GpuDrError), warnings.catch_warnings(action="ignore"):
            return len(dr.load(self.out)) > 0
        return False

    def _is(self, expected, found=None):
        found = contents(self.out) if found is None else found
        return found.keys() == expected.keys() and all(
            abs(len(found[name]) - len(data)) < 500 if name in self._dated else found[name] == data
            for name, data in expected.items()
        )
