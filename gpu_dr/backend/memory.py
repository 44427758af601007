"""How much host memory a job may use."""

from pathlib import Path

import psutil

_CGROUP_FILES = (
    ("memory.max", "memory.current", "memory.stat", "inactive_file"),
    (
        "memory/memory.limit_in_bytes",
        "memory/memory.usage_in_bytes",
        "memory/memory.stat",
        "total_inactive_file",
    ),
)


def free_host_memory(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Free bytes, within the container's limit where there is one."""
    free = int(psutil.virtual_memory().available)
    for limit, usage, statistics, cache_key in _CGROUP_FILES:
        try:
            room = int((cgroup / limit).read_text()) - int((cgroup / usage).read_text())
            counters = dict(line.split() for line in (cgroup / statistics).read_text().splitlines())
        except (OSError, ValueError):  # no such controller, or a limit of "max"
            continue
        free = min(free, room + int(counters.get(cache_key, 0)))
    return free


def format_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"
