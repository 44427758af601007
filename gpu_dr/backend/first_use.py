"""Checking the kernels against the CPU before a GPU is trusted, and remembering a pass."""

import hashlib
import pkgutil
import threading
from contextlib import suppress
from pathlib import Path

from gpu_dr import __version__
from gpu_dr.backend.kernel_source import KERNEL_FOLDER
from gpu_dr.backend.stages import stage

# Only the ops know what their kernels should give. The hook is a name, as they lie a layer above
# and need not have been imported when a device is chosen.
CHECK_HOOK = "gpu_dr.selfcheck:check_kernels"
_CHECKS_VERSION = 2  # a pass of fewer checks does not count

_lock = threading.RLock()
_verdicts: dict[str, str | None] = {}


def failure(gpu: str) -> str | None:
    """Why the GPU with this description cannot be trusted, or None if it can."""
    with _lock:
        if gpu not in _verdicts:
            if _passed_before(gpu):
                _verdicts[gpu] = None
            else:
                check(gpu)
        return _verdicts[gpu]


def check(gpu: str) -> dict[str, str | None]:
    """Check every kernel now; gives each one's failure, or None."""
    with _lock, stage("check the GPU"):
        _verdicts[gpu] = None  # the check itself asks for the GPU
        try:
            results = pkgutil.resolve_name(CHECK_HOOK)()
        except Exception as error:  # such as a missing compiler or cuBLAS
            results = {"the check itself": f"{type(error).__name__}: {error}"}
        finally:
            del _verdicts[gpu]
        failed = [(name, " ".join(fault.split())) for name, fault in results.items() if fault]
        _verdicts[gpu] = None
        if failed:
            name, fault = failed[0]
            _verdicts[gpu] = (
                f"{gpu} failed its check against the CPU ({name}: {fault[:200]}); "
                "gpu-dr doctor tells more"
            )
        _remember(gpu, passed=not failed)
        return results


def _record(gpu: str) -> Path:
    from platformdirs import user_cache_path

    kernels = [path.read_bytes() for path in sorted(KERNEL_FOLDER.glob("*.cu*"))]
    digest = hashlib.sha256(repr((gpu, __version__, _CHECKS_VERSION, kernels)).encode()).hexdigest()
    return user_cache_path("gpu_dr", appauthor=False) / f"checked-{digest[:24]}"


def _passed_before(gpu: str) -> bool:
    with suppress(OSError):
        return _record(gpu).is_file()
    return False


def _remember(gpu: str, passed: bool) -> None:
    """A failure may pass, as when the GPU was full, so it is not kept."""
    record = _record(gpu)
    with suppress(OSError):  # with a read-only home, each process checks anew
        record.unlink(missing_ok=True)
        if passed:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(gpu, encoding="utf-8")
