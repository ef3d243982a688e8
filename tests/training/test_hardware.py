"""The code paths for a GPU, run on the CPU beside the CPU's own."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxmarl_lab
from benchmarks import h100
from envs_native import hardware
from envs_native.airspace import layouts
from envs_native.airspace.config import AirspaceConfig
from envs_native.api import Discrete, EnvSpec, Graph, Observation, team_step
from jaxmarl_lab import buffers, keys, losses, rollout
from jaxmarl_lab.config import compose
from jaxmarl_lab.evaluation import episodes
from jaxmarl_lab.networks.gru import GRU
from jaxmarl_lab.networks.messages import G2ANet, GraphMessages
from jaxmarl_lab.runs.seed_runner import episodes_for
from jaxmarl_lab.runtime import machine
from jaxmarl_lab.trees import to_host
from tests.helpers import SMALL_DGN, TOY


def on_both(function, *arguments):
    results = []
    for name in ("cpu", "gpu"):
        with hardware.using(name):
            results.append(jax.tree.map(to_host, jax.jit(function)(*arguments)))
    return results


def assert_close(left, right, tolerance=1e-5):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance), left, right)


class Fuse:
    """An episode lasts 1 to 6 steps, though the spec foresees 6. It shows the steps left, and a mark of its own."""

    spec = EnvSpec(1, (2,), Discrete(2), max_steps=6, min_steps=6)

    def reset(self, key):
        draw = jax.random.uniform(key)
        state = jnp.array([1 + jnp.floor(6 * draw**2), draw])
        return state, team_step(Observation(state[None]))

    def step(self, key, state, action):
        state = state.at[0].add(-1)
        return state, team_step(Observation(state[None]), state[1:], truncated=state[0] <= 0)

    def metrics(self, state):
        return {}


def test_rollouts_begin_the_same_episodes_though_they_are_shorter_than_foreseen():
    def collect(key):
        def act(keys, carry, timestep):
            return carry, jnp.zeros((len(keys), 1), int), None

        def carry(key):
            return jax.random.uniform(key)

        return rollout.collect(Fuse(), carry, act, rollout.start(Fuse(), carry, key, 5), 21)

    cpu, gpu = on_both(collect, jax.random.key(0))
    assert cpu[1].timestep.done.sum(0).max() > rollout.spare_starts(Fuse(), 21) + 1
    assert_close(cpu, gpu, 0)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(1, 20), st.integers(0, 1000), st.floats(0, 1))
def test_returns_agree(steps, seed, lam):
    reward, value, ends, gaps = np.random.default_rng(seed).normal(size=(4, steps, 3))
    assert_close(*on_both(losses.lambda_returns, reward, ends > 1, gaps < 1, value, 0.9, lam))


def test_a_replay_draws_the_same_entries():
    draw = partial(buffers.sample_entries, shape=(50,))
    assert_close(*on_both(draw, jax.random.key(0), jnp.array([0, 3, 0, 0, 1, 5, 0])), 0)


def test_a_gru_has_the_same_gradient():
    inputs = jax.random.normal(jax.random.key(0), (5, 6, 4))
    hidden = inputs[0]
    weights = GRU(4).init(jax.random.key(1), hidden, inputs)
    gradient = jax.grad(lambda *given: (GRU(4).apply(*given, inputs[..., 0] > 1) ** 2).sum(), (0, 1, 2))
    assert_close(*on_both(gradient, weights, hidden, inputs))


@pytest.mark.parametrize("kind", ["g2anet", "dgn"])
def test_messages_have_the_same_gradient_without_a_scatter_add(kind):
    states = jax.random.normal(jax.random.key(0), (2, 3, 4))
    neighbours = jnp.array([[[1, 2], [2, 2], [0, 1]]] * 2)
    graph = Graph(jnp.ones((2, 3, 2), bool), jnp.ones((2, 3, 2)), neighbours)
    layer, others = (
        (G2ANet(True), (states[..., 0] < 1, states[..., :2])) if kind == "g2anet" else (GraphMessages(1, 2), (graph,))
    )
    weights = jax.jit(layer.init)(jax.random.key(1), states, *others)
    gradient = jax.grad(lambda states: (layer.apply(weights, states, *others) ** 2).sum())
    assert_close(*on_both(gradient, states))
    with hardware.using("gpu"):
        assert "scatter-add" not in str(jax.make_jaxpr(gradient)(states))


@pytest.mark.parametrize("aircraft", [6, layouts.capacity(AirspaceConfig(size=40))])
def test_aircraft_start_in_the_same_places(aircraft):
    spawn = partial(layouts.spawn, config=AirspaceConfig(num_aircraft=aircraft, size=40))
    assert_close(*on_both(jax.vmap(spawn), jax.random.split(jax.random.key(0), 50)), 0)


@pytest.mark.slow
def test_dgn_learns_the_same_weights_through_its_warm_up():
    overrides = {key: value for key, value in SMALL_DGN.items() if "." in key} | {"algo.tau": 0.02}  # all preset keys
    runs = [jaxmarl_lab.make_train("dgn", steps=384, hardware=name, overrides=overrides) for name in ("cpu", "gpu")]
    cpu, gpu = (jax.jit(run)(jax.random.key(0)) for run in runs)
    assert np.isnan(gpu.metrics["td_loss"]).tolist() == [True] + [False] * 5
    assert_close(cpu, gpu, 1e-3)


def fuse_runner(name, count=150):
    with hardware.using(name):
        return episodes.EpisodeRunner(Fuse(), episodes.baseline_named(Fuse(), "random"), count, seeds=2)


def test_evaluation_plays_the_same_episodes_in_one_call():
    cpu, gpu = fuse_runner("cpu"), fuse_runner("gpu")
    assert (cpu._batch, gpu._batch) == (50, 150)
    assert_close(cpu.play(None, keys.TEST, 0, 150), gpu.play(None, keys.TEST, 0, 150))
    assert_close(*(list(runner.trace(None, keys.TEST, 0, 3)) for runner in (cpu, gpu)))


def test_a_large_test_does_not_widen_every_validation():
    with hardware.using("gpu"):
        assert [episodes_for(*sizes) for sizes in ((64, 512), (4, 6), (2, 10_000), (300, 8))] == [64, 6, 1250, 300]


def test_evaluation_narrows_to_the_free_memory_or_is_refused(monkeypatch):
    wide, narrowed, refused = (fuse_runner("gpu", 4) for _ in range(3))
    expected = wide.play(None, keys.TEST, 0, 4)
    needed = sum(machine.program_bytes(program.compile()) for program in wide.lower(None))
    monkeypatch.setattr(machine, "free_on_device", lambda: needed - 1)
    assert_close(narrowed.play(None, keys.TEST, 0, 4), expected)
    assert narrowed._batch < 4
    monkeypatch.setattr(machine, "free_on_device", lambda: 10)
    with pytest.raises(machine.TooLarge, match="memory to evaluate"):
        refused.play(None, keys.TEST, 0, 4)


def test_the_key_picks_presets_and_a_run_records_what_auto_chose():
    def copies(**given):
        return compose.compose({"algo.name": "dgn", **given}).algo.settings.num_envs

    assert copies() == copies(hardware="cpu") < copies(hardware="gpu")
    assert copies(hardware="gpu", **{"algo.num_envs": 5}) == 5
    run = jaxmarl_lab.fit(overrides=TOY, out="run", quiet=True)
    jaxmarl_lab.fit(resume="run", hardware="auto", steps=22, quiet=True)
    assert "hardware: cpu" in (run.path / "config.yaml").read_text()
    with pytest.raises(jaxmarl_lab.InputError, match="hardware cannot change from cpu to gpu"):
        jaxmarl_lab.fit(resume="run", hardware="gpu")


def test_the_counter_multiplies_known_loops_and_names_the_others():
    def program(values, index):
        values = jax.lax.fori_loop(0, 7, lambda _, values: jnp.sort(values[::-1]), values)
        return jax.lax.while_loop(lambda values: values.sum() < 9, lambda values: values.at[index].add(1.0), values)

    counts = h100.count(jax.jit(program).lower(jnp.zeros(5000), jnp.zeros(9, int)).compile().as_text())
    (in_known,) = (kernels for loops, kernels in counts.kernels.items() if loops.endswith("×7"))
    assert in_known >= 7 and in_known % 7 == 0
    assert counts.waits == len(counts.open_loops) == 1
