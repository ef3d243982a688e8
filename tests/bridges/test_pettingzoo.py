"""What the bridge makes of PettingZoo envs: those that PettingZoo and mpe2 ship, and users' own."""

import pkgutil
import sys
from types import SimpleNamespace

import jax
import mpe2
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from bridges.images import shrunk
from bridges.pettingzoo import PettingZoo, PettingZooConfig
from bridges.pettingzoo_metadata import own_teams
from bridges.spaces import Actions
from bridges.teams import Teams, contradiction
from envs_native import InputError
from jaxmarl_lab import evaluate, make_env

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
KEY = jax.random.key(0)
ALONE = (0, 1)
PARTICLES = {
    "simple_v3": (None, "sum"),
    "simple_spread_v4": (None, "sum"),
    "simple_reference_v3": (None, "sum"),
    "collect_treasure_v1": (None, "sum"),
    "simple_speaker_listener_v4": (None, "mean"),
    "simple_formation_v2": (None, "mean"),
    "simple_line_v2": (None, "mean"),
    "simple_push_v3": (ALONE, "sum"),
    "simple_adversary_v3": ((0, 1, 1), "mean"),
    "simple_crypto_v3": ((0, 1, 1), "mean"),
    "simple_tag_v4": ((0, 0, 0, 1), "mean"),
    "simple_world_comm_v3": ((0, 0, 0, 0, 1, 1), "mean"),
}


@pytest.fixture(autouse=True)
def short_random_play(monkeypatch):
    monkeypatch.setattr("bridges.random_play.STEPS", 100)


def made(name, **settings):
    return make_env("pettingzoo", id=name, workers=0, **settings)


def plain(**kwargs):
    return made("tests.zoo:Plain", kwargs=kwargs)


def stored(name, **kwargs):
    """As a run of format 1 has it."""
    keys = {"id": name, "kwargs": kwargs, "workers": 0, "pooling": "sum", "teams": None, "max_steps": None}
    return PettingZoo(PettingZooConfig(**PettingZooConfig.migrate(keys, run_format=1)))


def played(env, *actions):
    """The timesteps, from the reset on."""
    state, timestep = jax.jit(env.reset)(KEY)
    step = jax.jit(env.step)
    timesteps = [timestep]
    for action in actions:
        state, timestep = step(KEY, state, np.array(action))
        timesteps.append(timestep)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *timesteps)


def newest(family, name):
    """The id of PettingZoo's env of this name, whose version differs between releases."""
    package = pytest.importorskip(f"pettingzoo.{family}")
    modules = (module.name for module in pkgutil.iter_modules(package.__path__))
    return f"pettingzoo.{family}.{next(module for module in modules if module.startswith(f'{name}_v'))}"


def test_every_env_of_mpe2_has_its_teams_pooling_and_limit():
    shipped = [module.name for module in pkgutil.iter_modules(mpe2.__path__) if "_v" in module.name]
    specs = {name: made(f"mpe2.{name}").spec for name in shipped}
    assert {name: (spec.teams, spec.pooling) for name, spec in specs.items()} == PARTICLES
    assert {spec.max_steps for spec in specs.values()} == {25}


@pytest.mark.parametrize(
    ("family", "name", "needs", "kwargs", "expected"),
    [
        ("classic", "rps", "pygame", {}, (ALONE, "sum", 15)),
        ("classic", "tictactoe", "pygame", {}, (ALONE, "sum", 9)),
        ("classic", "connect_four", "pygame", {}, (ALONE, "sum", 42)),
        ("classic", "go", "pygame", {"board_size": 5}, (ALONE, "sum", 250)),
        ("classic", "chess", "chess", {}, (ALONE, "sum", 11_898)),
        ("classic", "hanabi", "pyspiel", {}, (None, "mean", 1000)),
        ("classic", "leduc_holdem", "rlcard", {}, (ALONE, "sum", 1000)),
        ("classic", "texas_holdem", "rlcard", {"num_players": 3}, ((0, 1, 2), "sum", 1000)),
        ("classic", "texas_holdem_no_limit", "rlcard", {}, (ALONE, "sum", 1000)),
        ("sisl", "pursuit", "pygame", {}, (None, "mean", 500)),
        ("sisl", "pursuit", "pygame", {"shared_reward": False, "max_cycles": 2000}, (None, "sum", 2000)),
        ("sisl", "multiwalker", "Box2D", {}, (None, "mean", 500)),
        ("butterfly", "cooperative_pong", "pygame", {}, (None, "mean", 900)),
        ("butterfly", "knights_archers_zombies", "pygame", {}, (None, "sum", 900)),
        ("butterfly", "pistonball", "pymunk", {"n_pistons": 4}, (None, "mean", 125)),
    ],
)
def test_every_env_of_pettingzoo_has_its_teams_pooling_and_limit(family, name, needs, kwargs, expected):
    pytest.importorskip(needs)
    env = made(newest(family, name), kwargs=kwargs)
    assert (env.spec.teams, env.spec.pooling, env.spec.max_steps) == expected
    assert "assumed" not in env.spec.about


