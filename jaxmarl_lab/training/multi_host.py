"""Training on several hosts. The first runs the command as if alone, and has the others train their share of the seeds.

So only the first reads and writes the run folder, evaluates and decides. Each of its orders is one exchange, and the
answers to it another.
"""

import re
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from typing import Any

import jax
import numpy as np

from envs_native import InputError
from envs_native.settings import user_path
from jaxmarl_lab.config import building, compose, sources
from jaxmarl_lab.config.schema import ClusterSettings, Config
from jaxmarl_lab.runtime import cache, compiling
from jaxmarl_lab.runtime.errors import HostLost, Interrupted, RunError
from jaxmarl_lab.runtime.signals import StopRequest, stop_requests
from jaxmarl_lab.runtime.simulators import simulator_session
from jaxmarl_lab.storage.folder import RunFolder
from jaxmarl_lab.training import hosts
from jaxmarl_lab.training.hosts import HERE, Message
from jaxmarl_lab.training.seed_batches import SeedBatches
from jaxmarl_lab.trees import Params, PyTree, to_host

ENDINGS: dict[str, Callable[[str], BaseException]] = {
    "input": InputError,
    "signal": lambda text: Interrupted(text, signal.SIGTERM),
    "failure": RunError,
}


def devices_wanted(given: Mapping[str, Any]) -> int:
    """The most `devices` of any run of the command, which a CPU must be told before the hosts join."""
    counts = [given.get("devices", "")]
    with suppress(InputError):  # the first host will say what is wrong
        if "resume" in given and "devices" not in given:
            folder = RunFolder(user_path(given["resume"]))
            runs = [path.parent for path in folder.path.glob(f"*/{folder.config.name}")] * folder.sweep.is_file()
            counts = [RunFolder(run).read_config().get("devices") for run in runs or [folder.path]]
        elif "config" in given and "devices" not in given:
            counts = [compose.devices_of({"config": given["config"]})]
    return max(map(int, re.findall(r"\d{1,9}", str(counts))), default=1)


def work(settings: ClusterSettings, given: Mapping[str, Any], command: Callable[[], None]) -> None:
    """Join the other hosts, which must have been `given` the same. The first then runs `command`."""
    hosts.join(settings)
    own = {**given, "the version of jax": jax.__version__}
    for rank, other in enumerate(hosts.exchange(Message(own), range(HERE.count))):
        for key in sorted(key for key in own.keys() | other.notes.keys() if own.get(key) != other.notes.get(key)):
            difference = f"Hosts {HERE.rank} and {rank} differ in {key}, and all must run the same command."
            raise InputError(f"{difference} For separate runs within one srun, give hosts=1.")
    if HERE.rank:
        return _follow()
    ending = {}
    try:
        command()
    except BaseException as error:
        kind = "input" if isinstance(error, InputError) else "signal" if isinstance(error, Interrupted) else "failure"
        ending = {"kind": kind, "text": str(error) or type(error).__name__}
        raise
    finally:
        if not HERE.cut_off:
            hosts.exchange(Message({"order": "end", **ending}), [])


class Leader:
    """The training state of all hosts, as the first one sees it. Its methods are those of `SeedBatches`."""

    def __init__(self, own: SeedBatches, configs: Sequence[Config]) -> None:
        self._own = own
        self._order("open", lambda: None, [[config.as_dict() for config in configs]])

    def start(self, params: Sequence[Params] | None) -> None:
        self._order("start", lambda: self._own.start(params), trees=params)

    def restore(self, states: Sequence[PyTree]) -> None:
        self._order("restore", lambda: self._own.restore(states), trees=states)

    def advance(self, done: int, iterations: int) -> None:
        self._order("advance", lambda: self._own.advance(done, iterations), [done, iterations])

    def drain_logs(self) -> list[dict[str, np.ndarray]]:
        points = self._order("drain_logs", self._own.drain_logs)
        return [{name: means[name] for name in self._own.log_names} for means in points]

    def params(self, point: int) -> Params:
        return self._order("params", lambda: self._own.params(point), [point])

    def state(self, point: int) -> PyTree:
        return self._order("state", lambda: self._own.state(point), [point])

    def release(self) -> None:
        self._order("release", self._own.release)

    def _order(self, order: str, own: Callable[[], PyTree], arguments: Sequence[Any] = (), trees: PyTree = None) -> Any:
        """Have every host do as `own` does here, and join their rows."""
        hosts.exchange(Message({"order": order, "arguments": arguments}, _arrays(trees)), [])
        with hosts.in_step() if self._own.spans_hosts else nullcontext():
            leaves, structure = jax.tree.flatten(own())
        answers = hosts.exchange(Message({"order": None}), range(1, HERE.count))
        for rank, answer in enumerate(answers, 1):
            if answer.notes["error"]:
                raise HostLost(f"Host {rank} failed: {answer.notes['error']}")
        if any(answer.notes["signal"] for answer in answers):
            signal.raise_signal(signal.SIGTERM)  # not SIGINT, of which a second one would not wait to save
        rows = zip(leaves, *(answer.arrays for answer in answers), strict=True)
        return jax.tree.unflatten(structure, [np.concatenate(parts) for parts in rows])


def _follow() -> None:
    """Carry out orders until the last. A signal is passed on to the first host, which saves and ends the run."""
    with stop_requests() as stop, ExitStack() as job:
        stop.deferred = True
        follower = _Follower(job, stop)
        (order,) = hosts.exchange(Message({}), [0])
        while order.notes["order"] != "end":
            (order,) = hosts.exchange(follower.answer(order) if order.notes["order"] else Message({}), [0])
    if "kind" in order.notes:
        raise ENDINGS[order.notes["kind"]](f"On host 0: {order.notes['text']}")


class _Follower:
    def __init__(self, job: ExitStack, stop: StopRequest) -> None:
        self._job = job
        self._stop = stop
        self._compiling = ExitStack()

    def answer(self, order: Message) -> Message:
        name = order.notes["order"]
        arguments = order.notes["arguments"]
        result = None
        failure = None
        try:
            if name == "open":
                self._open(*arguments)
            else:
                result = self._obey(name, arguments, order.arrays)
        except Exception as error:
            if HERE.cut_off:
                raise
            failure = f"{type(error).__name__}: {error}"
        signalled = self._stop.signal
        self._stop.signal = None
        return Message({"error": failure, "signal": signalled}, _arrays(result))

    def _open(self, values: Sequence[Mapping[str, Any]]) -> None:
        self._job.close()
        configs = [compose.check(sources.flatten(own)) for own in values]
        first = configs[0]
        self._points = len(configs)
        algorithm = building.build_algorithm(first.algo, building.build_env(first.env, {})[0], first.env.name)
        self._batches = SeedBatches(algorithm, first.train, [config.algo.settings.hyper() for config in configs])
        self._job.enter_context(simulator_session(algorithm.env))
        self._job.enter_context(cache.cached())
        self._compiling.enter_context(compiling.in_background([self._batches.lower_advance()]))

    def _obey(self, name: str, arguments: Sequence[Any], arrays: Sequence[np.ndarray]) -> Any:
        self._compiling.close()
        batches = self._batches
        if name in ("start", "restore"):
            like = [batches.shapes.learner.params if name == "start" else batches.shapes] * self._points
            arguments = [jax.tree.unflatten(jax.tree.structure(like), arrays) if arrays else None]
        with hosts.in_step() if batches.spans_hosts else nullcontext():
            return getattr(batches, name)(*arguments)


def _arrays(tree: PyTree) -> list[np.ndarray]:
    return [to_host(leaf) for leaf in jax.tree.leaves(tree)]
