"""Tiny envs with known answers, and a toy algorithm."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bridges import batched_host_call
from envs_native import Box, Discrete, EnvSpec, Observation, TimeStep, team_step
from jaxmarl_lab.algos import Algorithm, AlgorithmConfig


def timestep(features, reward, *, acting=None, terminated=False, truncated=False, action_mask=None):
    agents = len(features)
    terminated = jnp.broadcast_to(terminated, agents)
    return TimeStep(
        Observation(jnp.asarray(features, float), action_mask),
        jnp.broadcast_to(jnp.asarray(reward, float), agents),
        ~terminated,
        ~terminated if acting is None else acting & ~terminated,
        terminated,
        jnp.asarray(truncated),
    )


class Probe:
    def metrics(self, state):
        return {}


class Endless(Probe):
    """Pays 1 a step until time is up, so its value is 1 / (1 - gamma). Only action 1 is available."""

    spec = EnvSpec(num_agents=1, features=(1,), action=Discrete(2), max_steps=2)

    def reset(self, key):
        return jnp.int32(0), timestep([[1.0]], 0.0, action_mask=jnp.array([[False, True]]))

    def step(self, key, state, action):
        reward = jnp.where(action == 1, 1.0, 100.0)
        return state + 1, timestep([[1.0]], reward, truncated=state >= 1, action_mask=jnp.array([[False, True]]))


class TakeTurns(Probe):
    """Two teams move in turn, twice each. Copying the cue earns 1, paid a step late: during the other's move."""

    spec = EnvSpec(num_agents=2, features=(2,), action=Discrete(2), max_steps=5, teams=(0, 1))

    def _show(self, turn, cue, reward):
        features = jnp.tile(jnp.array([2.0 * cue - 1, turn >= 2]), (2, 1))
        return timestep(features, reward, acting=(jnp.arange(2) == turn % 2) & (turn < 4), terminated=turn >= 5)

    def reset(self, key):
        cue = jax.random.bernoulli(key)
        return (jnp.int32(0), cue, jnp.zeros(2)), self._show(jnp.int32(0), cue, 0.0)

    def step(self, key, state, action):
        turn, cue, owed = state
        earned = ((jnp.arange(2) == turn % 2) & (action == cue)).astype(float)
        cue = jax.random.bernoulli(key)
        return (turn + 1, cue, earned), self._show(turn + 1, cue, owed)


class Whisper(Probe):
    """Each of two agents earns 1 for naming the cue that only the other sees."""

    spec = EnvSpec(num_agents=2, features=(2,), action=Discrete(2), max_steps=1)

    def reset(self, key):
        cues = jax.random.bernoulli(key, shape=(2,))
        return cues, timestep(jnp.stack([~cues, cues], -1), 0.0)

    def step(self, key, state, action):
        return state, timestep(jnp.zeros((2, 2)), action == state[::-1], terminated=True)


class Hosted(Probe):
    """Copy the cue, three times. The cue and the clock live on the host, under a handle for each copy."""

    spec = EnvSpec(num_agents=1, features=(1,), action=Discrete(2), max_steps=3)
    batches = []  # noqa: RUF012 (the size of every call, of every instance)

    def __init__(self):
        self.worlds = []
        scalar = [jax.ShapeDtypeStruct((), kind) for kind in (np.int32, np.int32, np.float32, np.int32)]
        self._call = batched_host_call(self._host, tuple(scalar))

    def _host(self, handles, noise, actions, resets):
        self.batches.append(len(handles))
        answers = []
        for handle, bits, action, reset in zip(handles, noise, actions, resets, strict=True):
            if handle < 0:
                handle = len(self.worlds)
                self.worlds.append(None)
            cue, time = (None, -1) if reset else self.worlds[handle]
            self.worlds[handle] = (bits[0] % 2, time + 1)
            answers.append((handle, bits[0] % 2, action[0] == cue, time + 1))
        return tuple(zip(*answers, strict=True))

    def step_or_reset(self, key, state, action, reset):
        handle, cue, reward, time = self._call(state, jax.random.key_data(key), action, reset)
        return handle, timestep((2.0 * cue - 1).reshape(1, 1), reward, terminated=time >= 3)

    def reset(self, key):
        return self.step_or_reset(key, jnp.int32(-1), jnp.zeros(1, jnp.int32), True)

    def step(self, key, state, action):
        return self.step_or_reset(key, state, action, False)


