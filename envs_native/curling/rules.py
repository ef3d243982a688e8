"""The rules of the competition: whose stone it is, when it is released, and who scores."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_native.curling import physics, sheet
from envs_native.curling.sheet import BUTTON, DECISIONS, RADIUS, RELEASE_LINE, STONES, STONES_PER_TEAM
from envs_native.trees import select

THROW_REWARD = 1.0
END_REWARD = 10.0
GAME_REWARD = 100.0


class Game(NamedTuple):
    """Team 0 is purple and team 1 green. Stones fill the slots in throwing order, and the last is being thrown."""

    position: Array  # [8, 2] zero in an empty slot
    velocity: Array  # [8, 2]
    owner: Array  # [8] -1 in an empty slot
    heading: Array  # degrees
    team: Array  # the thrower
    released: Array
    tick: Array  # ticks into this throw
    end: Array  # 0 or 1
    throws_left: Array  # [2] stones that have not yet appeared in this end
    score: Array  # [2]
    done: Array
    reward: Array  # [2] the competition's own, for the last tick
    contacts: Array  # [3] in the last tick: with wall faces, with posts, and between stones
    forfeits: Array  # [2] stones that were not released in time
    jumps: Array  # [2] stones that stepped over the release band within one tick

    @property
    def slot(self) -> Array:
        """The slot of the stone that is being thrown."""
        return (self.owner >= 0).sum() - 1

    @property
    def current(self) -> Array:
        """[8] marks that slot."""
        return jnp.arange(STONES) == self.slot

    @property
    def place(self) -> Array:
        """[2] where that stone is."""
        return jnp.take(self.position, self.slot, 0, mode="clip")

    @property
    def distance(self) -> Array:
        """[8] of each stone from the button; infinite for an empty slot."""
        x, y = self.position.T
        return jnp.where(self.owner >= 0, jnp.sqrt((x - BUTTON[0]) ** 2 + (y - BUTTON[1]) ** 2), jnp.inf)


def new_game() -> Game:
    """Purple's first stone, on an empty sheet."""
    zero = jnp.int32(0)
    pair = jnp.zeros(2, jnp.int32)
    no = jnp.bool_(False)
    empty = Game(
        position=jnp.zeros((STONES, 2)),
        velocity=jnp.zeros((STONES, 2)),
        owner=jnp.full(STONES, -1, jnp.int32),
        heading=jnp.zeros(()),
        team=zero,
        released=no,
        tick=zero,
        end=zero,
        throws_left=pair + STONES_PER_TEAM,
        score=pair,
        done=no,
        reward=jnp.zeros(2),
        contacts=jnp.zeros(3, jnp.int32),
        forfeits=pair,
        jumps=pair,
    )
    return _spawn(empty, zero)


def tick(game: Game, action: Array, noise: Array, *, close_jump: bool = False, fair_end_reward: bool = False) -> Game:
    """One tick of the competition's game. A game that is `done` stays as it is.

    `action` [2] is the thrower's force and turn; it is clipped to the limits, and NaN counts as 0. `noise`, from -1 to
    1, varies the damping of a roll. With `close_jump`, a stone that steps over the release band is released too. With
    `fair_end_reward`, the first end's reward goes to the team that scored, and not always to green.
    """
    moved = move(game, jnp.asarray(action, float), jnp.asarray(noise, float), close_jump)
    vx, vy = moved.velocity.T
    over = jnp.where(moved.released, (vx * vx + vy * vy < sheet.REST).all(), moved.tick >= DECISIONS)
    after = select(over, finish_throw(moved, fair_end_reward), moved)
    return select(game.done, game._replace(reward=jnp.zeros(2), contacts=jnp.zeros(3, jnp.int32)), after)


def roll_damping(noise: Array) -> Array:
    return sheet.ROLL_DAMPING + sheet.DAMPING_NOISE * noise


def limited(action: Array) -> tuple[Array, Array]:
    """The force and the turn that `action` [2, ...] gives."""
    force, turn = jnp.where(jnp.isnan(action), 0.0, action)
    return jnp.clip(force, sheet.MIN_FORCE, sheet.MAX_FORCE), jnp.clip(turn, -sheet.MAX_TURN, sheet.MAX_TURN)


