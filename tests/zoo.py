"""A PettingZoo-style env that can be told to misbehave. Workers import it, so it must not import JAX."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from gymnasium import spaces


class Pair:
    """Each earns 1 for copying the cue. "small" has a mask and leaves after one step; "large" has three.

    While the file `trigger` exists, `fault` happens on every step. `pids` is a folder in which to note each process.
    """

    possible_agents = ("small", "large")

    def __init__(self, fault=None, trigger=None, pids=None):
        self.fault, self.trigger, self.pids = fault, trigger, pids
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
        self.random, self.time, self.agents = np.random.default_rng(seed), 0, list(self.possible_agents)
        return self._observe(), {}

    def step(self, actions):
        if self.fault and (self.trigger is None or Path(self.trigger).exists()):
            self._misbehave()
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        self.time += 1
        rewards = {agent: float(action % 10 == self.cue) for agent, action in actions.items()}
        seen = self._observe()
        ended, cut = {agent: agent == "small" for agent in actions}, dict.fromkeys(actions, self.time == 3)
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
