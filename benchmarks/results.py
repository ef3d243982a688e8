"""Reproduce tables of docs/results.md: train the runs that --out lacks, and print each table.

The tables are listed in benchmarks/tables.py. Their figures ship with the package, for `report baselines=published`.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import jaxmarl_lab
from benchmarks import common
from benchmarks.tables import TABLES, Cell, Table
from jaxmarl_lab.config import building, compose, sources
from jaxmarl_lab.config.schema import Config
from jaxmarl_lab.evaluation.summary import is_final
from jaxmarl_lab.reports import folders
from jaxmarl_lab.reports.results_file import PUBLISHED, RunResult, read_results, write_results
from jaxmarl_lab.storage.folder import RunFolder

PAGE = common.ROOT / "docs" / "results.md"


def name_of(cell: Cell) -> str:
    """In the results file."""
    return "/".join(filter(None, (cell.row, cell.column)))


def runs_of(name: str, cell: Cell, out: Path) -> Iterator[tuple[RunFolder, list[str]]]:
    """Each folder of a cell, with the arguments that train it."""
    stem = re.sub(r"[^\w.]+", "-", cell.column if cell.evaluated_with else name_of(cell))
    count = len(cell.seeds) if TABLES[name].together else 1
    for seed in cell.seeds[::count]:
        seeds = [f"seed={seed}", *[f"seeds={count}"] * (count > 1)]
        yield RunFolder(out / name / f"{stem}-{seed}"), [*shlex.split(cell.arguments), *seeds]


def config_of(arguments: Sequence[str]) -> Config:
    """As the train command would write it."""
    config = compose.compose(sources.flatten(dict(word.split("=", 1) for word in arguments)))
    env, env_part = building.build_env(config.env, {})
    algorithm = building.build_algorithm(config.algo, env, env_part.name)
    getattr(env, "close", lambda: None)()
    return Config(replace(config.algo, settings=algorithm.config), env_part, config.train)


def is_finished(folder: RunFolder) -> bool:
    summary = folder.read_summary()
    return bool(summary and is_final(summary, compose.check(folder.read_config()).train.steps))


def refuse_if_other(folder: RunFolder, arguments: Sequence[str]) -> None:
    """A run from before a preset changed does not reproduce the table."""
    stored, wanted = (
        folders.settings_of(config) | {key: str(getattr(config.train, key)) for key in ("seed", "seeds", "episodes")}
        for config in (compose.check(folder.read_config()), config_of(arguments))
    )
    if changed := [
        f"{key}={stored.get(key)}, not {value}" for key, value in wanted.items() if stored.get(key) != value
    ]:
        sys.exit(f"{folder.path} is not a run of `{shlex.join(arguments)}`: it has {'; '.join(changed)}. Move it away.")


def finish(folder: RunFolder, arguments: Sequence[str], timed: bool) -> None:
    if not folder.config.exists():
        with tempfile.TemporaryDirectory() as cache:
            common.train(folder.path, *arguments, environment={"JAX_COMPILATION_CACHE_DIR": cache} if timed else {})
        return
    refuse_if_other(folder, arguments)
    if not is_finished(folder):
        command = [sys.executable, "-m", "jaxmarl_lab.train", f"resume={folder.path}"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def measure(name: str, cell: Cell, out: Path) -> RunResult:
    timed = TABLES[name].timed
    runs = []
    for folder, arguments in runs_of(name, cell, out):
        finish(folder, arguments, timed)
        runs.append(folders.read_run(folder, name_of(cell)))
    (result,) = folders.for_a_file(run for run in runs if run)
    result = result.model_copy(update={"name": name_of(cell), "costs": _costs(folder) if timed else {}})
    return _evaluated(result, folder, cell) if cell.evaluated_with else result


def _costs(folder: RunFolder) -> dict[str, float]:
    """None of a run that was resumed, or trained by another command."""
    record = folder.path / "benchmark.json"
    summary = folder.read_summary()
    if not (summary and record.exists()):
        return {}
    whole = json.loads(record.read_text())
    seconds = {"train_seconds": summary["timing"]["train_seconds"], "wall_seconds": whole["wall_seconds"]}
    return seconds | {"peak_gb": whole["peak_bytes"] / 1e9}


def _evaluated(trained: RunResult, folder: RunFolder, cell: Cell) -> RunResult:
    """The run on another task than its own. Its name says so, since a report sets it beside runs trained there."""
    words = shlex.split(cell.evaluated_with)
    changes = dict(word.split("=", 1) for word in words)
    summary = jaxmarl_lab.load(folder.path).evaluate(overrides=changes)
    config = config_of([*shlex.split(cell.arguments), *words])
    origin = " ".join(f"{key.removeprefix('env.')}={trained.settings[key]}" for key in changes)
    about = {"settings": folders.settings_of(config), "chosen": folders.chosen_in(config), "curves": []}
    return trained.model_copy(update=folders.final_figures(summary) | about | {"algo": f"{trained.algo} from {origin}"})


def markdown(table: Table, results: Sequence[RunResult]) -> str:
    by_name = {result.name: result for result in results}
    header, *rows = table.layout({(cell.row, cell.column): by_name[name_of(cell)] for cell in table.cells})
    return common.table(header, rows)


def with_table(page: str, name: str, text: str) -> str:
    """`page` with `text` in place of any table after the line `<!-- results: NAME -->`."""
    marker = f"<!-- results: {name} -->\n"
    if marker not in page:
        sys.exit(f"{PAGE} has no place for this table. Give it the line {marker}")
    return re.sub(re.escape(marker) + r"(\n(\|.*\n)+)?", lambda _: f"{marker}\n{text}", page)


def print_missing(name: str, out: Path) -> None:
    runs = {folder: arguments for cell in TABLES[name].cells for folder, arguments in runs_of(name, cell, out)}
    for folder, arguments in runs.items():
        if not folder.config.exists():
            print("python -m jaxmarl_lab.train", shlex.join([*arguments, f"out={folder.path}"]))
        elif not is_finished(folder):
            print(folder.resume_command)


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    command.add_argument("tables", nargs="+", choices=TABLES)
    command.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="finished runs in it are reused")
    mode = command.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="also rewrite its results file, and the table in the docs")
    mode.add_argument("--stored", action="store_true", help="train nothing, and print it from its results file")
    mode.add_argument("--missing", action="store_true", help="train nothing, and print the commands that would")
    options = command.parse_args()
    for name in options.tables:
        table = TABLES[name]
        file = PUBLISHED / f"{name}.json"
        if options.missing:
            print_missing(name, options.out)
            continue
        results = read_results(file) if options.stored else [measure(name, cell, options.out) for cell in table.cells]
        text = markdown(table, results)
        print(text, flush=True)
        if options.write:
            page = with_table(PAGE.read_text("utf-8"), name, text)
            write_results(file, results)
            PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
