"""The original's log files, a row for each matrix that a policy has routed."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from envs_native.routing.base import NetworkEnv, Request
from envs_native.routing.costs import Outcome, charged_delays, costs
from envs_native.settings import InputError

TABLE_COSTS = ("AVG", "MAX", "AXM", "GEO")


def record(values: Iterable[float]) -> str:
    """One line of numbers, with three decimals at most."""
    return ",".join(f"{value:.3f}".rstrip("0").rstrip(".") for value in values) + "\n"


class RoutingLogs:
    """Nothing is written before the first row. A folder that holds logs with the same columns is added to."""

    def __init__(self, env: NetworkEnv, folder: Path) -> None:
        self._env = env
        self._folder = folder
        self._rows = 0
        self._header = ",".join(self._columns()) + "\n"
        try:
            with (folder / "Log.csv").open(encoding="ascii", errors="replace") as file:
                if file.readline() != self._header:
                    raise InputError(f"env.logs={folder} holds a Log.csv with other columns. Choose another folder.")
                self._rows = sum(1 for _ in file)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise InputError(f"env.logs={folder} cannot be used: {error.strerror}.") from None

    def add(self, request: Request, outcome: Outcome) -> None:
        env = self._env
        pairs = self._env.topology.pairs
        traffic = request.traffic.astype(float)
        every = costs(env.topology.service_rate, traffic, outcome)
        penalty = charged_delays(env.topology.service_rate, traffic, outcome)[1]
        cost = every[env.config.reward]
        shown = np.array(outcome.delay)
        shown[outcome.starved > 0] = penalty
        row = [*traffic[pairs], *request.route[pairs], *shown[pairs], outcome.lost]
        if env.kind == "table":
            row = [outcome.lost, *(every[name] for name in TABLE_COSTS)]
        elif env.kind == "weights":
            weights = np.exp(request.setting.astype(float) - request.setting.max()) / env.topology.capacity
            row += [*weights / weights.sum(), cost]
        else:
            row += [*request.setting[: None if env.config.state == "RT" else 0], *traffic[pairs], *request.action, cost]
        self._rows += 1
        header = "" if (self._folder / "Log.csv").exists() else self._header
        self._append("Log.csv", header + record([self._rows, *row]))
        self._append("rewardLog.csv", record([cost]))
        self._append("omnetLog.csv", "ok\n")

    def add_failure(self, message: str) -> None:
        lines = (line.strip().replace(",", "") for line in message.splitlines())
        self._append("omnetLog.csv", ",".join(line.lstrip("=+-@") for line in lines if line) + "\n")

    def _columns(self) -> list[str]:
        env = self._env

        def named(*prefixes: str) -> list[str]:
            return [f"{prefix}{u}-{v}" for prefix in prefixes for u, v in zip(*env.topology.pairs, strict=True)]

        if env.kind == "table":
            return ["counter", "lost", *TABLE_COSTS]
        if env.kind == "weights":
            own = [f"a{u}-{v}" for u, v in env.topology.links]
        else:
            own = named("sr", "st", "a") if env.config.state == "RT" else named("s", "a")
        return ["counter", *named("t", "r", "d"), "lost", *own, "reward"]

    def _append(self, name: str, text: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / name).open("a", encoding="utf-8", newline="") as file:
            file.write(text)
