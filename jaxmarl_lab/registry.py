"""Names to algorithms and envs. Classes are imported only when they are asked for."""

import difflib
import re
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from envs_native import InputError

CUSTOM = "custom"


class Unimportable(InputError):
    """A user's class is not to be found in this process."""


class Entry(NamedTuple):
    target: str | None  # module:Class
    meaning: str
    default_env: str | None = None
    family: str | None = None  # the algorithms that share the presets configs/family/FAMILY-ENV.yaml
    referee: str | None = None  # module:function that plays outside submissions against each other
    program: str | None = None  # the name of the program in a submission's folder
    bridges: Mapping[str, str] | None = None  # by env.simulator, the module:function that joins the env to it
    tasks: Mapping[str, str] | None = None  # by a pattern for env.id, empty by default, the TASK of its presets


_DGN = "jaxmarl_lab.algos.value.dgn:DGN"
_Q = "jaxmarl_lab.algos.value.q_learning:QLearning"
_PG = "jaxmarl_lab.algos.on_policy.policy_gradient:PolicyGradient"
_PPO = "jaxmarl_lab.algos.on_policy.ppo:PPO"
_SELFPLAY = "jaxmarl_lab.algos.selfplay.learner:SelfPlay"
_DDPG = "jaxmarl_lab.algos.off_policy.ddpg:DDPG"
_SAC = "jaxmarl_lab.algos.off_policy.sac:SAC"
_JUDGES = {"packet": "bridges.packet.backend:join", "omnet": "bridges.omnet.backend:join"}

