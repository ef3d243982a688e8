"""Teams, rewards and limits of the envs of the jaxmarl package, which they state wrongly or not at all."""

from collections.abc import Sequence
from typing import NamedTuple

from bridges.aliases import ExternalEnv, Kwargs
from bridges.teams import Teams, cooperative, free_for_all, particle_teams

BRAX = ("ant_4x2", "halfcheetah_6x1", "hopper_3x1", "humanoid_9|8", "walker2d_2x3")
STORM = ("storm", "storm_2p", "storm_np")
OVERCOOKED = ("overcooked", "overcooked_v2")
SMAX = ("SMAX", "HeuristicEnemySMAX")
POT_TIMER_SCALE = 10.0  # it counts down from 20, where Overcooked's other channels reach 3 at most


class EnvMetadata(NamedTuple):
    agents: Sequence[str]  # those whose actions count
    teams: Teams | None  # None for an env that we do not know
    longest: int | None  # steps of an episode, if there is a bound
    time_limit: int | None  # an end on or after this step is a truncation
    fixed_length: bool = False
    masked: bool = True  # its action masks, if it has any, are true
    battle: bool = False  # it is SMAX, where time is up if both sides are alive at the end
    takes_turns: bool = False  # the last action is to wait, which only those whose turn it is not may do


def metadata_of(name: str, env: ExternalEnv, kwargs: Kwargs) -> EnvMetadata:
    stated = first_version_metadata(name, env)._replace(teams=None)
    exact = stated._replace(longest=stated.time_limit)
    shared = cooperative(shared_reward=True)
    fixed = exact._replace(fixed_length=True)
    match name:
        case _ if name.startswith("MPE_simple_facmac"):  # the prey is scripted
            return stated._replace(agents=env.adversaries, teams=shared)
        case _ if name.startswith("MPE_"):
            scenario = name.removeprefix("MPE_").rpartition("_v")[0]
            return stated._replace(teams=particle_teams(scenario, env.agents, getattr(env, "local_ratio", None)))
        case "SMAX":
            return stated._replace(teams=Teams((0,) * env.num_allies + (1,) * env.num_enemies, "mean"), battle=True)
        case "HeuristicEnemySMAX":
            return stated._replace(teams=shared, battle=True)
        case "switch_riddle":
            return stated._replace(teams=shared, longest=env.max_steps)
        case "hanabi":
            return stated._replace(teams=shared, longest=_longest_hanabi_game(env), takes_turns=True)
        case "jaxnav":  # its mask has two entries, whatever the actions
            return exact._replace(teams=cooperative(shared_reward=env.rew_lambda == 0), masked=False)
        case "coin_game":
            return fixed._replace(teams=shared if kwargs.get("shared_rewards") else free_for_all(env.agents))
        case _ if name in STORM:
            return fixed._replace(teams=free_for_all(env.agents))
        case _ if name in OVERCOOKED:
            return fixed._replace(teams=shared)
        case _ if name in BRAX:
            steps = -(-env.episode_length // env.action_repeat)
            return stated._replace(teams=shared, longest=steps, time_limit=steps)
        case _ if name.startswith("JaxRobotarium_"):
            return stated._replace(teams=cooperative(shared_reward=name != "JaxRobotarium_navigation"))
    return stated


def first_version_metadata(name: str, env: ExternalEnv) -> EnvMetadata:
    """The metadata of `env.adapter_version=1`: what an env's attributes suggest."""
    rounds = getattr(env, "num_inner_steps", 0) * getattr(env, "num_outer_steps", 0)
    stated = int(getattr(env, "max_steps", 0) or rounds) or None
    longest = stated and stated + 1  # MPE and SMAX run one step over
    time_limit = None if name == "switch_riddle" else stated  # there the limit is a rule, after which nothing has value
    return EnvMetadata(env.agents, Teams(), longest, time_limit, fixed_length=name.startswith("MPE"))


def grid_scale(name: str, env: ExternalEnv, channels: int) -> tuple[float, ...]:
    """The typical size of each channel of the env's grid."""
    scale = [1.0] * channels
    if name == "overcooked":
        scale[20] = POT_TIMER_SCALE
    elif name == "overcooked_v2":
        scale[-2 if env.indicate_successful_delivery else -1] = POT_TIMER_SCALE
    return tuple(scale)


def _longest_hanabi_game(env: ExternalEnv) -> int:
    """Each move draws a card or is in the last round, or else is a hint, whose token such a move has won back."""
    draws = int(env.deck_size) - env.num_agents * env.hand_size
    return 2 * draws + env.max_info_tokens + env.num_agents + 1
