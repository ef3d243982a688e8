"""Turning a team's policy into the weights and settings that `numpy_policy` reads."""

import numpy as np
from flax import traverse_util

from envs_native.api import Box
from envs_native.settings import InputError
from jaxmarl_lab.algos.base import Portable
from jaxmarl_lab.algos.common import actions
from jaxmarl_lab.algos.common.moments import FEATURE_LIMIT
from jaxmarl_lab.algos.on_policy.ppo import PPO
from jaxmarl_lab.trees import Params


def describe(ppo: PPO, params: Params) -> Portable:
    config = ppo.config
    spec = ppo.env.spec
    if config.network not in ("mlp", "gru") or not config.share_parameters or spec.num_agents > 1:
        raise InputError("the numpy policy is for one agent, with algo.network=mlp or gru and shared parameters")
    if config.norm != "none" or (config.entity_width and spec.entities):
        raise InputError("the numpy policy has no normalised layers and reads no entities")
    weights = traverse_util.flatten_dict(params["agents"]["params"], sep="/")
    if config.normalise_observations:
        moments = params["moments"]["features"]
        weights |= {"mean": moments.mean, "deviation": moments.deviation}
    if isinstance(spec.action, Box):
        weights["log_std"] = ppo.log_std(params)
    settings = {
        "box": [spec.action.low, spec.action.high] if isinstance(spec.action, Box) else None,
        "outputs": actions.width(spec.action),
        "sampled": config.actions == "sampled",
        "last_action": config.last_action,
        "agent_index": config.agent_index and not spec.anonymous,
        "convolutions": len(config.channels),
        "head_layers": config.head_layers,
        "image_scale": spec.image_scale,
        "feature_limit": FEATURE_LIMIT,
    }
    return Portable(f"{__package__}.numpy_policy", {name: np.asarray(leaf) for name, leaf in weights.items()}, settings)
