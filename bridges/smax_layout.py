"""Where SMAX puts what in its observations and its global state."""

from bridges.aliases import ExternalEnv
from envs_native.api import Entities


def state_scale(env: ExternalEnv) -> tuple[float, ...]:
    """Unlike the observations, the state has positions in map units, and a cooldown that falls on far below zero."""
    units = env.num_allies + env.num_enemies
    unit = (1.0, env.map_width, env.map_height, 10.0, *[1.0] * env.unit_type_bits)
    return unit * units + (1.0,) * units + (float(env.unit_type_bits),) * units


def entities(env: ExternalEnv) -> tuple[Entities, ...]:
    """As an ally sees them: the other allies, and then the enemies, each of which it has an action to attack."""
    if env.observation_type != "unit_list":
        return ()
    size = len(env.unit_features)
    allies = Entities(0, env.num_allies - 1, size)
    first_attack = env.num_movement_actions if env.action_type == "discrete" else None
    enemies = Entities(allies.stop, env.num_enemies, size, first_attack)
    return (allies, enemies) if allies.count else (enemies,)


def state_entities(env: ExternalEnv) -> tuple[Entities, ...]:
    allies = Entities(0, env.num_allies, len(env.own_features))
    return allies, Entities(allies.stop, env.num_enemies, allies.size)
