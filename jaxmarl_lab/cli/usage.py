"""The text of `--help`, made from the registry and the keys' own docstrings."""

from typing import Literal, get_args, get_origin

from envs_native.settings import Settings
from jaxmarl_lab import registry
from jaxmarl_lab.config.fingerprints import as_text
from jaxmarl_lab.config.schema import (
    BestResponseSettings,
    ClusterSettings,
    CrossPlaySettings,
    EvaluateSettings,
    ExportSettings,
    LauncherSettings,
    ReportSettings,
    SearchSettings,
    SlurmSettings,
    TrainSettings,
)

FORMS = {
    "train": [
        ("algo=NAME [env=NAME] [KEY=VALUE ...]", "train"),
        ("config=FILE.yaml [KEY=VALUE ...]", "train from your own preset, or from a run's config.yaml"),
        ("-m algo=A,B algo.lr=1e-3,3e-3 [KEY=VALUE ...]", "sweep: a run for each combination, all under out="),
        ("-m algo=NAME 'algo.lr=interval(1e-4,1e-2)' trials=N", "search: Optuna chooses the settings to try"),
        ("resume=DIR [steps=N]", "continue a run or a sweep; or a search, with [trials=N]"),
    ],
    "evaluate": [
        ("run=DIR [KEY=VALUE ...]", "measure a trained policy"),
        ("run=DIR crossplay=true [partners=[DIR,DIR]]", "play every seed's agents with every other's"),
        ("run=DIR best_response=true", "train a fresh learner against a self-play run, and measure that"),
        ("env=NAME policy=NAME [KEY=VALUE ...]", "measure a scripted one: random, or a baseline of the env"),
    ],
    "report": [
        ("runs=[DIR,DIR] out=DIR [KEY=VALUE ...]", "compare runs: figures, tables and a page"),
        ("runs=DIR baselines=published out=DIR", "set them beside our results on the same tasks"),
    ],
    "export": [
        (
            "run=DIR out=DIR [KEY=VALUE ...]",
            "write the policy for use without jaxmarl_lab, and any submission or answers",
        ),
        ("env=NAME policy=NAME out=DIR [KEY=VALUE ...]", "write a baseline's answers, where the env has any"),
    ],
}
KEYS: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "evaluate": EvaluateSettings,
    "export": ExportSettings,
    "report": ReportSettings,
}
SECTIONS = {"train": ("algo", "env"), "evaluate": ("env",), "export": (), "report": ()}


def usage(command: str) -> str:
    sections = SECTIONS[command]
    blocks = [_block(f"usage: python -m jaxmarl_lab.{command}", FORMS[command])]
    for section in sections:
        names = [(name, entry.meaning) for name, entry in registry.SECTIONS[section].items()]
        blocks.append(_block(f"{section}=", names))
    blocks.append(_block("keys", _keys(KEYS[command], "")))
    if command == "evaluate":
        blocks.append(_block("keys for cross-play", _keys(CrossPlaySettings, "")))
        blocks.append(_block("keys for a best response", _keys(BestResponseSettings, "")))
    if command == "train":
        blocks.append(_block("keys for a search", _keys(SearchSettings, "")))
        blocks.append(_block("keys for several hosts", _keys(ClusterSettings, "")))
        blocks.append(_block("keys for sweeps on SLURM", _keys(LauncherSettings, "") + _keys(SlurmSettings, "slurm.")))
    for section in sections:
        users: dict[type[Settings], list[str]] = {}
        for name in registry.SECTIONS[section]:
            if name != registry.CUSTOM:
                users.setdefault(registry.find_class(section, name).Config, []).append(name)
        for schema, sharing in users.items():
            if schema.model_fields:
                blocks.append(_block(f"keys of {', '.join(sharing)}", _keys(schema, f"{section}.")))
    return "\n\n".join(
        [*blocks, "These are the defaults. Presets change some; a run's config.yaml has the values used."]
    )


def _keys(schema: type[Settings], prefix: str) -> list[tuple[str, str]]:
    rows = []
    for name, field in schema.model_fields.items():
        is_choice = get_origin(field.annotation) is Literal
        choices = f" [{'|'.join(map(as_text, get_args(field.annotation)))}]" if is_choice else ""
        rows.append((f"{prefix}{name}={as_text(field.default)}", f"{field.description}{choices}"))
    return rows


def _block(title: str, rows: list[tuple[str, str]]) -> str:
    width = max(len(left) for left, _ in rows)
    return "\n".join([title, *(f"  {left:<{width}}  {right}" for left, right in rows)])
