"""Answers as CSV files for an operator, and the file of weights read again."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from envs_native.routing.engineering.results import FIGURES, Results
from envs_native.routing.formats import fields
from envs_native.routing.formats.link_costs import WEIGHT, Weights
from envs_native.routing.formats.rates import bits_per_second
from envs_native.routing.matrix_files import AND, MAX_BYTES
from envs_native.routing.topology import Topology
from envs_native.settings import InputError
from envs_native.tables.columns import Table, find_table
from envs_native.tables.labels import Labels
from envs_native.tables.numbers import whole
from envs_native.tables.rows import as_text, error_context, read_sheet, write_csv

Rows = Iterator[list[object]]


def write_answers(topology: Topology, results: Results, simulator: str, folder: Path) -> None:
    """Where all matrices have the same answer, it is written once, with the highest utilisations and the mean cost."""
    names = [as_text(results.name(at)) for at in range(len(results))]
    weights = results.weights
    is_shared = weights is not None and len(results) > 1 and (weights == weights[0]).all()
    titles = ["all matrices"] if is_shared else names
    numbers = np.array([1]) if is_shared else results.numbers + 1
    _write_tables(topology, results, numbers, folder / "next_hops")
    write_csv(folder / "results.csv", *_figures(topology, results, names, simulator))
    if weights is None:
        return
    ends = [[as_text(topology.names[node]) for node in arc] for arc in zip(topology.tail, topology.head, strict=True)]
    order = np.arange(len(ends)).reshape(2, -1).T.reshape(-1)  # the two directions of a link side by side
    present = results.network.present
    before, after = (np.concatenate([found["load"] for found in results.judged(own)]) for own in (present, None))
    costs = np.stack([results.present["cost"], results.metrics["cost"]], 1)
    if is_shared:
        before, after = before.max(0)[None], after.max(0)[None]
        costs = costs.mean(0)[None]

    def every_weight() -> Rows:
        for number, title, own in zip(numbers, titles, weights[: len(titles)], strict=True):
            yield from ([number, title, *ends[arc], own[arc]] for arc in order)

    def changes() -> Rows:
        for at, title in enumerate(titles):
            of_matrix = [f"{before[at].max():.4f}", f"{after[at].max():.4f}", *(f"{cost:.6g}" for cost in costs[at])]
            for arc in order[weights[at, order] != present[order]]:
                of_arc = [present[arc], weights[at, arc], f"{before[at, arc]:.4f}", f"{after[at, arc]:.4f}"]
                yield [numbers[at], title, *ends[arc], *of_arc, *of_matrix]

    place = ["matrix", "name", "from", "to"]
    compared = ("weight", "utilisation", "peak_utilisation", "cost")
    sides = [f"{name}_{side}" for name in compared for side in ("before", "after")]
    write_csv(folder / "weights.csv", [*place, "weight"], every_weight())
    write_csv(folder / "changes.csv", [*place, *sides], changes())


def read_weights(path: Path, topology: Topology) -> np.ndarray:
    """[sets, arcs]. Where no link is listed both ways, each has its weight in both directions."""
    with error_context(path):
        sheet = read_sheet(path, MAX_BYTES, ["weights"])
        table = find_table(sheet, lambda names: fields.end_columns(names) is not None, bits_per_second)
        columns = [at for at, name in enumerate(table.keys) if WEIGHT.fullmatch(name)] if table else []
        if not table or len(columns) != 1 or not table.rows:
            raise InputError("it should have a row for each link, under the header from, to and weight.")
        return np.stack(
            [_filled(topology, weights, name) for name, weights in _sets(table, columns[0], topology).items()]
        )


def _sets(table: Table, column: int, topology: Topology) -> dict[str, np.ndarray]:
    """By the column `matrix`, with 0 for an arc that is not listed."""
    labels = Labels(topology.names)
    reader = Weights(table.column(column), table.delimiter)
    ends = map(table.column, fields.end_columns(table.header.cells) or ())
    matrices = table.column(table.keys.index("matrix")) if "matrix" in table.keys else [""] * len(table.rows)
    sets = {name: np.zeros(len(topology.tail), np.int32) for name in dict.fromkeys(matrices)}
    for row, matrix, cell, source, target in zip(table.rows, matrices, table.column(column), *ends, strict=True):
        tail, head = labels.find(whole(source)), labels.find(whole(target))
        if tail is None or head is None or (arc := topology.arc[tail, head]) < 0:
            raise InputError(f"line {row.line}: the topology has no link from {source[:40]!r} to {target[:40]!r}.")
        try:
            weight = reader.read(cell)
        except InputError as error:
            raise InputError(f"line {row.line}: the weight {error}.") from None
        if sets[matrix][arc] not in (0, weight):
            raise InputError(f"line {row.line} gives a second weight to the link from {source!r} to {target!r}.")
        sets[matrix][arc] = weight
    if all(whole(name).isdecimal() for name in sets):  # a spreadsheet may have sorted the rows
        return dict(sorted(sets.items(), key=lambda entry: float(entry[0])))
    return sets


def _filled(topology: Topology, weights: np.ndarray, matrix: str) -> np.ndarray:
    back = np.roll(weights, len(topology.links))
    if not ((weights > 0) & (back > 0)).any():
        weights = weights + back
    if not weights.all():
        tail, head = (topology.names[ends[weights.argmin()]] for ends in (topology.tail, topology.head))
        raise InputError(
            f"it has no weight for the link from {tail!r} to {head!r}{f' in matrix {matrix}' * bool(matrix)}."
        )
    return weights


def _figures(topology: Topology, results: Results, names: list[str], simulator: str) -> tuple[list[str], Rows]:
    metrics = results.metrics
    figures = {name: metrics[name] for name in (*FIGURES, "changes", "optimum", "over_optimum") if name in metrics}
    for side, theirs in (("present", results.present), ("default", results.default)):
        figures |= {f"{side}_{name}": theirs[name] for name in ("cost", "peak_utilisation")}
    columns = {name: [f"{value:.6g}" for value in values] for name, values in figures.items()}
    if results.judge.counts_failures:
        links = [as_text(" - ".join(topology.names[node] for node in ends)) for ends in topology.links]
        columns["worst_failure"] = [
            links[link] if link >= 0 else "none" for found in results.judged() for link in found["worst_failure"]
        ]
    rows = (
        [results.numbers[at] + 1, name, simulator, *(own[at] for own in columns.values())]
        for at, name in enumerate(names)
    )
    return ["matrix", "name", "simulator", *columns], rows


def _write_tables(topology: Topology, results: Results, numbers: np.ndarray, folder: Path) -> None:
    folder.mkdir()
    nodes = [as_text(name) for name in topology.names]
    tables = (table for found in results.judged(part=slice(len(numbers))) for table in found["next_hops"])
    for number, table in zip(numbers, tables, strict=True):
        hops: list[list[list[str]]] = [[[] for _ in nodes] for _ in nodes]
        for arc, goal in zip(*np.nonzero(table), strict=True):
            hops[topology.tail[arc]][goal].append(nodes[topology.head[arc]])
        rows = ([node, *map(AND.join, row)] for node, row in zip(nodes, hops, strict=True))
        write_csv(folder / f"{number:04}.csv", ["at / to", *nodes], rows)
