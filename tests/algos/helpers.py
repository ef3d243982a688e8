import jax
import jax.numpy as jnp
import pytest

from jaxmarl_lab import keys
from jaxmarl_lab.config import compose
from jaxmarl_lab.evaluation.episodes import EpisodeRunner, learned
from jaxmarl_lab.training import pure
from jaxmarl_lab.trees import take

KEY = jax.random.key(0)
SMALL_DDPG = {"hidden": [16], "critic_hidden": [32, 32], "rollout_steps": 4, "updates": 4, "batch_size": 64}
SMALL_DDPG |= {"warmup_steps": 0, "replay_frames": 2000, "gamma": 0.5, "tau": 0.1, "lr": 0.005, "critic_lr": 0.01}


def slow_but(names, *fast):
    return [pytest.param(name, marks=() if name in fast else pytest.mark.slow) for name in names]


def build(name, env, **settings):
    """A learner at its class's defaults, with no preset."""
    values = {"algo.name": name} | {f"algo.{key}": value for key, value in settings.items()}
    part = compose.part("algo", values)
    return part.kind(part.settings, env)


def train(algorithm, iterations, hyper=None):
    """The last state, and the logs of every iteration. It is for the caller to jit."""
    hyper = algorithm.config.hyper() | (hyper or {})
    horizon = jnp.int32(iterations * algorithm.config.steps_per_iteration)
    state = algorithm.init(KEY, algorithm.init_params(KEY), hyper)
    return jax.lax.scan(
        lambda state, n: pure.iterate(algorithm, state, hyper, n, horizon)[:2], state, jnp.arange(iterations)
    )


def mean_return(algorithm, params, episodes=64):
    runner = EpisodeRunner(algorithm.env, learned(algorithm), episodes)
    return runner.play(take(params, None), keys.TEST, 0, episodes)["return"].mean()


def learn(algorithm, iterations=300):
    """The mean return afterwards, and the mean logs of the last tenth."""
    state, logs = jax.jit(lambda: train(algorithm, iterations))()
    last = {name: values[-iterations // 10 :].mean() for name, values in jax.device_get(logs).items()}
    return mean_return(algorithm, state.params), last