@pytest.mark.parametrize(
    ("game", "players", "expected"),
    [
        ("pong_v3", 2, Teams(ALONE)),
        ("quadrapong_v4", 4, Teams((0, 1, 0, 1), "mean")),
        ("warlords_v3", 4, Teams((0, 1, 2, 3))),
        ("entombed_cooperative_v3", 2, Teams(None, "mean")),
    ],
)
def test_atari_games_have_their_teams(game, players, expected):
    atari = type("ParallelAtariEnv", (SimpleNamespace,), {"__module__": "pettingzoo.atari.base_atari_env"})
    assert own_teams(atari(metadata={"name": game}, possible_agents=range(players))) == expected


def test_cooperative_pong_shows_its_ball():
    assert played(made(newest("butterfly", "cooperative_pong")), [0, 0]).obs.image[1].max() > 100


def test_pistonball_shows_its_ball():
    pytest.importorskip("pymunk")
    image = played(made(newest("butterfly", "pistonball"))).obs.image[0]
    is_blue = (image[:, :-10] == (65, 159, 221)).all(-1)  # above the pistons
    assert (is_blue[-1].any(), is_blue[0].any()) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("kwargs", ["{}", "{terminate_on_fall:false}"])
def test_multiwalker_survives_a_fall(kwargs):
    pytest.importorskip("Box2D")
    keys = [f"env.id={newest('sisl', 'multiwalker')}", f"env.kwargs={kwargs}", "env.workers=0"]
    assert evaluate.main(["env=pettingzoo", *keys, "policy=random", "episodes=2"]) == 0


def test_a_missing_dependency_gives_the_install_command(monkeypatch):
    name = newest("butterfly", "pistonball")
    for module in [module for module in sys.modules if "pistonball" in module]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, "pymunk", None)
    with pytest.raises(InputError, match=r'needs pymunk.*pip install "pettingzoo\[butterfly\]"'):
        made(name)


def test_a_turn_based_env_has_one_agent_acting_on_each_step():
    steps = played(made("pettingzoo.classic.tictactoe_v3"), [0, 0], [0, 3], [1, 0], [0, 4], [2, 0])
    assert steps.acting[:5].tolist() == [[1, 0], [0, 1]] * 2 + [[1, 0]]
    assert steps.obs.action_mask[2].tolist() == [[0, 1, 1, 0, 1, 1, 1, 1, 1], [1] + [0] * 8]
    assert (steps.reward[-1].tolist(), steps.reward[:-1].any()) == ([1, -1], False)
    assert (steps.terminated[-1].all(), steps.truncated.any()) == (True, False)


def test_the_turn_based_form_of_a_parallel_env_is_played_in_parallel():
    forms = [played(made(f"pettingzoo.classic.rps_v2{form}"), [0, 1]) for form in ("", ":env")]
    assert [steps.reward[1].tolist() for steps in forms] == [[-1, 1]] * 2


def test_a_wrapped_env_is_still_known_and_gets_its_arguments():
    assert made("tests.zoo:forwarding", kwargs={"num_good": 2}).spec.teams == (0, 0, 0, 1, 1)


def test_keys_overrule_what_is_known_with_a_warning(caplog):
    assert made("mpe2.simple_tag_v4", teams=[0, 0, 0, 1]).spec.pooling == "mean"
    assert not caplog.text
    assert made("mpe2.simple_tag_v4", teams=[0, 0, 0, 0]).spec.about == "one team, pooling sum"
    assert "has teams [0,0,0,1], pooling mean, and is run with one team" in caplog.text
    with pytest.raises(InputError, match=r"only shorten its 25 steps; try env.kwargs=\{max_cycles:50\}"):
        made("mpe2.simple_tag_v4", max_steps=50)


