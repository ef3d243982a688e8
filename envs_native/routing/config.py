"""The keys of `routing` and `balancer`."""

import glob
import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from envs_native.routing.matrix_files import list_files
from envs_native.settings import Count, Names, RawSettings, Settings, located

RANDOM_TRAFFIC = ("EXP", "UNI", "NORM", "CONTROLLED", "OU")
DRIFTING_MATRICES = 32
OPERATOR_COSTS = ("MLU", "FT")
OPERATOR_KEYS = ("weights", "failures", "max_changes", "search_calls", "optimum", "mix")
OPERATOR_DEFAULTS = {"control": "links", "reward": "MLU"}
CATALOGUE_NAME = re.compile(r"((topozoo|sndlib|gabriel|backbone|caida)(/[\w-]+)*/)?[\w-]+", re.IGNORECASE)

Upper = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


class NetworkConfig(Settings):
    data_keys = ("traffic",)
    operating_keys = (*Settings.operating_keys, "logs", "omnet")

    traffic: str = "AUTO"
    """A file or folder of matrices; EXP, UNI, NORM, CONTROLLED, OU, STATEQ:RATE or STAT:CSV; DEMANDS, those of the topology; or AUTO: DEMANDS if there are any, else EXP."""  # noqa: E501
    load: float = Field(1.0, gt=0, le=1e12)
    """Factor on all traffic."""
    ignore_columns: Names = ()
    """Columns or attributes of your files to ignore, although they could change the answer; * for all."""
    literal: Names = ()
    """Names of files, such as *.csv, whose numbers are taken as they stand: no units are converted, 1.580 is a fraction, and a line 0,1,2,... is data."""  # noqa: E501
    test_share: float = Field(0.2, ge=0, le=0.9)
    """The share of a file's matrices, the latest, that is held out from training and validation."""
    validation_share: float = Field(0.1, ge=0, le=0.9)
    """The share, just before those, on which the best weights are chosen; with 0 they are chosen on training's."""
    score_on: Literal["test", "all"] = "test"
    """The matrices of the final evaluation: the test part, or all that are listed."""
    matrices: Count | None = Field(None, ge=1, le=100_000)
    """Traffic matrices per episode; null for 1, or 32 with DELTA, CONTROLLED or OU."""
    state: Annotated[Literal["T", "RT"], Upper] = "T"
    """The observation: the traffic, or the current routing and then the traffic."""
    actions: Annotated[Literal["NEW", "DELTA"], Upper] = "NEW"
    """An action is the new routing, or a change to the current one."""
    max_delta: float = Field(0.1, gt=0, le=1)
    """The largest such change."""
    reward: Annotated[Literal["MLU", "FT", "AVG", "MAX", "AXM", "GEO", "LOST"], Upper] = "AVG"
    """The cost: the maximum link utilisation (the default of the operator's problem) or Fortz and Thorup's; the pairs' mean delay, the longest, the mean of those two, or their geometric mean; or the loss."""  # noqa: E501
    relative: bool = False
    """The reward is hop count's cost less the action's, and not minus the cost. The best policy is the same."""
    simulator: Literal["twin", "packet", "omnet"] = "twin"
    """A queueing model on the device, our packet simulator (the routing extra), or OMNeT++."""
    simulator_seed: Count | None = Field(None, ge=0, le=30_000)
    """The seed of every packet simulation (0 is the original's); null for one drawn for each matrix."""
    timing: Literal["spread", "original"] = "spread"
    """Flows start at different moments; or as in the original at 1/rate, with every pair sending 0.001/s or more."""
    omnet: Path | None = None
    """For OMNeT++, the folder that `python -m bridges.omnet` wrote, or one that holds omnet/router/networkRL."""
    workers: Count = Field(2, ge=1, le=256)
    """Packet simulations that run at once."""
    timeout: float = Field(120.0, gt=0, le=86_400)
    """Seconds that one run of OMNeT++ may take."""
    logs: Path | None = None
    """With packet or omnet, a folder for the original's Log.csv, rewardLog.csv and omnetLog.csv."""

    @field_validator("traffic", mode="before")
    @classmethod
    def _mode_or_path(cls, value: object) -> object:
        if not isinstance(value, str | Path):
            return value
        text = str(value)
        mode, colon, rest = text.partition(":")
        if text.upper() in (*RANDOM_TRAFFIC, "AUTO", "DEMANDS") or (colon and mode.upper() in ("STAT", "STATEQ")):
            return mode.upper() + colon + rest
        if colon and mode.upper() == "FILE" and (usual := located(f"traffic/{rest}", value)).is_file():
            return str(usual)
        path = rest if colon and mode.upper() in ("FILE", "DIR") else text
        if not path:
            raise ValueError("should name a mode, a file or a folder")
        return str(located(path, value))

    @model_validator(mode="after")
    def _logs_have_a_source(self) -> Self:
        if self.logs and self.simulator == "twin":
            raise ValueError("env.logs records packet simulations, so it needs env.simulator=packet or omnet")
        return self

    @model_validator(mode="after")
    def _leaves_a_training_part(self) -> Self:
        if self.test_share + self.validation_share >= 1:
            raise ValueError("env.test_share and env.validation_share leave nothing to train on")
        return self

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        if run_format > 1:
            return stored
        # The patterns fit only what the run itself read, so other files that it is given later are read in full.
        literal = [f"inputs/env.{key}/*" for key in ("traffic", "topology") if "inputs/env." in str(stored.get(key))]
        name = str(stored.get("topology", "nsfnet"))
        if CATALOGUE_NAME.fullmatch(name) and name != "nsfnet":
            literal.append(name)
        return {"test_share": "0", "validation_share": "0", "timing": "original", "literal": literal} | stored

    def unused(self) -> dict[str, str]:
        needs = {}
        if self.actions != "DELTA":
            needs["max_delta"] = "env.actions=DELTA"
        if self.simulator == "twin":
            needs |= dict.fromkeys(("simulator_seed", "workers"), "env.simulator=packet or omnet")
        if self.simulator == "twin" and self.traffic in RANDOM_TRAFFIC:
            needs["timing"] = "env.simulator=packet or omnet, or traffic that is not random"
        if self.simulator != "omnet":
            needs |= dict.fromkeys(("omnet", "timeout"), "env.simulator=omnet")
        if not Path(self.traffic).is_absolute():
            needs |= dict.fromkeys(("test_share", "validation_share"), "env.traffic=FILE")
        if not Path(self.traffic).is_absolute() and getattr(self, "topology", "nsfnet") == "nsfnet":
            needs |= dict.fromkeys(("ignore_columns", "literal"), "a file of yours")
        return needs

    def for_copies(self, copies: dict[Path, str]) -> RawSettings:
        """Copies have other paths, so `literal` is rewritten to name the copies of the files that it matched."""
        literal = [glob.escape(copy) for file, copy in copies.items() if any(map(file.match, self.literal))]
        for folder in {Path(copy).parent.as_posix() for copy in copies.values()}:
            inside = [glob.escape(copy) for copy in copies.values() if copy.startswith(f"{folder}/")]
            if set(inside) <= set(literal):
                literal = [pattern for pattern in literal if not pattern.startswith(f"{folder}/")] + [f"{folder}/*"]
        topology = Path(getattr(self, "topology", "/"))
        if not topology.is_absolute() and any(map(topology.match, self.literal)):
            literal.append(topology.as_posix())
        return {"literal": sorted(literal)}

    def inputs(self) -> dict[str, list[Path]]:
        paths = {
            key: Path(value) for key, value in self if key in ("traffic", "topology", "table", "weights") and value
        }
        return {key: list_files(path) for key, path in paths.items() if path.is_absolute()}

    @property
    def episode_matrices(self) -> int:
        drifts = self.actions == "DELTA" or self.traffic in ("CONTROLLED", "OU")
        return self.matrices or (DRIFTING_MATRICES if drifts else 1)


