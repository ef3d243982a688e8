"""PettingZoo-style envs that can be told to misbehave. Workers import this, so it must not import JAX."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Pair:
    """Each earns 1 for copying the cue. "small" has a mask and leaves after one step; "large" has three.

    `fault` happens on every step after a process's first `after`, and only while the file `trigger`, if given, exists.
    `pids` is a folder in which to note each process.
    """

    possible_agents = ("small", "large")
    steps_in_process = 0

    def __init__(self, fault=None, trigger=None, pids=None, after=0):
        self.after = after
        self.fault = fault
        self.trigger = trigger
        self.pids = pids
        if pids:
            assert "jax" not in sys.modules
            Path(pids, str(os.getpid())).touch()

    def observation_space(self, agent):
        if agent == "large":
            return spaces.Box(-1, 1, (2, 2))
        return spaces.Dict({"observation": spaces.Discrete(2), "action_mask": spaces.MultiBinary(3)})

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "small" else spaces.Discrete(4, start=10)

    def reset(self, seed=None):
        self.random = np.random.default_rng(seed)
        self.time = 0
        self.agents = list(self.possible_agents)
        return self._observe(), {}

    def step(self, actions):
        Pair.steps_in_process += 1
        is_due = Pair.steps_in_process > self.after and (self.trigger is None or Path(self.trigger).exists())
        if self.fault and is_due:
            self._misbehave()
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        self.time += 1
        rewards = {agent: float(action % 10 == self.cue) for agent, action in actions.items()}
        seen = self._observe()
        ended = {agent: agent == "small" for agent in actions}
        cut = dict.fromkeys(actions, self.time == 3)
        self.agents = ["large"] * (self.time < 3)
        return seen, rewards, ended, cut, {}

    def close(self):
        if self.fault == "raise":
            raise BrokenPipeError

    def _observe(self):
        self.cue = int(self.random.integers(2))
        small = {"observation": self.cue, "action_mask": np.array([1, 1, 0])}
        seen = {"small": small, "large": np.array([[0, 0], [2 * self.cue - 1, self.time / 4]])}
        return {agent: seen[agent] for agent in self.agents}

    def _misbehave(self):
        print("about to fail")
        if self.fault == "raise":
            raise KeyError("no such runway")
        if self.fault == "garble":
            self.time = np.nan
            return
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        child = subprocess.Popen(["sleep", "600"])
        Path(self.pids, str(child.pid)).touch()
        Path("stalled").touch()
        ctypes.PyDLL(None).sleep(600)  # which holds up every thread


ACTIONS = {
    "discrete": spaces.Discrete(3),
    "multi": spaces.MultiDiscrete([3, 2], start=[1, 0]),
    "binary": spaces.MultiBinary(2),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
    "positive": spaces.Box(0, np.inf, (1,)),
    "integer": spaces.Box(0, 9, (1,), np.int64),
    "text": spaces.Text(3),
}
OBSERVATIONS = {
    "stripes": (spaces.Box(0, 255, (100, 40, 3), np.uint8), np.tile(np.uint8([[0], [204]]), (100, 20, 3))),
    "grid_and_flag": (spaces.Tuple([spaces.Box(0, 5, (1, 2, 1)), spaces.Discrete(2)]), ([[[3], [4]]], 1)),
    "ones": (spaces.Box(0, 1, (2, 3)), np.ones((2, 3))),
    "binary_grid": (spaces.Box(0, 1, (2, 2, 1), np.uint8), np.ones((2, 2, 1), np.uint8)),
    "picture": (spaces.Box(0, 255, (2, 2, 1), np.uint8), np.full((2, 2, 1), 51, np.uint8)),
    "nested": (spaces.Tuple([spaces.Box(0, 255, (2, 1), np.uint8)]), (np.full((2, 1), 51, np.uint8),)),
    "mask_outside": (spaces.MultiDiscrete([2, 2]), {"observation": (0, 1), "action_mask": [0, 1, 1]}),
    "mask_in_parts": (spaces.Discrete(2), {"observation": 0, "action_mask": ([1, 0, 1], [0, 1])}),
    "transposed": (spaces.Box(0, 1, (2, 3)), np.ones((3, 2))),
}
REWARDS = {
    "constant": lambda one, other: (1.0, 1.0),
    "own": lambda one, other: (one, other),
    "shared": lambda one, other: (one + other, one + other),
    "zero_sum": lambda one, other: (one - other, other - one),
}


class Plain:
    """Five steps, with the spaces and rewards of these names. Its state is what its agents see."""

    possible_agents = ("a", "b")

    def __init__(self, actions="discrete", observations="ones", rewards="constant", mistake=None, **options):
        self.actions = ACTIONS[actions]
        self.space, self.seen = OBSERVATIONS[observations]
        self.rewards = REWARDS[rewards]
        self.mistake = mistake
        self.length = options.get("length", 5)

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return self.actions

    def state(self):
        return self.seen if isinstance(self.seen, np.ndarray) else None

    def reset(self, seed=None):
        self.time = 0
        self.agents = list(self.possible_agents)
        if self.mistake == "state_attribute":
            self.state = {}
        return dict.fromkeys(self.agents, self.seen), {}

    def step(self, actions):
        assert all(self.actions.contains(action) for action in actions.values())
        self.time += 1
        values = self.rewards(
            *(float(np.ravel(action) @ 10 ** np.arange(np.size(action))) for action in actions.values())
        )
        seen = dict.fromkeys(self.agents, self.seen)
        rewards = dict(zip(self.agents, values, strict=True))
        match self.mistake:
            case "keys":
                rewards = dict(enumerate(values))
            case "vector_reward":
                rewards["a"] = np.ones(2)
            case "missing_obs" if self.time == 3:
                del seen["a"]
            case "print":
                print("x" * 100_000, "step", self.time)
        cut = dict.fromkeys(self.agents, self.time == self.length)
        self.agents = self.agents * (self.time < self.length)
        return seen, rewards, {}, cut, {}

    def close(self):
        """There is nothing to release."""


def forwarding(**kwargs):
    from mpe2 import simple_tag_v4

    return simple_tag_v4.parallel_env(**kwargs)


class Tuples(gymnasium.Env):
    """The team earns the sum of the actions. The second agent has a mask, and leaves after one step."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)
    observation_space = spaces.Tuple([spaces.Box(0, 1, (2, 4, 4))] * 2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, seed=None, options=None):
        self.earned = 0
        return np.ones((2, 2, 4, 4)), {"action_mask": [[1, 1], [0, 1]]}

    def step(self, actions):
        self.earned += sum(actions)
        return np.ones((2, 2, 4, 4)), sum(actions), [False, True], False, {}

    def render(self):
        return np.full((6, 6, 3), (40 * self.earned, 0, 0), np.uint8)


gymnasium.register("Tuples-v0", Tuples, max_episode_steps=3)
