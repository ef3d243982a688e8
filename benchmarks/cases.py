"""What `python -m benchmarks` can measure. Reading this file starts no device."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jaxmarl_lab import registry


@dataclass(frozen=True)
class EnvCase:
    """An env under random actions. Every observation and reward is written on every step, and resets are timed too."""

    env: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    copies: int = 32  # on a CPU
    one_core: bool = False


@dataclass(frozen=True)
class TrainingCase:
    """The training program alone, once its warm-up is over."""

    keys: Mapping[str, Any]
    presets: bool = True  # if not, just `keys` and the defaults


@dataclass(frozen=True)
class CommandCase:
    """The train command in a process of its own, from its start to its end."""

    words: str


@dataclass(frozen=True)
class RaceCase:
    """The train command with an empty cache, until its training episodes reach a win rate."""

    words: str
    win_rate: float


def _peer(algo: str, env: str, **settings: Any) -> TrainingCase:
    """At the widths, batch sizes and replay ratio of one of JaxMARL's baselines."""
    settings = {"num_envs": 16, "rollout_steps": 128, "network": "gru", "last_action": False, "name": algo} | settings
    place = {"env.name": "jaxmarl"} if env == "spread" else {"env.name": "smax", "env.map": env}
    return TrainingCase(place | {f"algo.{key}": value for key, value in settings.items()}, presets=False)


def _qmix(env: str, **settings: Any) -> TrainingCase:
    replay = {"updates": 8, "batch_size": 32, "replay_steps": 5000 * 128, "replay_precision": "float16"}
    return _peer("qmix", env, **replay | {"warmup_steps": 0} | settings)


def _aircraft(count: int) -> dict[str, Any]:
    """At the default's density."""
    return {"num_aircraft": count, "size": round(160 * (count / 30) ** 0.5)}


RACE_MAP = "smacv2_5_units"
RACE_GOAL = 0.6
_GRU_PPO = {"hidden": 128, "head_layers": 1, "epochs": 4}
_PAIRS = [name for name, entry in registry.ALGORITHMS.items() if entry.default_env]
_LARGE = {f"env.{key}": value for key, value in _aircraft(300).items()}

GROUPS: dict[str, dict[str, EnvCase | TrainingCase | CommandCase | RaceCase]] = {
    "envs": {
        "env_airspace": EnvCase("airspace"),
        "env_airspace_300": EnvCase("airspace", _aircraft(300)),
        "env_airspace_2000": EnvCase("airspace", _aircraft(2000), copies=4),
        "env_airspace_raw": EnvCase("airspace", {"observation": "raw"}, one_core=True),
        "env_airspace_original": EnvCase("airspace", {"observation": "raw", "rules": "original"}, one_core=True),
        "env_spread": EnvCase("spread", copies=256),
        "env_curling": EnvCase("curling", {"control": "tick"}),
        "env_routing": EnvCase("routing"),
        "env_driving": EnvCase("driving", copies=4),
    },
    "peers": {
        "qmix_3m": _qmix("3m"),
        "ippo_rnn_spread": _peer("ippo", "spread", **_GRU_PPO, critic="head", minibatches=2),
        "mappo_rnn_spread": _peer("mappo", "spread", **_GRU_PPO, critic="central"),
        "qmix_2s3z": _qmix("2s3z"),
        "qmix_3m_stock": _qmix("3m", hidden=512, mixer_embedding=64, mixer_hidden=256),
        "qmix_spread": _qmix("spread", num_envs=8, rollout_steps=26, updates=1, replay_steps=130_000, mixer_hidden=128),
        "ippo_ff_spread": _peer("ippo", "spread", network="mlp"),
        "ippo_rnn_2s3z": _peer("ippo", "2s3z", **_GRU_PPO, critic="head", num_envs=128),
    },
    "races": {"race_smacv2": RaceCase(f"algo=mappo env=smax env.map={RACE_MAP}", RACE_GOAL)},
    "pairs": {name: TrainingCase({"algo.name": name}) for name in _PAIRS},
    "scale": {
        "dgn_8_seeds": TrainingCase({"algo.name": "dgn", "seeds": 8}),
        "dgn_64_seeds": TrainingCase({"algo.name": "dgn", "seeds": 64}),
        "dgn_300": TrainingCase({"algo.name": "dgn", **_LARGE}),
        "dgn_bfloat16": TrainingCase({"algo.name": "dgn", "algo.precision": "bfloat16"}),
        "qmix_8_seeds": TrainingCase({"algo.name": "qmix", "seeds": 8}),
    },
    "runs": {
        "run_dgn": CommandCase("algo=dgn"),
        "run_vdn": CommandCase("algo=vdn steps=3e5"),
        "run_vdn_long": CommandCase("algo=vdn steps=3e6"),
    },
}
CASES = {name: case for group in GROUPS.values() for name, case in group.items()}
QUICK = ("env_airspace", "dgn", "dgn_64_seeds", "run_dgn", "qmix_3m", "ippo_rnn_spread")