class RoutingConfig(NetworkConfig):
    layout_keys = ("topology",)
    scripted_defaults: ClassVar[RawSettings] = {"problem": "auto"}

    problem: Literal["operator", "original", "auto"] = "original"
    """The operator's, with ECMP and a weight for each direction; the original's; or the operator's unless another key needs the original's, which is the default for link_pg and for policy=NAME."""  # noqa: E501
    topology: str = "nsfnet"
    """A table of links, or a GraphML, GML, JSON, SNDlib or REPETITA file; or a name such as sndlib/geant."""
    capacity: float | None = Field(None, gt=0)
    """Capacity of the links for which the topology gives none, in its unit; null for 9000 if it gives none at all."""
    largest_component: bool = False
    """Of a network that is not connected, keep the largest part that is."""
    units: Literal["model", "same"] = "model"
    """Where files state no unit: bit/s, and traffic in packets (1000 bits) per second; or any one unit for both."""
    control: Literal["network", "links", "table"] = "network"
    """One agent sets all weights; each link has an agent, which sees its loads; or the action is a next-hop table."""
    rounds: Count | None = Field(None, ge=1, le=100_000)
    """With an agent for each link, the steps per matrix, each a call of the twin; null for 8, or in the operator's problem by the network's size."""  # noqa: E501
    table: Path | None = None
    """A file or folder with a next-hop table, or one for each matrix, to evaluate with policy=table."""
    weights: Path | None = None
    """A file like export's weights.csv, with one set of weights or one for each matrix, to evaluate with policy=weights."""  # noqa: E501
    failures: bool = False
    """A matrix costs what it does in the worst case: with all links up, or with any one down."""
    max_changes: Count | None = Field(None, ge=0, le=1_000_000)
    """The most weights in which an answer may differ from the present ones, each direction counted; null for any."""
    search_calls: Count | None = Field(None, ge=1, le=10_000_000)
    """The calls of the twin that policy=search makes for each matrix, and policy=static for all; null for 2000, or fewer from about 200 nodes on."""  # noqa: E501
    optimum: bool | None = None
    """Solve each matrix's linear program, for over_optimum; null wherever that is quick."""
    mix: bool | None = None
    """Train on many networks, generated and from the Topology Zoo; null unless env.topology or env.traffic is yours."""

    @field_validator("topology", mode="before")
    @classmethod
    def _name_or_path(cls, value: object) -> object:
        if not isinstance(value, str | Path):
            return value
        path = located(str(value), value)
        if str(value).lower() == "nsfnet":
            return "nsfnet"
        return str(value) if CATALOGUE_NAME.fullmatch(str(value)) and not path.is_file() else str(path)

    @model_validator(mode="after")
    def _settles_problem(self) -> Self:
        """The operator's problem has defaults of its own. They are set here, so that a run records them."""
        original = self._original_keys()
        if self.problem == "auto":
            vars(self)["problem"] = "original" if original else "operator"
        if self.problem == "original" and self.reward in OPERATOR_COSTS:
            raise ValueError(f"env.reward={self.reward}, as given or as a run recorded it, needs env.problem=operator")
        if self.problem == "operator" and original:
            raise ValueError(f"env.{original[0]} as it is given needs env.problem=original")
        if self.problem == "operator":
            vars(self).update({key: own for key, own in OPERATOR_DEFAULTS.items() if key not in self.model_fields_set})
        if self.problem == "operator" and self.table and self.failures:
            raise ValueError("env.failures needs weights to route around a failure, and env.table has none")
        return self

    @classmethod
    def migrate(cls, stored: RawSettings, run_format: int) -> RawSettings:
        return {"problem": "original"} | super().migrate(stored, run_format)

    def _original_keys(self) -> list[str]:
        """Those whose values have a meaning only in the original's problem."""
        asked = {
            "control": "control" in self.model_fields_set and self.control != "links",
            "state": self.state != "T",
            "actions": self.actions != "NEW",
            "traffic": self.traffic in ("CONTROLLED", "OU"),
            "matrices": self.episode_matrices > 1,
            "relative": self.relative,
            "timing": self.timing != "spread",
            "logs": self.logs,
        }
        return [key for key, is_asked in asked.items() if is_asked]

    @property
    def mixes(self) -> bool:
        return self.topology == "nsfnet" and self.traffic == "AUTO" if self.mix is None else self.mix

    def learns(self, policy: str) -> bool:
        return policy == "static" and self.problem == "operator"

    @model_validator(mode="after")
    def _fits_control(self) -> Self:
        if (self.table or self.control != "network") and (self.actions, self.state) != ("NEW", "T"):
            raise ValueError("env.actions=DELTA and env.state=RT go with env.control=network, and with no env.table")
        return self

    def unused(self) -> dict[str, str]:
        needs = super().unused()
        if self.topology == "nsfnet":
            needs["largest_component"] = "another env.topology"
        if self.problem == "original":
            needs |= dict.fromkeys(OPERATOR_KEYS, "env.problem=operator")
        if self.problem == "original" and (self.control != "links" or self.table):
            needs["rounds"] = "env.control=links" + ", and no env.table" * bool(self.table)
        return needs


class BalancerConfig(NetworkConfig):
    nodes: Count = Field(5, ge=3, le=32)
    """Nodes on the ring."""

    @model_validator(mode="after")
    def _costs_delay(self) -> Self:
        if self.reward in OPERATOR_COSTS:
            raise ValueError(f"env.reward={self.reward} needs env=routing")
        return self