@pytest.mark.parametrize(
    ("rewards", "message", "remedy"),
    [("shared", "Give env.pooling=mean", {"pooling": "sum"}), ("zero_sum", r"such as \[0,1\]", {"teams": [0, 0]})],
)
def test_a_guess_that_the_rewards_contradict_is_refused_and_a_key_is_not(rewards, message, remedy):
    with pytest.raises(InputError, match=message):
        plain(rewards=rewards)
    assert made("tests.zoo:Plain", kwargs={"rewards": rewards}, **remedy).spec.num_teams == 1


def test_a_guess_that_stands_is_stated_with_the_result(capsys):
    assert "(assumed)" in plain(rewards="constant").spec.about
    keys = ["env.id=tests.zoo:Plain", "env.kwargs={rewards:own}", "env.workers=0"]
    assert evaluate.main(["env=pettingzoo", *keys, "policy=random", "episodes=2"]) == 0
    expected = "one team, pooling sum (assumed); episodes are cut at env.max_steps=1000"
    assert expected in " ".join(capsys.readouterr().out.split())


@given(st.integers(0, 2**31), st.integers(2, 6), st.floats(0.01, 1))
def test_independent_rewards_contradict_nothing_and_a_catch_or_a_shared_reward_does(seed, agents, density):
    rng = np.random.default_rng(seed)
    own = rng.normal(size=(1000, agents)) * (rng.random((1000, agents)) < density)
    own[rng.random(own.shape) < 0.1] = np.nan
    assert contradiction(own, None, None) is None
    catches = 10.0 * (np.arange(1000) % 50 == 0)[:, None] * np.r_[np.ones(agents - 1), -1]
    catches[:, -1] -= rng.random(1000)
    assert f"agent 0 gains when agent {agents - 1} loses" in contradiction(catches, None, "mean")
    assert (contradiction(catches, [0] * (agents - 1) + [1], None) is None) == (agents == 2)


@pytest.mark.parametrize("agents", [3, 6])
def test_a_race_among_many_is_not_one_team(agents):
    rewards = agents * np.eye(agents)[np.random.default_rng(0).integers(agents, size=200)] - 1
    assert "add up to zero" in contradiction(rewards, None, None)


def test_teams_under_other_numbers_keep_their_pooling():
    assert Teams((0, 0, 0, 1), "mean").overridden([1, 1, 1, 0], None) == ((1, 1, 1, 0), "mean")
    assert Teams((0, 0, 0, 1), "mean").overridden([0, 0, 1, 1], None).pooling == "sum"


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"mistake": "keys"}, r"rewards have the keys \[0, 1\], and its agents are \['a', 'b'\]"),
        ({"mistake": "missing_obs"}, "a is still playing, and has no observation"),
        ({"mistake": "vector_reward"}, "the reward of a should be one number"),
        ({"observations": "transposed"}, r"shape \(3, 2\), and its space has \(2, 3\)"),
        ({"observations": "mask_in_parts", "actions": "binary"}, "action_mask of agent 0 has 5 entries"),
        ({"actions": "text"}, "and are Text"),
    ],
)
def test_a_mistake_is_refused_by_name(kwargs, message):
    with pytest.raises(InputError, match=message):
        plain(**kwargs)


def test_a_mistake_in_a_worker_is_refused_likewise():
    with pytest.raises(InputError, match="cannot be used: its rewards have the keys"):
        make_env("pettingzoo", id="tests.zoo:Plain", kwargs={"mistake": "keys"})


def test_an_argument_that_is_read_from_kwargs_is_passed_and_another_is_refused():
    with pytest.raises(InputError, match=r"no argument lenght, and would ignore it\. Did you mean length"):
        make_env("pettingzoo", id="tests.zoo:Plain", kwargs={"lenght": 7})
    assert played(plain(length=1), [0, 0]).truncated.tolist() == [False, True]


@pytest.mark.parametrize(("name", "value"), [("binary_grid", 1), ("picture", 0.2)])
def test_only_pictures_are_scaled(name, value):
    obs = played(made("tests.zoo:Plain", kwargs={"observations": name}, adapter_version=2)).obs
    np.testing.assert_allclose([obs.features[0, 0], obs.state[0]], value)


