"""A figure for each of several teams."""

import jax.numpy as jnp
import numpy as np

from envs_native.api import Discrete, EnvSpec, Observation, team_step
from jaxmarl_lab import keys
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, baseline_named
from tests.probes import Probe


class Wages(Probe):
    spec = EnvSpec(3, (1,), Discrete(2), max_steps=1, teams=(1, 0, 1))

    def reset(self, key):
        return (), team_step(Observation(jnp.zeros((3, 1))))

    def step(self, key, state, action):
        return (), team_step(Observation(jnp.zeros((3, 1))), jnp.array([1.0, 5.0, 2.0]), terminated=True)


def test_each_team_has_its_return_and_in_a_match_only_the_one_that_the_policy_plays():
    env = Wages()
    random = baseline_named(env, "random")
    alone = EpisodeRunner(env, random, 2).play(None, keys.TEST, 0, 2)
    assert [(name, values.mean()) for name, values in alone.items()][:3] == [
        ("return", 5),
        ("return_team_0", 5),
        ("return_team_1", 3),
    ]
    match = EpisodeRunner(env, random, 2, opponent=random).play((None, None), keys.TEST, 0, 2)
    np.testing.assert_array_equal([match["return_team_0"][0], match["return_team_1"][0]], [[5, np.nan], [np.nan, 3]])
