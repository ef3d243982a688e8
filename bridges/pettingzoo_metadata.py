"""Teams, rewards and limits of the envs of PettingZoo and mpe2. Each is recognised by its unwrapped class."""

from bridges.aliases import ExternalEnv, Kwargs
from bridges.teams import Teams, cooperative, free_for_all, particle_teams

LIBRARIES = ("pettingzoo", "mpe2")
TWO_AGAINST_TWO = ("pong", "basketball_pong", "volleyball_pong", "foozpong", "quadrapong")
BOARD_AND_CARD_GAMES = (
    *("rps", "tictactoe", "connect_four", "chess", "go"),
    *("leduc_holdem", "texas_holdem", "texas_holdem_no_limit"),
)
LONGEST_CHESS_GAME = 11_898  # in plies, where a draw is claimed after fifty moves
MOVES_PER_POINT = 10  # a game of Go need not end; random ones take about two


def own_teams(env: ExternalEnv) -> Teams | None:
    """None for an env that we do not know."""
    raw = unwrapped(env)
    name = _name(env)
    agents = raw.possible_agents if name else []
    match name:
        case "pistonball" | "cooperative_pong" | "hanabi":
            return cooperative(shared_reward=True)
        case "pursuit" | "multiwalker":
            return cooperative(shared_reward=raw.env.local_ratio == 0)
        case "knights_archers_zombies":
            return cooperative(shared_reward=False)
        case "base_atari_env":
            return _atari_teams(raw.metadata["name"].rpartition("_v")[0], agents)
        case _ if name in BOARD_AND_CARD_GAMES:
            return free_for_all(agents)
    return particle_teams(name, agents, getattr(raw, "local_ratio", None))


def own_limit(env: ExternalEnv, turn_based: bool) -> int | None:
    """The steps of the longest episode, if the env states them or we know them."""
    raw = unwrapped(env)
    match _name(env):
        case "tictactoe":
            return 9
        case "connect_four":
            return 42
        case "chess":
            return LONGEST_CHESS_GAME
        case "go":
            return MOVES_PER_POINT * int(raw.action_space(raw.possible_agents[0]).n - 1)
    cycles = getattr(raw, "max_cycles", None) or getattr(getattr(raw, "env", None), "max_cycles", None)
    return cycles and int(cycles) * (len(env.possible_agents) if turn_based else 1)


def state_is_broken(env: ExternalEnv) -> bool:
    """Multiwalker's `state()` raises an error once a walker has been removed."""
    if _name(env) != "multiwalker":
        return False
    walkers = unwrapped(env).env
    return bool(walkers.remove_on_fall and not walkers.terminate_on_fall)


def needed_arguments(name: str, adapter_version: int) -> Kwargs:
    """For the env of this `env.id`. Unless they render, Cooperative Pong shows nothing and Pistonball no ball."""
    since = {"pettingzoo.butterfly.cooperative_pong": 2, "pettingzoo.butterfly.pistonball": 3}
    renders = any(name.startswith(game) and adapter_version >= version for game, version in since.items())
    return {"render_mode": "rgb_array"} if renders else {}


def unwrapped(env: ExternalEnv) -> ExternalEnv:
    return getattr(env, "unwrapped", env)


def _name(env: ExternalEnv) -> str:
    """The name of the env's module, if it is in one of the libraries."""
    path = type(unwrapped(env)).__module__.split(".")
    return path[-1] if path[0] in LIBRARIES else ""


def _atari_teams(game: str, agents: list[str]) -> Teams:
    if game == "entombed_cooperative":
        return cooperative(shared_reward=True)
    if game in TWO_AGAINST_TWO and len(agents) == 4:
        return Teams((0, 1, 0, 1), "mean")
    return free_for_all(agents)
