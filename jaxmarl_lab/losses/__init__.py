"""Array maths for learning. Every function is pure and jittable, and knows no network and no env."""

from jaxmarl_lab.losses.attention import attention_kl
from jaxmarl_lab.losses.td import double_q_value, greedy_action, q_loss

__all__ = ["attention_kl", "double_q_value", "greedy_action", "q_loss"]
