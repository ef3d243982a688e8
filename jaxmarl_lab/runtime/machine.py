"""Whether a run fits the machine's memory and disk."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import jax
import psutil

from envs_native import InputError
from jaxmarl_lab.storage.checkpoints import KEPT

CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Bytes that the host can still give this process."""
    free = psutil.virtual_memory().available
    for limit in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return free


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def refuse_if_too_large(
    state_bytes: int, footprint: Mapping[str, int], seeds: int, folder: Path, devices: int = 1, hosts: int = 1
) -> None:
    """`state_bytes` is what checkpoints hold of all seeds; `footprint` is the algorithm's estimate for one."""
    keys = [f"algo.{max(footprint, key=footprint.__getitem__)}"] if footprint else []
    advice = f"Lower {' or '.join(keys + ['seeds'] * (seeds > 1)) or 'the sizes of the algorithm'}."
    working = max(state_bytes, seeds * sum(footprint.values())) // hosts
    device = jax.local_devices()[0]
    stats = device.memory_stats() if device.platform != "cpu" else None
    # Saving and restoring hold one more copy of the state on the host.
    needs = [("memory", state_bytes * 2 if stats else working + state_bytes, free_memory())]
    if stats and "bytes_limit" in stats:
        free = stats["bytes_limit"] - stats["bytes_in_use"]
        needs.append((f"memory on the {device.device_kind}", working // devices, free))
    disk = next(path for path in (folder, *folder.parents) if path.exists())
    held = sum(file.stat().st_size for file in folder.glob("checkpoints/**/*") if file.is_file())
    needs.append((f"disk for checkpoints in {disk}", (KEPT + 1) * state_bytes, shutil.disk_usage(disk).free + held))
    for need in needs:
        refuse_if_short(*need, advice)


def refuse_if_short(what: str, needed: int, free: int, advice: str) -> None:
    if needed > free:
        raise InputError(f"This run needs about {_size(needed)} of {what}, and {_size(free)} is free. {advice}")


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
