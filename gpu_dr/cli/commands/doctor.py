"""gpu-dr doctor"""

import platform
from collections.abc import Iterator

from gpu_dr import __version__
from gpu_dr.errors import DeviceError

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "h5py", "tifffile")
_OPTIONAL = ("cupy", "cuml", "cuvs", "pylibraft", "dask")


def command() -> None:
    """Show what is installed and which device is used, and check the GPU against the CPU."""
    from gpu_dr.backend import cuda, first_use, rapids
    from gpu_dr.backend.device import select_device
    from gpu_dr.backend.memory import format_bytes

    for label, text in _installed():
        _show(label, text)
    results = {}
    if obstacle := cuda.driver_obstacle():
        _show("GPU", f"none: {obstacle}")
        _show("Checks", "none, as there is no GPU")
    else:
        _show("GPU", cuda.describe())
        results = first_use.check(cuda.describe())
        for name, fault in results.items():
            _show("Check", f"{name}: {f'FAILED: {fault}' if fault else 'agrees with the CPU'}")
    n_failed = sum(map(bool, results.values()))
    reason = obstacle or ("the GPU failed its check" if n_failed else None)
    device = select_device("cpu" if reason else "auto")
    _show("Device", f"{device.name}, because {reason or device.reason}")
    for line in rapids.describe() if device.is_gpu else ["not used on the CPU"]:
        _show("RAPIDS", line)
    _show("Budget", format_bytes(device.memory_limit))
    if n_failed:
        raise DeviceError(
            f"{n_failed} of {len(results)} checks failed, so jobs run on the CPU. "
            "Check that the CuPy extra matches the driver's CUDA version."
        )


def _show(label: str, text: str) -> None:
    print(f"{label:<14}{text}", flush=True)


def _installed() -> Iterator[tuple[str, str]]:
    from importlib import metadata

    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import threadpool_info

    from gpu_dr.backend.memory import format_bytes, free_host_memory
    from gpu_dr.backend.threads import thread_count

    yield "gpu_dr", __version__
    yield "Python", f"{platform.python_version()} on {platform.platform()}"
    versions = {str(found.name).lower(): found.version for found in metadata.distributions()}
    for library in (*_LIBRARIES, *_OPTIONAL):
        builds = [  # GPU builds carry a suffix, and two builds of one library break each other
            version if name == library else f"{version} ({name})"
            for name, version in versions.items()
            if name == library or (library in _OPTIONAL and name.startswith(f"{library}-cu"))
        ]
        yield library, ", ".join(builds) or "not installed"
    for pool in threadpool_info():
        if pool["user_api"] == "blas":
            tuning = f" for {pool['architecture']}" if pool.get("architecture") else ""
            yield "BLAS", f"{pool['internal_api']} {pool['version']}{tuning}"
    yield "CPU", f"{thread_count()} threads, {format_bytes(free_host_memory())} of memory free"