def push(force: Array, heading: Array) -> Array:
    """[2, ...] what a tick adds to the held stone's velocity."""
    return force * sheet.DT * jnp.array([jnp.cos(jnp.radians(heading)), jnp.sin(jnp.radians(heading))])


def crossing(before: Array, after: Array) -> tuple[Array, Array]:
    """Whether a tick from the place `before` [2, ...] to `after` ends on the release band, and whether it jumps it."""
    past = after[1] - RELEASE_LINE
    # The walls keep a held stone within the line's length, unless it has jumped and gone round a post.
    on_line = (jnp.abs(past) <= RADIUS) & (jnp.abs(after[0] - BUTTON[0]) <= 200)
    return on_line, (before[1] - RELEASE_LINE < -RADIUS) & (past > RADIUS)


def move(game: Game, action: Array, noise: Array, close_jump: bool) -> Game:
    """A tick up to the test for release."""
    force, turn = limited(jnp.where(game.released, 0.0, action))
    heading = game.heading + turn
    damping = jnp.where(game.released, roll_damping(noise), sheet.HELD_DAMPING)
    position, velocity, contacts = physics.advance(game.position, game.velocity, game.owner >= 0, damping)
    velocity = velocity + jnp.where(game.current[:, None], push(force, heading), 0.0)
    moved = game._replace(position=position, velocity=velocity, heading=heading, contacts=contacts, tick=game.tick + 1)
    on_line, jumped = crossing(game.place, moved.place)
    jumped &= ~game.released
    return moved._replace(
        released=game.released | on_line | (jumped & close_jump),
        jumps=game.jumps + (jumped & (jnp.arange(2) == game.team)),
        reward=jnp.zeros(2),
    )


def roll(game: Game, noise: Array) -> Game:
    """The ticks of a released stone until all are at rest, at once. `noise` has an entry for each that it may take."""
    stones, ticks = physics.roll(game.position, game.velocity, game.owner >= 0, roll_damping(noise))
    return select(game.released, game._replace(**stones._asdict(), tick=game.tick + ticks), game)


def points(game: Game) -> Array:
    """[2] what each team would score if the end closed now."""
    own = jnp.where(game.owner == jnp.arange(2)[:, None], game.distance, jnp.inf)
    return (own < own.min(-1)[::-1, None]).sum(-1, dtype=jnp.int32)


def finish_throw(game: Game, fair_end_reward: bool = False) -> Game:
    """Take away a stone that was never released, score the end if it is complete, and bring on the next stone."""
    teams = jnp.arange(2)
    game = _remove(game, game.current & ~game.released)
    game = game._replace(forfeits=game.forfeits + (~game.released & (teams == game.team)))
    closest = jnp.where(jnp.arange(STONES) == game.distance.argmin(), game.owner, 0).sum()
    scored = points(game)
    complete = ~game.throws_left.any()
    score = game.score + complete * scored
    done = complete & (game.end == 1)
    for_end = END_REWARD * (scored > 0 if fair_end_reward else teams == 1)
    reward = jnp.where(complete, for_end, THROW_REWARD * (teams == closest))
    reward = jnp.where(done, GAME_REWARD * (score > score[::-1]), reward)
    game = game._replace(score=score, done=done, reward=reward)
    cleared = _remove(game, jnp.full(STONES, complete))
    throws_left = jnp.where(complete, STONES_PER_TEAM, game.throws_left)
    going_on = cleared._replace(end=game.end + complete, throws_left=throws_left)
    next_team = jnp.where(complete, 1, 1 - game.team)
    return select(done, game, _spawn(going_on, next_team))


def _remove(game: Game, slots: Array) -> Game:
    position = jnp.where(slots[:, None], 0.0, game.position)
    velocity = jnp.where(slots[:, None], 0.0, game.velocity)
    return game._replace(position=position, velocity=velocity, owner=jnp.where(slots, -1, game.owner))


def _spawn(game: Game, team: Array) -> Game:
    slot = jnp.arange(STONES) == (game.owner >= 0).sum()
    return game._replace(
        position=jnp.where(slot[:, None], jnp.array(sheet.SPAWN), game.position),
        owner=jnp.where(slot, team, game.owner),
        heading=jnp.zeros(()) + sheet.SPAWN_HEADING,
        team=team,
        released=jnp.bool_(False),
        tick=jnp.int32(0),
        throws_left=game.throws_left - (jnp.arange(2) == team),
    )
