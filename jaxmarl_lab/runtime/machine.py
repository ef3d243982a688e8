"""Whether a run fits the machine's memory and disk."""

import os
import shutil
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


def free_on_device() -> int:
    """Bytes that JAX's first device can still give; for a CPU, those of the host."""
    stats = jax.local_devices()[0].memory_stats() or {}
    return stats["bytes_limit"] - stats["bytes_in_use"] if "bytes_limit" in stats else free_memory()


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class TooLarge(InputError):
    """A run does not fit this machine."""


def program_bytes(program: jax.stages.Compiled) -> int:
    """What one call needs beyond its arguments."""
    memory = program.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes if memory else 0


def refuse_if_too_large(
    state_bytes: int, working: int, advice: str, folder: Path, devices: int = 1, share: float = 1.0
) -> None:
    """`state_bytes` is what checkpoints hold of all seeds, and `working` what this host needs while it trains."""
    device = jax.local_devices()[0]
    stats = device.memory_stats() if device.platform != "cpu" else None
    # Saving and restoring hold one more copy of this host's `share` of the state.
    needs = [("memory", int(share * state_bytes) * 2 if stats else working + int(share * state_bytes), free_memory())]
    if stats and "bytes_limit" in stats:
        needs.append((f"memory on the {device.device_kind}", working // devices, free_on_device()))
    disk = next(path for path in (folder, *folder.parents) if path.exists())
    held = sum(file.stat().st_size for file in folder.glob("checkpoints/**/*") if file.is_file())
    needs.append((f"disk for checkpoints in {disk}", (KEPT + 1) * state_bytes, shutil.disk_usage(disk).free + held))
    for need in needs:
        refuse_if_short(*need, advice)


def refuse_if_short(what: str, needed: int, free: int, advice: str) -> None:
    if needed > free:
        raise TooLarge(f"This run needs about {_size(needed)} of {what}, and {_size(free)} is free. {advice}")


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
