"""What a notebook can do without a run folder, and with parts of its own."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxmarl_lab
from jaxmarl_lab import InputError, make_algorithm, make_env, make_train
from jaxmarl_lab.algos import PPO, QLearning
from jaxmarl_lab.config import compose, sources
from jaxmarl_lab.storage.tables import read_table
from jaxmarl_lab.trees import named_leaves, take
from tests import probes
from tests.algos.helpers import mean_return
from tests.algos.test_apg import Glide
from tests.algos.test_imitation import Follow
from tests.algos.test_routing_learners import Neighbourly
from tests.helpers import TOY

KEY = jax.random.key(0)


class Normed(nn.Module):
    @nn.compact
    def __call__(self, features):
        return nn.relu(nn.LayerNorm()(nn.Dense(12)(features)))


class Remembering(nn.OptimizedLSTMCell):
    features: int = 16


class Batched(nn.Module):
    @nn.compact
    def __call__(self, features):
        return nn.BatchNorm(use_running_average=False)(features)


class Dropping(nn.Module):
    @nn.compact
    def __call__(self, features, train):
        return nn.Dropout(0.5, deterministic=not train)(features)


class Flat(nn.Module):
    def __call__(self, features):
        return features.reshape(1, -1)


class MyQ(QLearning):
    pass


class MyPPO(PPO):
    class Config(PPO.Config):
        lr: float = 0.5


@pytest.mark.slow
def test_the_pure_run_ends_with_the_weights_of_the_runner():
    keys = {"steps": 600, "overrides": {"algo.hidden": 8, "algo.network": "mlp", "algo.warmup_steps": 100}}
    run = jaxmarl_lab.fit("vdn", "two_step", seed=3, seeds=2, eval_every=48, quiet=True, **keys)
    result = jax.jit(jax.vmap(make_train("vdn", "two_step", **keys)))(jax.vmap(jax.random.key)(jnp.array(run.seeds)))
    for place, seed in enumerate(run.seeds):
        last = run.policy(seed, "latest").params
        jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5), take(result.params, place), last)
    logged = read_table(run.path / "train.csv")
    for name in ("step", "td_loss"):
        np.testing.assert_allclose(result.metrics[name].T.reshape(-1), logged[name], rtol=1e-4)


def test_a_pure_run_can_be_mapped_over_a_traced_key():
    whole_run = make_train(
        overrides={key: value for key, value in TOY.items() if key.startswith(("algo", "env"))}, steps=10
    )
    dials = jax.vmap(lambda rate: whole_run(jax.random.PRNGKey(0), {"rate": rate}).params["dial"])(
        jnp.array([0.1, 0.3])
    )
    np.testing.assert_allclose(dials, [1, 3], atol=0.02)
    with pytest.raises(InputError, match="explode_above is not traced"):
        whole_run(KEY, {"explode_above": 1})


@pytest.mark.parametrize(
    ("keys", "message"), [({"seeds": 2}, "seeds has no effect"), ({"env": probes.Hosted}, "runs outside JAX")]
)
def test_what_a_pure_run_cannot_do_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        make_train("ippo", **keys)


LEARNERS = {
    "qmix": ("two_step", {}),
    "coma": ("two_step", {}),
    "ippo": ("two_step", {"algo.share_parameters": False}),
    "dgn": ("two_step", {}),
    "maddpg": ("two_step", {}),
    "maven": ("two_step", {}),
    "pqn": ("two_step", {}),
    "happo": ("two_step", {}),
    "mat": ("two_step", {}),
    "isac": ("two_step", {}),
    "selfplay": (probes.Outguess, {}),
    "link_pg": (Neighbourly, {}),
    "apg": (Glide, {"algo.rollout_steps": 4}),
    "bc": (Follow, {}),
    "magail": (Follow, {"algo.rollout_steps": 8}),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "ippo")) for name in LEARNERS])
def test_each_loss_runs_on_a_batch_of_its_own_and_trains_a_users_network(name):
    env, keys = LEARNERS[name]
    algorithm = make_algorithm(name, env, keys | {"algo.network": Normed})

    @jax.jit
    def descend():
        def step(params, _):
            (loss, _), gradient = jax.value_and_grad(algorithm.loss, has_aux=True)(params, batch, None, first)
            return optax.tree.add_scale(params, -0.001 / optax.tree.norm(gradient), gradient), (loss, gradient)

        first = algorithm.init_params(KEY)
        batch = algorithm.collect_batch(first, KEY, 7)
        return jax.lax.scan(step, first, length=3)[1], algorithm.loss(first, batch)[0]

    (losses, gradients), alone = descend()
    assert np.isfinite(losses).all() and losses[1] < losses[0] == pytest.approx(float(alone), abs=1e-5)
    assert any(leaf[-1].any() for path, leaf in named_leaves(gradients, "/").items() if "LayerNorm_0/scale" in path)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "keys"), [("ippo", {}), ("vdn", {"algo.share_parameters": False})])
def test_a_users_recurrent_cell_remembers_within_an_episode(algo, keys):
    keys = keys | {"algo.network": Remembering, "algo.lr": 0.01, "algo.rollout_steps": 8}
    params = jax.jit(make_train(algo, probes.Recall, steps=40_000, overrides=keys))(KEY).params
    algorithm = make_algorithm(algo, probes.Recall, keys)
    assert mean_return(algorithm, params) == 1  # half that without a memory
    assert algorithm.config.network == f"{__name__}:Remembering"


@pytest.mark.parametrize(
    ("algo", "network", "message"),
    [
        ("ippo", "lstm", "should be mlp, gru"),
        ("ippo", "nowhere:Net", "cannot be imported"),
        ("ippo", "tests.probes:Dial", "subclass of flax"),
        ("ippo", "flax.linen:Dense", "give its fields defaults"),
        ("ippo", Batched, "changes its variables while it acts"),
        ("ippo", Dropping, "draws random numbers"),
        ("ippo", Flat, "should map"),
        ("dgn", Remembering, "is recurrent"),
    ],
)
def test_a_network_that_cannot_serve_is_refused(algo, network, message):
    with pytest.raises(InputError, match=message):
        jaxmarl_lab.fit(algo, "two_step", overrides={"algo.network": network})


def test_an_algorithm_has_the_presets_of_its_env_built_or_named():
    preset = compose.compose({"algo.name": "vdn", "env.name": "two_step"}).algo.settings
    for env in ("two_step", make_env("two_step")):
        config = make_algorithm("vdn", env, {"algo.tau": 0.5}).config
        assert (config.mixer, config.lr, config.epsilon_end, config.tau) == ("vdn", preset.lr, 1.0, 0.5)
    assert make_algorithm("vdn", probes.Whisper()).config.epsilon_end == 0.05


def test_a_subclass_keeps_the_presets_of_its_learner_but_not_over_its_own_defaults():
    def config(**keys):
        return compose.compose(sources.flatten(keys))

    assert config(algo=MyQ).algo.settings == config(algo="qmix").algo.settings
    named = config(algo="vdn", **{"algo.target": f"{__name__}:MyQ"}).algo
    assert (named.kind, named.settings) == (MyQ, config(algo="vdn").algo.settings)
    assert (config(algo=MyPPO).algo.settings.gamma, config(algo=MyPPO).algo.settings.lr) == (0.9, 0.5)
    with pytest.raises(InputError, match="no subclass"):
        config(algo="ippo", **{"algo.target": f"{__name__}:MyQ"})


@pytest.mark.slow
def test_trajectories_are_the_test_episodes_with_their_attention(trained):
    episodes, final = trained.trajectories(3), read_table(trained.path / "final_episodes.csv")
    np.testing.assert_allclose(
        [one.timestep.reward.sum() for one in episodes], final["return"][final["seed"] == 5][:3], rtol=1e-4
    )
    state, timestep, action, attention = episodes[0]
    assert attention.shape == (len(action), 2, 2, 6, 6) and len(state.position) == len(action) + 1
    np.testing.assert_allclose(attention.sum(-1), 1, atol=1e-5)
    graph = take(timestep.obs.graph, 0)
    listed = np.eye(6, dtype=bool) | (jax.nn.one_hot(graph.neighbours, 6) * graph.mask[..., None]).any(1)
    assert graph.mask.any() and ((attention[0] > 0) == listed).all()
    after = trained.policy().algorithm.env.step(KEY, jax.device_put(take(state, 2)), action[2])[0]
    np.testing.assert_allclose(after.position, state.position[3], atol=1e-4)
