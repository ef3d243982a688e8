"""Pictures of Overcooked. Both versions are drawn from the encoding of the second."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Rectangle, RegularPolygon

from bridges.aliases import ExternalEnv, ExternalState
from envs_native.rendering import save_episode, titled_axes

FLOOR, COUNTER, HATCH, POT, RECIPE, BUTTON, PLATES, FIRST_PILE = 0, 1, 4, 5, 6, 7, 9, 10
PLATE, COOKED, ONION = 1, 2, 4  # an item's bits; after them, each ingredient is counted in two
SOUP = PLATE | COOKED | 3 * ONION
TILES = {FLOOR: "#f5efe2", HATCH: "#2e9e4f", POT: "#30343a", RECIPE: "#8a5a2b", BUTTON: "#b5483c"}
COUNTER_COLOUR = "#9aa0a8"
INGREDIENTS = ("#f2c200", "#1d7a34", "#9b3fd1", "#29c4d6", "#e8552d")
COOKS = ("#d1232a", "#1f66b5", "#2e9e4f", "#9b3fd1")
FACING = ((0, -1), (0, 1), (1, 0), (-1, 0))  # up, down, right and left, as x and y
HEAP = ((-0.14, 0.09), (0.14, 0.09), (0.0, -0.15))
# The classic version's objects: wall, onion, onion pile, plate, plate pile, goal, pot and dish.
CLASSIC_TILES = {2: COUNTER, 3: COUNTER, 4: FIRST_PILE, 5: COUNTER, 6: PLATES, 7: HATCH, 8: POT, 9: COUNTER}
CLASSIC_ITEMS = {3: ONION, 5: PLATE, 9: SOUP}
EMPTY_POT, FULL_POT = 23, 20  # its status falls by one with each onion, and then with each step of cooking


class Kitchen(NamedTuple):
    """Every leaf begins with time."""

    tiles: np.ndarray  # [height, width]
    items: np.ndarray  # [height, width]
    timers: np.ndarray  # [height, width] steps of cooking left
    cooks: np.ndarray  # [agents, 2] x and y
    facing: np.ndarray  # [agents]
    held: np.ndarray  # [agents]


def draw_classic(env: ExternalEnv, states: ExternalState, path: Path, title: str) -> None:
    pad = (states.maze_map.shape[1] - env.height) // 2
    objects, _, status = np.moveaxis(states.maze_map[:, pad:-pad, pad:-pad].astype(int), -1, 0)
    tiles = _translated(objects, CLASSIC_TILES)
    in_pot = ONION * np.minimum(EMPTY_POT - status, 3) + COOKED * (status == 0)
    items = np.where(tiles == POT, in_pot, _translated(objects, CLASSIC_ITEMS))
    timers = np.where((tiles == POT) & (status < FULL_POT), status, 0)
    held = _translated(states.agent_inv, CLASSIC_ITEMS)
    _draw(Kitchen(tiles, items, timers, states.agent_pos, states.agent_dir_idx, held), path, title)


def draw_second_version(env: ExternalEnv, states: ExternalState, path: Path, title: str) -> None:
    tiles, items, extra = np.moveaxis(states.grid, -1, 0)
    shows_recipe = (tiles == RECIPE) | ((tiles == BUTTON) & (extra > 0))
    items = np.where(shows_recipe, states.recipe[:, None, None], items)
    agents = states.agents
    cooks = np.stack([agents.pos.x, agents.pos.y], -1)
    _draw(Kitchen(tiles, items, np.where(tiles == POT, extra, 0), cooks, agents.dir, agents.inventory), path, title)


def _translated(codes: np.ndarray, table: dict[int, int]) -> np.ndarray:
    return np.select([codes == code for code in table], list(table.values()))


def _draw(episode: Kitchen, path: Path, title: str) -> None:
    steps, height, width = episode.tiles.shape
    figure, axes = titled_axes(title, height / width)
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    for (y, x), tile in np.ndenumerate(episode.tiles[0]):
        axes.add_artist(
            Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=TILES.get(tile, COUNTER_COLOUR), edgecolor="white")
        )
        if tile >= PLATES:
            supply = PLATE if tile == PLATES else ONION << 2 * (tile - FIRST_PILE)
            for offset in HEAP:
                _item(axes, np.add((x, y), 1.4 * np.array(offset)), supply, 0.6 if tile == PLATES else 1.0)
    fixed = len(axes.patches)

    def show(step: int, moving: bool) -> None:
        for artist in (*axes.patches[fixed:], *axes.texts):
            artist.remove()
        now = Kitchen(*(leaf[step] for leaf in episode))
        for y, x in np.argwhere(now.items):
            _item(axes, np.array([x, y]), now.items[y, x])
        for y, x in np.argwhere(now.timers):
            axes.text(x + 0.44, y - 0.44, str(now.timers[y, x]), color="white", ha="right", va="top", fontsize=9)
        for number, (place, facing, held) in enumerate(zip(now.cooks, now.facing, now.held, strict=True)):
            ahead = np.array(FACING[facing])
            angle = np.arctan2(ahead[1], ahead[0]) - np.pi / 2
            colour = COOKS[number % len(COOKS)]
            axes.add_artist(Circle(place, 0.27, color=colour))
            axes.add_artist(RegularPolygon(place + 0.2 * ahead, 3, radius=0.26, orientation=angle, color=colour))
            _item(axes, place, held, 0.55)
        axes.set_title(f"step {step}", fontsize=10)

    save_episode(figure, show, steps - 1, path, milliseconds=150)


def _item(axes: Axes, centre: np.ndarray, item: int, size: float = 1.0) -> None:
    """A plate is white, and a soup that is ready has a brown base."""
    if item & PLATE:
        axes.add_artist(Circle(tuple(centre), 0.36 * size, facecolor="white", edgecolor="#555555"))
    if item & COOKED:
        axes.add_artist(Circle(tuple(centre), 0.3 * size, color="#b8742a"))
    kinds = [kind for kind in range(12) for _ in range((int(item) >> 2 * (kind + 1)) & 3)]
    for kind, offset in zip(kinds, HEAP if len(kinds) > 1 else [(0.0, 0.0)], strict=False):
        colour = INGREDIENTS[kind % len(INGREDIENTS)]
        place = centre + size * np.array(offset)
        axes.add_artist(Circle(tuple(place), 0.14 * size, facecolor=colour, edgecolor="#555555", linewidth=0.5))
