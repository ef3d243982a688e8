"""Pictures of JaxMARL's envs. Its own drawing goes through pyplot, prints, or needs packages that it lacks."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

from bridges.aliases import ExternalEnv
from envs_native.api import PyTree

DRAWINGS = {
    "SMAX": "battle:draw_episode",
    "HeuristicEnemySMAX": "battle:draw_episode",
    "overcooked": "kitchen:draw_classic",
    "overcooked_v2": "kitchen:draw_second_version",
}


def renderer(name: str, env: ExternalEnv) -> Callable[..., None] | None:
    """The `render` of the adapter of `env`, if it can be drawn. Matplotlib is imported only when that is called."""
    drawing = "particles:draw_episode" if name.startswith("MPE_") else DRAWINGS.get(name)

    def render(states: PyTree, path: Path, title: str = "") -> None:
        resolve_name(f"{__name__}.{drawing}")(env, states.inner, path, title)

    return render if drawing else None