class Dial(Probe):
    """One continuous action, best at 1. The metric `luck` tells episodes apart."""

    spec = EnvSpec(num_agents=1, features=(1,), action=Box(1, -9.0, 9.0), max_steps=1)

    def reset(self, key):
        return jax.random.uniform(key), timestep([[0.0]], 0.0)

    def step(self, key, state, action):
        return state, timestep([[0.0]], -jnp.abs(action[:, 0] - 1), terminated=True)

    def metrics(self, state):
        return {"luck": state}


class DrifterConfig(AlgorithmConfig):
    traced = ("rate",)
    rate: float = 0.1
    explode_above: float = 2.0


class DrifterState(NamedTuple):
    params: dict
    key: jax.Array


class Drifter(Algorithm):
    """Turns the dial by `rate` each iteration. It counts its steps in its carry. At step 7, unlucky seeds go NaN."""

    Config = DrifterConfig

    def init_params(self, key):
        return {"dial": jnp.zeros(()), "fate": jax.random.uniform(key)}

    def init(self, key, params, hyper):
        return DrifterState(params, key)

    def iterate(self, state, hyper, clock):
        key, noise_key = jax.random.split(state.key)
        doomed = (state.params["fate"] > self.config.explode_above) & (clock.step == 6)
        dial = state.params["dial"] + hyper["rate"] + 1e-3 * jax.random.uniform(noise_key)
        params = {**state.params, "dial": jnp.where(doomed, jnp.nan, dial)}
        return DrifterState(params, key), {"loss": (dial - 1) ** 2, "progress": clock.step / clock.horizon}

    def initial_carry(self, key):
        return jnp.int32(0)

    def act(self, params, key, carry, timestep):
        return carry + 1, params["dial"].reshape(1, 1)


class Recall(Probe):
    """Two agents see a cue, wait a step, and each earn the team 0.5 for naming it; without memory, half that."""

    spec = EnvSpec(num_agents=2, features=(3,), action=Discrete(2), max_steps=3, min_steps=3, pooling="mean")

    def _show(self, time, cue, reward):
        features = jnp.tile(jnp.array([(time == 0) * (2.0 * cue - 1), time == 1, time == 2]), (2, 1))
        shown = timestep(features, reward, acting=jnp.full(2, time == 2), terminated=time >= 3)
        return shown._replace(obs=shown.obs._replace(state=jnp.append(features[0, 1:], 2.0 * cue - 1)))

    def reset(self, key):
        cue = jax.random.bernoulli(key)
        return (jnp.int32(0), cue), self._show(0, cue, 0.0)

    def step(self, key, state, action):
        time, cue = state
        return (time + 1, cue), self._show(time + 1, cue, (time == 2) * (action == cue).mean())


class Casualty(Probe):
    """The first of two agents dies after one step, and shows `junk` from then on. The team earns 1 a step for ever."""

    spec = EnvSpec(num_agents=2, features=(1,), action=Discrete(2), max_steps=3, min_steps=3, pooling="mean")

    def __init__(self, junk=0.0):
        self.junk = junk

    def reset(self, key):
        return jnp.int32(0), timestep([[1.0], [1.0]], 0.0)

    def step(self, key, state, action):
        return state + 1, timestep([[self.junk], [0.0]], 1.0, terminated=jnp.array([True, False]), truncated=state >= 2)


class Lure(Probe):
    """Action 0 earns a quarter. Action 1 earns nothing, but has a shaped reward of 1."""

    spec = EnvSpec(num_agents=1, features=(1,), action=Discrete(2), max_steps=1)

    def reset(self, key):
        return (), timestep([[1.0]], 0.0)._replace(shaping=jnp.zeros(1))

    def step(self, key, state, action):
        return (), timestep([[1.0]], (1 - action) / 4, terminated=True)._replace(shaping=action.astype(float))


class Outguess(Probe):
    """One agent against two. Twice, each sees a cue and earns 1 for naming it; the pair is paid its mean."""

    spec = EnvSpec(3, (1,), Discrete(2), max_steps=2, min_steps=2, teams=(1, 0, 1), pooling="mean")

    def _show(self, key, time, reward):
        cues = jax.random.bernoulli(key, shape=(3,))
        return (time, cues), timestep((2.0 * cues - 1)[:, None], reward, terminated=time >= 2)

    def reset(self, key):
        return self._show(key, jnp.int32(0), 0.0)

    def step(self, key, state, action):
        return self._show(key, state[0] + 1, action == state[1])


