"""A key is never accepted and then ignored or overruled."""

from pathlib import Path

import pytest

import jaxmarl_lab
from jaxmarl_lab import InputError, evaluate, train
from jaxmarl_lab.config import compose
from jaxmarl_lab.training import launch, sweeps
from tests.helpers import ROOT
from tests.probes import Cells


@pytest.fixture
def only_set_up(monkeypatch):
    """`fit` and `sweep` stop where training would begin."""
    monkeypatch.setattr(launch, "_run", lambda config, batches, folder, quiet: jaxmarl_lab.load(folder.path))
    monkeypatch.setattr(sweeps, "_continue", lambda root, *_: [*map(jaxmarl_lab.load, sorted(root.path.glob("*/")))])


@pytest.mark.parametrize(
    "arguments",
    [
        "algo=vdn env=two_step algo.mixer_embedding=8",
        "algo=qmix env=two_step algo.opt_weight=2",
        "algo=reinforce env=two_step algo.critic_lr=0.1",
        "algo=ippo env=two_step algo.attention_limit=1",
        "algo=ippo env=two_step algo.min_std=0.1",
        "algo=ippo env=two_step algo.shaping_fraction=0.1",
        "algo=ippo env=two_step algo.entity_width=8",
        "algo=qmix env=two_step algo.priority_exponent=1",
        "algo=isac env=two_step algo.target_entropy=-2",
        "algo=dqn env=two_step algo.window=2",
        "algo=maddpg env=two_step algo.noise_sigma=0.1",
        "algo=bc env.synthetic_scenes=1 algo.gamma=0.5",
        "algo=ippo env=driving env.synthetic_scenes=1 env.mirror=false",
        "algo=link_pg env.problem=original algo.rollout_steps=4",
        "algo=link_pg algo.optimism=0.5",
        "algo=ddpg env.max_changes=3",
        "algo=dgn env.rules=original env.margin=1",
        "-m algo=vdn,qmix env=two_step algo.mixer_embedding=4,8",
        "-m algo=vdn,iql env=two_step algo.mixer_embedding=4",
    ],
)
def test_a_key_without_effect_is_refused(arguments, capsys):
    assert train.main(arguments.split()) == 2
    assert f"{arguments.split()[-1].partition('=')[0]} has no effect here" in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("algo", "key"), [("ippo", "normalise_observations"), ("isac", "compress_features")])
def test_what_scales_features_has_no_effect_on_an_image_alone(algo, key):
    assert key in jaxmarl_lab.make_algorithm(algo, Cells()).unused()
    assert key not in jaxmarl_lab.make_algorithm(algo, "two_step").unused()


def test_entities_are_normalised_over_the_batch_alone():
    with pytest.raises(InputError, match="would hide which entities are unseen"):
        jaxmarl_lab.make_algorithm("ippo", "smax", {"algo.normalise_observations": True})
    own = {"algo.network": "flax.linen:LayerNorm", "algo.norm": "batch"}
    assert "norm" not in jaxmarl_lab.make_algorithm("ippo", "smax", own).unused()


def test_so_it_is_in_a_file_and_in_an_evaluation(capsys):
    Path("mine.yaml").write_text("algo: {name: vdn, mixer_hidden: 4}\nenv: two_step\n")
    assert train.main(["config=mine.yaml"]) == 2
    assert evaluate.main(["env=airspace", "policy=hold", "env.observation=raw", "env.neighbours=3"]) == 2
    assert capsys.readouterr().err.count("has no effect here") == 2


def test_a_key_may_serve_part_of_a_sweep_and_a_stored_config_may_list_all(only_set_up):
    runs = jaxmarl_lab.sweep({"algo": ["vdn", "qmix"]}, env="two_step", overrides={"algo.mixer_embedding": 4})
    assert runs[1].config["algo"]["mixer_embedding"] == 4
    assert jaxmarl_lab.fit(config=runs[0].path / "config.yaml").config == runs[0].config


def test_the_episodes_in_a_file_are_not_overruled_by_the_cases_of_the_env(only_set_up):
    files = f"topology: {ROOT}/examples/backbone.csv, traffic: {ROOT}/examples/backbone_traffic.csv, units: same"
    Path("mine.yaml").write_text(f"algo: ddpg\nenv: {{name: routing, {files}}}\nepisodes: 50\nvalidation_episodes: 10")
    first = jaxmarl_lab.fit(config="mine.yaml")
    for run in (first, jaxmarl_lab.fit(config=first.path / "config.yaml")):
        assert (run.config["episodes"], run.config["validation_episodes"]) == (50, 10)


@pytest.mark.parametrize("key", ["steps=100.000", "steps=1.000.000", "algo.replay_steps=130.000"])
def test_points_that_may_part_thousands_are_refused(key):
    with pytest.raises(InputError, match="a fraction or thousands"):
        compose.compose({"algo.name": "vdn", **dict([key.split("=")])})


def test_aliases_that_multiply_are_refused():
    levels = [f"  a{at}: &a{at} [{','.join([f'*a{at - 1}' if at else '1'] * 9)}]" for at in range(9)]
    Path("mine.yaml").write_text("\n".join(["algo: vdn", "seeds:", *levels]))
    with pytest.raises(InputError, match="aliases"):
        compose.compose({"config": "mine.yaml"})


@pytest.mark.parametrize(
    ("algo", "env_id", "gamma"),
    [
        ("ippo", None, 0.9),
        ("ippo", "MPE_simple_spread_v3", 0.9),
        ("coma", "MPE_simple_spread_v3", 0.7),
        ("ippo", "hanabi", 0.99),
        ("coma", "MPE_simple_tag_v3", 0.99),
        ("dgn", "hanabi", 0.95),
    ],
)
def test_a_preset_reaches_only_the_task_that_it_was_tuned_on(algo, env_id, gamma):
    keys = {"algo.name": algo, "env.name": "jaxmarl"} | ({"env.id": env_id} if env_id else {})
    assert compose.compose(keys).algo.settings.gamma == gamma
