"""Array maths for learning. Every function is pure and jittable, and knows no network and no env."""

from jaxmarl_lab.losses.attention import attention_kl
from jaxmarl_lab.losses.imitation import gail_loss, gail_reward, gradient_penalty
from jaxmarl_lab.losses.latent import discriminator_loss, latent_policy_loss
from jaxmarl_lab.losses.masks import chosen, masked_mean
from jaxmarl_lab.losses.mixers import qmix_mix, qplex_mix, vdn_mix
from jaxmarl_lab.losses.policy import (
    clipped_value_loss,
    counterfactual_advantage,
    group_advantages,
    masked_policy,
    policy_gradient_loss,
    ppo_loss,
    probability_ratio,
    temperature_loss,
)
from jaxmarl_lab.losses.qtran import qtran_alt_losses, qtran_losses
from jaxmarl_lab.losses.returns import discounted_returns, lambda_returns, one_step_returns
from jaxmarl_lab.losses.td import double_q_value, greedy_action, q_loss, td_loss

__all__ = [
    "attention_kl",
    "chosen",
    "clipped_value_loss",
    "counterfactual_advantage",
    "discounted_returns",
    "discriminator_loss",
    "double_q_value",
    "gail_loss",
    "gail_reward",
    "gradient_penalty",
    "greedy_action",
    "group_advantages",
    "lambda_returns",
    "latent_policy_loss",
    "masked_mean",
    "masked_policy",
    "one_step_returns",
    "policy_gradient_loss",
    "ppo_loss",
    "probability_ratio",
    "q_loss",
    "qmix_mix",
    "qplex_mix",
    "qtran_alt_losses",
    "qtran_losses",
    "td_loss",
    "temperature_loss",
    "vdn_mix",
]