class Spot(Probe):
    """Name the half of an image that holds the spot."""

    spec = EnvSpec(1, (1,), Discrete(2), max_steps=1, image=(7, 8, 2))

    def reset(self, key):
        row, column = jax.random.randint(key, (2,), 0, jnp.array([7, 8]))
        shown = timestep([[0.0]], 0.0)
        image = jnp.zeros((1, 7, 8, 2), jnp.int8).at[0, row, column, 1].set(1)
        return (column // 4, image), shown._replace(obs=shown.obs._replace(image=image))

    def step(self, key, state, action):
        shown = timestep([[0.0]], action == state[0], terminated=True)
        return state, shown._replace(obs=shown.obs._replace(image=state[1]))


class Cells(Probe):
    """Two agents see a grid and no features. The team earns the share of them that name the column of its spot."""

    spec = EnvSpec(2, (0,), Discrete(3), max_steps=1, image=(2, 3, 2), image_scale=(1.0, 20.0), grid=True)

    def reset(self, key):
        cell = jax.random.randint(key, (), 0, 6)
        return cell, team_step(self.observation(cell))

    def step(self, key, cell, action):
        return cell, team_step(self.observation(cell), (action == cell % 3) / 2, terminated=True)

    def observation(self, cell):
        grid = jnp.zeros((6, 2), jnp.uint8).at[cell, 1].set(20).reshape(2, 3, 2)
        return Observation(jnp.zeros((2, 0)), image=jnp.stack([grid, grid]))


class Echo(Probe):
    """Only the first of three agents sees the cue. The team earns 1 if all name it."""

    spec = EnvSpec(num_agents=3, features=(1,), action=Discrete(2), max_steps=1, pooling="mean")

    def reset(self, key):
        cue = jax.random.bernoulli(key)
        return cue, timestep(jnp.array([[2.0 * cue - 1], [0], [0]]), 0.0)

    def step(self, key, state, action):
        return state, timestep(jnp.zeros((3, 1)), (action == state).all(), terminated=True)


class Aim(Probe):
    """Two agents each see a number from 2 to 4 and should say it, twice over. The team pays for its errors."""

    spec = EnvSpec(2, (1,), Box(1, 1.0, 5.0), max_steps=2, min_steps=2)

    def _show(self, key, time, reward):
        goal = jax.random.uniform(key, (2, 1), minval=2, maxval=4)
        return (time, goal), team_step(Observation(1000 * goal), reward, time >= 2)

    def reset(self, key):
        return self._show(key, jnp.int32(0), 0.0)

    def step(self, key, state, action):
        return self._show(key, state[0] + 1, -jnp.abs(action - state[1])[:, 0])


class Nim:
    """Two agents take one to three from a pile in turn, and whoever takes the last wins. The winning move leaves 4n."""

    spec = EnvSpec(2, (10,), Discrete(3), max_steps=10, teams=(0, 1), modelled=True, taught=True)

    class Model:
        noise_size = 0

        def __call__(self, features, actions, noise):
            left = features.argmax() - actions
            return jax.nn.one_hot(left, 10), (left == 0).astype(float)

    def show(self, pile, mover, reward):
        mask = jnp.tile(jnp.arange(3) < jnp.maximum(pile, 1), (2, 1))
        features = jnp.tile(jax.nn.one_hot(pile - 1, 10), (2, 1))
        acting = (jnp.arange(2) == mover) & (pile > 0)
        return (pile, mover), timestep(features, reward, acting=acting, terminated=pile <= 0, action_mask=mask)

    def reset(self, key):
        return self.show(jax.random.randint(key, (), 5, 11), jnp.int32(0), 0.0)

    def step(self, key, state, action):
        pile, mover = state
        left = pile - action[mover] - 1
        return self.show(left, 1 - mover, (left == 0) * jnp.where(jnp.arange(2) == mover, 1.0, -1.0))

    def metrics(self, state):
        return {}

    def model(self):
        return self.Model()

    def advice(self, state):
        return jax.nn.one_hot(jnp.maximum(state[0] % 4 - 1, 0), 3)
