"""The teams and reward pooling of external envs, and a check of guessed ones. Workers import it."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from bridges.aliases import AgentID

Pooling = Literal["sum", "mean"]
MIN_EVIDENCE = 3  # steps on which two agents are both rewarded, before they count as opposed


class Teams(NamedTuple):
    """The default is the guess for an env that we do not know."""

    members: tuple[int, ...] | None = None  # each agent's team; None for one team
    pooling: Pooling = "sum"

    def overridden(self, members: Sequence[int] | None, pooling: Pooling | None) -> "Teams":
        """With the user's keys. What we know of an env's pooling holds only for its own teams."""
        if members is None:
            return Teams(self.members, pooling or self.pooling)
        same = _partition(members) == _partition(self.members or (0,) * len(members))
        return Teams(tuple(members), pooling or (self.pooling if same else "sum"))

    def __str__(self) -> str:
        teams = f"teams {as_key(self.members)}" if self.members and any(self.members) else "one team"
        return f"{teams}, pooling {self.pooling}"


def _partition(members: Sequence[int]) -> list[int]:
    """A form of `members` that does not depend on how the teams are numbered."""
    return [list(members).index(team) for team in members]


def as_key(members: Iterable[int]) -> str:
    return f"[{','.join(map(str, members))}]"


def cooperative(shared_reward: bool) -> Teams:
    return Teams(None, "mean" if shared_reward else "sum")


def free_for_all(agents: Sequence[AgentID]) -> Teams:
    return Teams(tuple(range(len(agents))))


def particle_teams(scenario: str, agents: Sequence[str], local_ratio: float | None) -> Teams | None:
    """Of an MPE scenario, in JaxMARL or in mpe2; None for one that we do not know. Adversaries are team 0."""
    sides = tuple(int(not agent.startswith(("adversary", "leadadversary", "eve"))) for agent in agents)
    members = sides if len(set(sides)) > 1 else None
    match scenario:
        case "simple" | "collect_treasure":
            return cooperative(shared_reward=False)
        case "simple_spread" | "simple_reference":
            return cooperative(shared_reward=local_ratio == 0)
        case "simple_speaker_listener" | "simple_formation" | "simple_line":
            return cooperative(shared_reward=True)
        case "simple_tag" | "simple_world_comm" | "simple_adversary" | "simple_crypto":
            return Teams(members, "mean")
        case "simple_push":
            return Teams(members, "sum")
    return None


def contradiction(rewards: np.ndarray, members: Sequence[int] | None, pooling: Pooling | None) -> str | None:
    """Why `rewards` [steps, agents] rule out the guess for a key that is None. NaN marks an agent that is away."""
    agents = rewards.shape[1]
    if members is None and (pair := _opposed_pair(rewards)):
        return (
            f"in random play, agent {pair[0]} gains when agent {pair[1]} loses, so they do not look like one team. "
            f"Give env.teams, such as {as_key(int(agent == pair[1]) for agent in range(agents))}, "
            f"or {as_key([0] * agents)} if they do cooperate"
        )
    if members is None and _is_zero_sum(rewards):
        return (
            "in random play, the agents' rewards always add up to zero, so they do not look like one team. "
            f"Give env.teams, such as {as_key(range(agents))}"
        )
    team_of = np.array(members or [0] * agents)
    if pooling is None and any(_is_shared(rewards[:, team_of == team]) for team in set(team_of)):
        return (
            "in random play, the agents of a team all get the same reward, which a sum would count once for each. "
            "Give env.pooling=mean, or env.pooling=sum if each gets only its share"
        )
    return None


def _opposed_pair(rewards: np.ndarray) -> tuple[int, int] | None:
    for one, other in combinations(range(rewards.shape[1]), 2):
        both = rewards[:, [one, other]]
        if _are_opposed(*both[np.isfinite(both).all(1)].T):
            return one, other
    return None


def _are_opposed(one: np.ndarray, other: np.ndarray) -> bool:
    """Their rewards are zero-sum, or closely anticorrelated, or loosely so and nearly always of opposite sign."""
    if one.any() and np.allclose(one, -other, atol=0):
        return True
    products = (one * other)[(one != 0) & (other != 0)]
    if len(products) < MIN_EVIDENCE or not (np.ptp(one) and np.ptp(other)):
        return False
    correlation = np.corrcoef(one, other)[0, 1]
    return bool(correlation < -0.9 or (correlation < -0.3 and (products < 0).mean() > 0.9))


def _is_zero_sum(rewards: np.ndarray) -> bool:
    sizes = np.nansum(np.abs(rewards), 1)
    return bool(sizes.any() and (np.abs(np.nansum(rewards, 1)) <= 1e-6 * sizes).all())


def _is_shared(rewards: np.ndarray) -> bool:
    """A reward that never changes, such as one for staying alive, shows nothing."""
    together = rewards[np.isfinite(rewards).sum(1) > 1]
    if not len(together):
        return False
    lowest = np.nanmin(together, 1)
    highest = np.nanmax(together, 1)
    return bool(np.array_equal(lowest, highest) and np.ptp(highest) > 0)
