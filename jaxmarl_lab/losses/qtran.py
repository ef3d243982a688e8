"""The losses of QTRAN (Son et al., 2019), which make agents' own greedy actions the greedy joint action.

`q` and `available` are [..., agents, actions]; `action` and `present` are [..., agents]; the state's `value` is [...].
A step on which nobody is `present` is padding.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmarl_lab.losses.masks import chosen, keep, masked_mean
from jaxmarl_lab.losses.td import greedy_action, td_loss


class QtranLosses(NamedTuple):
    td: Array  # the joint value against its target
    opt: Array  # at the greedy actions, the agents' sum and the state's value should equal the joint value
    nopt: Array  # elsewhere they should not be below it


def qtran_losses(
    q: Array,
    available: Array,
    action: Array,
    joint: Array,
    joint_greedy: Array,
    value: Array,
    target: Array,
    present: Array,
) -> QtranLosses:
    """`joint`, `joint_greedy` and `target` [...] are the values of `action` and of the greedy actions, and y."""
    q = keep(q, present)
    mask = present.any(-1)
    at_greedy = chosen(q, greedy_action(q, available)).sum(-1) + value
    surplus = keep(chosen(q, action).sum(-1) - jax.lax.stop_gradient(joint) + value, mask)
    return QtranLosses(
        td_loss(joint, target, mask),
        td_loss(at_greedy, joint_greedy, mask),
        masked_mean(jnp.minimum(surplus, 0.0) ** 2, mask),
    )


def qtran_alt_losses(
    q: Array,
    available: Array,
    action: Array,
    joint: Array,
    joint_greedy: Array,
    value: Array,
    target: Array,
    present: Array,
) -> QtranLosses:
    """`joint` and `joint_greedy` [..., agents, actions] value each agent's actions, given the others' `action` and
    given their greedy ones. `target` is [..., agents].
    """
    q = keep(q, present)
    greedy = greedy_action(q, available)
    taken = chosen(q, action)
    at_greedy = jnp.broadcast_to((chosen(q, greedy).sum(-1) + value)[..., None], present.shape)
    others = (taken.sum(-1) + value)[..., None] - taken
    surplus = keep(q + others[..., None] - jax.lax.stop_gradient(joint), present)
    least = keep(jnp.where(available, surplus, jnp.inf).min(-1), available.any(-1))
    return QtranLosses(
        td_loss(chosen(joint, action), target, present),
        td_loss(at_greedy, chosen(joint_greedy, greedy), present),
        masked_mean(least**2, present),
    )