ALGORITHMS = {
    "dgn": Entry(_DGN, "Q-learning with graph attention over each agent's neighbours", "airspace", "dgn"),
    "dgn_r": Entry(_DGN, "dgn with the temporal attention regulariser", "airspace", "dgn"),
    "dgn_dense": Entry(_DGN, "dgn at the published sizes and schedule, on the raw observation", "airspace"),
    "dqn": Entry(_DGN, "the same learner without neighbours", "airspace", "dgn"),
    "iql": Entry(_Q, "each agent learns its own Q-values", "spread", "q"),
    "vdn": Entry(_Q, "the team's value is the sum of the agents'", "spread", "q"),
    "qmix": Entry(_Q, "the team's value is a monotonic mix of the agents'", "spread", "q"),
    "qtran": Entry(_Q, "a free joint value, whose greedy actions the agents are made to share", "spread", "q"),
    "qtran_alt": Entry(_Q, "qtran with a counterfactual joint value for each agent", "spread", "q"),
    "qplex": Entry(_Q, "the team's value weighs each agent's advantage by the joint action", "spread", "q"),
    "pqn": Entry(
        "jaxmarl_lab.algos.value.pqn:PQN", "vdn over many envs, with no replay or target network", "spread", "pqn"
    ),
    "maven": Entry("jaxmarl_lab.algos.value.maven:Maven", "qmix that explores by a latent per episode", "spread", "q"),
    "reinforce": Entry(_PG, "the policy gradient of whole episodes' returns", "spread", "pg"),
    "central_v": Entry(_PG, "policy gradient with a critic of the global state", "spread", "pg"),
    "coma": Entry(_PG, "policy gradient with counterfactual advantages", "spread", "pg"),
    "commnet": Entry(_PG, "central_v with agents that average each other's messages", "spread", "pg"),
    "g2anet": Entry(_PG, "central_v with agents that gate and attend to messages", "spread", "pg"),
    "ippo": Entry(_PPO, "PPO with a critic that sees what its agent sees", "spread", "ppo"),
    "mappo": Entry(_PPO, "PPO with a critic that sees the global state", "spread", "ppo"),
    "happo": Entry(
        "jaxmarl_lab.algos.on_policy.happo:HAPPO", "mappo whose agents are updated one after another", "spread", "ppo"
    ),
    "mat": Entry(
        "jaxmarl_lab.algos.on_policy.mat:MAT", "PPO with a transformer that picks the actions in turn", "spread", "ppo"
    ),
    "selfplay": Entry(
        _SELFPLAY, "one of two teams against itself: by PPO, a search or imitation", "curling", "selfplay"
    ),
    "selfplay_long": Entry(_SELFPLAY, "selfplay, larger and for longer", "curling", "selfplay"),
    "ddpg": Entry(_DDPG, "a deterministic policy that climbs a critic of its own action", "routing", "ddpg"),
    "maddpg": Entry(_DDPG, "ddpg with a critic that sees every agent; also for discrete actions", "spread", "ddpg"),
    "isac": Entry(
        _SAC, "soft actor-critic with a learned temperature; each critic sees its own agent", "spread", "sac"
    ),
    "masac": Entry(_SAC, "isac with critics that see every agent", "spread", "sac"),
    "link_pg": Entry(
        "jaxmarl_lab.algos.on_policy.link_pg:LinkPG", "one agent per link, which tries weights in rounds", "routing"
    ),
    "magail": Entry(
        "jaxmarl_lab.algos.imitation.magail:MAGAIL", "PPO on a reward for passing as the expert", "driving", "imitation"
    ),
    "bc": Entry(
        "jaxmarl_lab.algos.imitation.cloning:Cloning",
        "behaviour cloning: copy the expert's actions",
        "driving",
        "imitation",
    ),
    "apg": Entry(
        "jaxmarl_lab.algos.model_based.apg:APG",
        "analytic policy gradients, through a differentiable model",
        "driving",
        "imitation",
    ),
    CUSTOM: Entry(None, "your own Algorithm, named by algo.target=module:Class"),
}
BASE_LEARNERS = (
    "dgn",
    "qmix",
    "maven",
    "pqn",
    "reinforce",
    "ippo",
    "happo",
    "mat",
    "selfplay",
    "ddpg",
    "isac",
    "link_pg",
    "magail",
    "bc",
    "apg",
)
"""For each class above, the name that needs no key beyond the class's defaults."""
ENVS = {
    "airspace": Entry(
        "envs_native.airspace:Airspace",
        "aircraft keep their separation on the way to their goals",
        bridges={"bluesky": "bridges.bluesky.env:join"},
    ),
    "spread": Entry("envs_native.games:Spread", "agents cover landmarks without colliding"),
    "two_step": Entry("envs_native.games:TwoStep", "a game that a sum of values gets wrong"),
    "matrix": Entry("envs_native.games:Matrix", "one step with any payoff table"),
    "m_step": Entry("envs_native.games:MStep", "a game that must be explored together"),
    "levers": Entry("envs_native.games:Levers", "a game that needs messages"),
    "curling": Entry(
        "envs_native.curling:Curling",
        "the Olympics curling competition",
        referee="bridges.curling.referee:play",
        program="submission.py",
    ),
    "routing": Entry("envs_native.routing:Routing", "link weights that lower a network's congestion", bridges=_JUDGES),
    "balancer": Entry("envs_native.routing:Balancer", "which way round a ring packets are sent", bridges=_JUDGES),
    "driving": Entry(
        "envs_native.driving:Driving",
        "cars follow logged traffic scenes",
        bridges={"metadrive": "bridges.metadrive.env:join"},
    ),
    "smax": Entry("bridges.jaxmarl:Smax", "battles in the style of StarCraft II (the smax extra)"),
    "jaxmarl": Entry(
        "bridges.jaxmarl:JaxMarl",
        "an env of the jaxmarl package (the smax extra)",
        tasks={
            "|MPE_simple_spread_v3": "mpe_spread",
            "MPE_.*": "mpe",
            "HeuristicEnemySMAX": "smax",
            "overcooked": "overcooked",
            "overcooked_v2": "overcooked_v2",
            "hanabi": "hanabi",
        },
    ),
    "lbf": Entry("bridges.jumanji:Foraging", "Level-Based Foraging: agents load food together (the jumanji extra)"),
    "rware": Entry("bridges.jumanji:Warehouse", "robots deliver shelves in a warehouse (the jumanji extra)"),
    "pettingzoo": Entry(
        "bridges.pettingzoo:PettingZoo",
        "a PettingZoo parallel env (the pettingzoo extra)",
        tasks={r"pettingzoo\.(atari\.|butterfly\.(pistonball|cooperative_pong)).*": "pictures"},
    ),
    "gymnasium": Entry("bridges.gymnasium:Gymnasium", "a Gymnasium env with a tuple of agents (the gymnasium extra)"),
    CUSTOM: Entry(None, "your own Env, named by env.target=module:Class"),
}
SECTIONS = {"algo": ALGORITHMS, "env": ENVS}


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the choice most like `word`, or nothing."""
    found = difflib.get_close_matches(word.lower(), list(choices), 1)
    return f" Did you mean {found[0]}?" if found else ""


def entry(section: str, name: Any) -> Entry:
    known = SECTIONS[section]
    if not isinstance(name, str) or name not in known:
        hint = " To train several, add -m." if "," in str(name) else nearest(str(name), known)
        raise InputError(f"There is no {section} {name!r}.{hint} Choose from {', '.join(known)}.")
    return known[name]


def task_of(env: str, env_id: Any) -> str:
    """The name under which presets are tuned to `env=NAME env.id=ID`."""
    tasks = entry("env", env).tasks or {}
    return next((task for pattern, task in tasks.items() if re.fullmatch(pattern, str(env_id or ""))), env)


def find_bridge(name: str, simulator: str | None) -> Any:
    """The function that joins `env=NAME` to this simulator, or None if the env runs by itself."""
    module, _, function = (entry("env", name).bridges or {}).get(simulator or "", "").partition(":")
    return getattr(import_module(module), function) if module else None


def find_class(section: str, name: str, target: str | None = None) -> Any:
    """The class behind `algo=NAME` or `env=NAME`. `target` names a custom one, or a subclass of a learner."""
    own = entry(section, name).target
    if own is not None and target is not None:
        if section == "env":
            raise InputError(f"env.target goes with env={CUSTOM}, not with env={name}.")
        if not issubclass(found := _imported(section, target), _imported(section, own)):
            raise InputError(
                f"algo.target={target} is no subclass of {own}, so it goes with algo={CUSTOM}, not {name}."
            )
        return found
    return _imported(section, str(own or target))


def learner_of(kind: type) -> str:
    """The name whose presets a class gets: that of the learner which it subclasses, at its defaults, or custom."""
    by_target = {ALGORITHMS[name].target: name for name in BASE_LEARNERS}
    targets = (f"{parent.__module__}:{parent.__qualname__}" for parent in kind.__mro__)
    return next((by_target[target] for target in targets if target in by_target), CUSTOM)


def env_name_of(env: Any) -> str:
    """The name of a built env, known by its settings or its class; custom if it is none of ours."""
    modules = {kind.__module__ for kind in (*type(env).__mro__, type(getattr(env, "config", None)))}
    for name, own in ENVS.items():
        if own.target and any(module.startswith(own.target.partition(":")[0]) for module in modules):
            kind = _imported("env", own.target)
            if isinstance(env, kind) or type(getattr(env, "config", None)) is getattr(kind, "Config", None):
                return name
    return CUSTOM


def _imported(section: str, target: str) -> Any:
    module, _, attribute = target.partition(":")
    if not module or module.startswith(".") or not attribute:
        raise InputError(f"{section}={CUSTOM} needs {section}.target=module:Class.")
    try:
        found = getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        hint = " It was defined in a notebook or a script: define it again first." * (module == "__main__")
        raise Unimportable(f"{section}.target={target} cannot be imported: {error}.{hint}") from None
    if not isinstance(found, type):
        raise InputError(f"{section}.target={target} is not a class.")
    return found
