"""The ticks for which a stone is held, under controls that are known ahead.

A CPU takes them one by one. A GPU goes from contact to contact, as a roll does, and for a fixed number of contacts.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_native import hardware
from envs_native.batch_last import batch_last
from envs_native.curling import gliding, rules
from envs_native.curling.rules import Game
from envs_native.trees import select

GPU_CONTACTS_IN_LOOK = 4
GPU_CONTACTS_IN_DELIVERY = 14


def slide(game: Game, controls: Array, views: int) -> tuple[Game, Array, Array]:
    """A fresh stone through `controls` [ticks, 2].

    Also, after each of the last `views` ticks, the offsets [views, 8, 2] of the stones from it, and its heading.
    """
    if hardware.on_gpu():
        return _by_contacts(game, controls, True, GPU_CONTACTS_IN_LOOK, views)

    def move(game: Game, control: Array) -> tuple[Game, tuple[Array, Array]]:
        game = rules.move(game, control, jnp.zeros(()), close_jump=True)
        return game, (game.position - game.place, game.heading)

    game, poses = jax.lax.scan(move, game, controls)
    offsets, headings = poses
    return game, offsets[-views:], headings[-views:]


def deliver(game: Game, controls: Array, close_jump: bool) -> Game:
    """From `game.tick` on through `controls` [ticks, 2], until the stone is released or they run out."""
    if hardware.on_gpu():
        return select(game.released, game, _by_contacts(game, controls, close_jump, GPU_CONTACTS_IN_DELIVERY, 0)[0])

    def held(game: Game) -> Array:
        return ~game.released & (game.tick < len(controls))

    return jax.lax.while_loop(held, lambda game: rules.move(game, controls[game.tick], jnp.zeros(()), close_jump), game)


def _by_contacts(game: Game, controls: Array, close_jump: bool, contacts: int, views: int) -> tuple[Game, Array, Array]:
    """It stops at the release. The game's `contacts` are then those of all its ticks."""
    ticks = jnp.arange(len(controls))
    force, turn = rules.limited(jnp.where((ticks >= game.tick)[:, None], controls, 0.0).T)
    headings = game.heading + jnp.matmul(np.tri(len(turn)), turn, precision="highest")
    start = gliding.Start(
        game.position, game.velocity, game.owner >= 0, game.current, game.tick, rules.push(force, headings)
    )
    finish = batch_last(partial(gliding.glide, close_jump=close_jump, contacts=contacts, views=views))(start)
    after = game._replace(
        **finish.stones._asdict(),
        heading=headings[finish.tick - 1],
        tick=finish.tick,
        released=finish.released,
        jumps=game.jumps + finish.jumps * (jnp.arange(2) == game.team),
        reward=jnp.zeros(2),
    )
    return after, finish.offsets, headings[len(headings) - views :]