def test_a_picture_stays_bytes_and_is_shrunk_by_its_means_also_as_the_state():
    env = made("tests.zoo:Plain", kwargs={"observations": "stripes"}, image_size=50)
    obs = played(env).obs
    assert (env.spec.features, env.spec.image, env.spec.image_scale, env.spec.grid) == ((0,), (50, 20, 3), 255, False)
    assert "pictures of 100 × 40 are shrunk to 50 × 20" in env.spec.about
    assert (obs.image.dtype, np.unique(obs.image).tolist(), obs.state.shape) == (np.uint8, [102], (1, 25 * 10 * 3))
    np.testing.assert_allclose(obs.state, 0.4)
    with pytest.raises(InputError, match="image_size needs an env that shows pictures"):
        made("tests.zoo:Plain", image_size=50)


@given(st.integers(0, 2**31), st.integers(1, 4), st.sampled_from(["uint8", "float64"]), st.booleans())
def test_shrinking_takes_the_means_of_squares_however_the_picture_is_stored(seed, channels, dtype, by_column):
    picture = np.random.default_rng(seed).integers(256, size=(12, 6, channels)).astype(dtype)
    stored = picture.swapaxes(0, 1).copy().swapaxes(0, 1) if by_column else picture
    np.testing.assert_allclose(shrunk(stored, 5), picture.reshape(4, 3, 2, 3, -1).mean((1, 3)), atol=1)


def test_a_board_is_a_grid_and_one_beside_features_goes_into_the_state():
    spec = made("pettingzoo.classic.connect_four_v3").spec
    assert (spec.features, spec.image, spec.image_scale, spec.grid) == ((0,), (6, 7, 2), 1, True)
    obs = played(plain(observations="grid_and_flag")).obs
    assert (obs.features[0].tolist(), obs.image.shape[2:]) == ([[0, 1]] * 2, (1, 2, 1))
    assert obs.state[0].tolist() == [0, 1, 0, 1, 3, 4, 3, 4]


def test_odd_observations_masks_and_states_are_read():
    flat = made("tests.zoo:Plain", kwargs={"observations": "nested"}, adapter_version=2)
    np.testing.assert_allclose(played(flat).obs.features, 0.2)
    obs = played(plain(observations="mask_outside")).obs
    assert (obs.features[0, 0].tolist(), obs.action_mask[0, 0].tolist()) == ([1, 0, 0, 1], [0, 1, 1])
    obs = played(plain(observations="mask_in_parts", actions="multi")).obs
    assert obs.action_mask[0, 0].tolist() == [0, 1, 0, 0, 0, 1]
    assert played(plain(mistake="state_attribute")).obs.state is None


@pytest.mark.parametrize(
    ("name", "action", "sent", "about"),
    [
        ("multi", [1, 4], [11, 3], ""),  # (1, 1) and (3, 0), as digits from the right
        ("binary", [1, 2], [10, 1], ""),
        ("integer", [[-0.79], [1.0]], [1, 9], ""),
        ("unbounded", [[-1.0], [0.5]], [-1, 0.5], "unbounded actions run from -1 to 1"),
        ("positive", [[-1.0], [0.5]], [0, 1.5], "unbounded actions run from 0 to 2"),
    ],
)
def test_actions_arrive_in_the_envs_own_space(name, action, sent, about):
    env = made("tests.zoo:Plain", kwargs={"actions": name, "rewards": "own"}, max_steps=5)
    assert played(env, action).reward[1].tolist() == sent
    assert env.spec.about.partition("; ")[2] == about


@given(st.integers(-50, 50), st.integers(1, 20))
def test_each_integer_of_a_box_gets_an_equal_share_of_the_range(low, count):
    actions = Actions([spaces.Box(low, low + count - 1, (1,), np.int64)])
    evenly = (np.arange(3 * count) + 0.5) / (3 * count) * 2 - 1
    sent = [actions.for_agent(0, np.array([value]))[0] for value in evenly]
    assert sent == np.repeat(np.arange(low, low + count), 3).tolist()


def test_a_run_of_format_1_keeps_its_teams_limit_and_scaling():
    spec = stored(newest("sisl", "pursuit")).spec
    assert (spec.max_steps, spec.pooling, stored("mpe2.simple_tag_v4").spec.teams) == (1000, "sum", None)
    env = stored("tests.zoo:Plain", observations="binary_grid", rewards="zero_sum", lenght=7)
    np.testing.assert_allclose(played(env).obs.features, 1 / 255)
    assert jax.eval_shape(env.reset, KEY)[0].row.shape == (2 * 4 + 2 * 3 + 4 + 3 * 2 + 2,)


def test_a_timeout_needs_workers():
    assert [list(PettingZooConfig(workers=count).unused()) for count in (0, 1)] == [["timeout"], []]
