"""How much memory a workload on the CPU may count on."""

import os
import re

from .interfaces import read_word


def free_host_bytes() -> int:
    available = re.search(r"MemAvailable:\s*(\d+)", read_word("/proc/meminfo") or "")
    half_of_all = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    free = [int(available.group(1)) * 1024 if available else half_of_all]
    # A container's limit, in cgroup 2 and in cgroup 1.
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        limit = read_word("/sys/fs/cgroup/" + name) or ""
        free += [int(limit)] if limit.isdigit() else []
    return min(free)
