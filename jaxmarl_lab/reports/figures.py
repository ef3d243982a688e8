"""A report's figures, with a panel for each task. A method has one colour and line in all of them."""

import itertools
import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.stats import t as student

from jaxmarl_lab.analysis.statistics import Estimate, bootstrap, mean_and_stderr, performance_profile
from jaxmarl_lab.reports.comparison import ENOUGH_SEEDS, FEW_SEEDS, Comparison, Results, SeedResult, Task, marked

STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9, "axes.titlesize": 10}
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
LINES = ("-", "--", "-.")
MARKERS = "oDs^vPX<>ph"
COLUMNS = 3
MOST_PAIRS = 15
POINTS = 200

Styles = dict[str, dict[str, Any]]  # by method, keyword arguments of `plot`
Few = set[str]  # the methods that a panel has drawn from too few seeds
Subject = TypeVar("Subject", Task, Comparison)


def figures(results: Results, comparisons: list[Comparison]) -> Iterator[tuple[str, str, Figure]]:
    """Each figure's file name and caption. Draw and save them under `STYLE`."""
    styles = _styles(results)
    band = "The mean on the validation episodes, with its 95% interval over seeds; dotted where some have ended."
    if not all(len(seed.curve) for task in results.tasks for seeds in task.methods.values() for seed in seeds):
        band += " A lone marker is the final score, on the test episodes, of a method whose curve was not kept."
    yield "curves", f"Learning curves. {band}", _panels(results.tasks, partial(_curves, "steps"), styles)
    shared = "The same against training time, without compiling. Seeds that were trained together share their clock."
    yield "curves_time", shared, _panels(results.tasks, partial(_curves, "seconds"), styles)
    if not comparisons:
        return
    rows = max(len(each.iqm) for each in comparisons)
    caption = (
        f"Interquartile means of the {results.weights} weights on the test episodes, with 95% bootstrap intervals. "
        "Ticks are seeds."
    )
    yield "iqm", caption, _panels(comparisons, _iqm, styles, rows)
    caption = "Performance profiles: the share of seeds that do at least this well, with 95% bootstrap bands."
    yield "profiles", caption, _panels(comparisons, _profiles, styles)
    if contested := [each for each in comparisons if each.improvement]:
        rows = max(len(_pairs(each)) for each in contested)
        caption = "The probability that a seed of one method beats a seed of another, with 95% bootstrap intervals."
        yield "improvement", caption, _panels(contested, _improvement, styles, rows)


def _styles(results: Results) -> Styles:
    """Methods that the user gave no colour take those that are left. Those of one colour differ in their line."""
    left = [own for own in COLOURS if not any(same_color(own, given) for given in results.colours.values())]
    spare = itertools.cycle(left or COLOURS)
    styles = Styles()
    for name in results.methods:
        colour = results.colours.get(name) or next(spare)
        before = sum(same_color(colour, style["color"]) for style in styles.values())
        styles[name] = {"color": colour, "linestyle": LINES[before % len(LINES)]}
    return styles


def _panels(
    subjects: Sequence[Subject], draw: Callable[[Axes, Subject, Styles], Few], styles: Styles, rows: int = 0
) -> Figure:
    """`rows` is the most that a panel lists; with none, panels hold curves and share a legend."""
    columns = min(COLUMNS - bool(rows), len(subjects))
    tiers = math.ceil(len(subjects) / columns)
    lines = dict[str, Line2D]()
    height = 0.2 + tiers * (1.0 + 0.36 * rows) if rows else 2.9 * tiers + 0.5 + 0.06 * len(styles)
    figure = Figure(figsize=(max(5.5, (5.0 if rows else 3.7) * columns), height), layout="constrained")
    few = Few()
    for number, subject in enumerate(subjects, 1):
        axes = figure.add_subplot(tiers, columns, number)
        own = draw(axes, subject, styles)
        few |= own
        axes.set_title(marked(textwrap.fill(subject.label, 44), bool(own) and not rows and len(subjects) > 1))
        axes.grid(alpha=0.25, axis="x" if rows else "both")
        axes.spines[["top", "right"]].set_visible(False)
        lines |= {name: line for line in axes.lines if (name := line.get_gid())}
    if lines:
        lines = {name: lines[name] for name in styles if name in lines}
        across = max(1, min(len(lines), int(13 * figure.get_figwidth()) // (10 + max(map(len, lines)))))
        labels = [marked(textwrap.fill(name, 70), name in few) for name in lines]
        below: Any = "outside lower center"
        title = FEW_SEEDS if few else None
        figure.legend(list(lines.values()), labels, loc=below, ncols=across, frameon=False, title=title)
    elif few:
        figure.supxlabel(FEW_SEEDS, fontsize="medium")
    return figure


def mean_curve(seeds: list[SeedResult], clock: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Places on the `clock`, and there the mean, half its 95% interval, and whether every seed got so far."""
    places = np.unique(np.concatenate([getattr(result, clock) for result in seeds]))
    places = np.unique(places[np.linspace(0, len(places) - 1, POINTS).round().astype(int)])
    values = np.array([np.interp(places, getattr(result, clock), result.curve, right=np.nan) for result in seeds]).T
    mean, stderr = mean_and_stderr(values)
    count = np.isfinite(values).sum(1)
    return places, mean, stderr * student.ppf(0.975, np.maximum(count - 1, 1)), count == len(seeds)


def _curves(clock: str, axes: Axes, task: Task, styles: Styles) -> Few:
    counts = {}
    levels = list(task.baselines.values())
    for name, every_seed in task.methods.items():
        colour = styles[name]["color"]
        seeds = [result for result in every_seed if len(getattr(result, clock))]
        if not seeds:
            if clock == "steps" and name in task.finals:
                counts[name] = len(task.finals[name])
                levels.append(task.finals[name].mean())
                marker = MARKERS[list(styles).index(name) % len(MARKERS)]
                axes.plot(max(task.budgets(name)), levels[-1], marker, color=colour, mfc="none", mew=1.4, gid=name)
            continue
        counts[name] = len(seeds)
        levels += [value for result in seeds for value in result.curve]
        places, mean, half, whole = mean_curve(seeds, clock)
        axes.plot(places, mean, ":", color=colour, lw=1.2)
        axes.plot(places[whole], mean[whole], lw=1.6, gid=name, marker="o" * int(whole.sum() == 1), **styles[name])
        axes.fill_between(places[whole], (mean - half)[whole], (mean + half)[whole], color=colour, alpha=0.18, lw=0)
    # The band of two or three seeds can dwarf the curves, so it does not set the scale.
    every = np.array(levels)
    if np.isfinite(every).any() and (span := np.nanmax(every) - np.nanmin(every)):
        axes.set_ylim(np.nanmin(every) - 0.08 * span, np.nanmax(every) + 0.08 * span)
        _mark_baselines(axes, task.baselines, span)
    axes.set(xlabel="env steps" if clock == "steps" else "seconds of training", ylabel=task.axis, xlim=(0, None))
    if clock == "steps":
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return {name for name, count in counts.items() if count < ENOUGH_SEEDS}


def _mark_baselines(axes: Axes, levels: dict[str, float], span: float) -> None:
    """Those that lie close share a label. It stands beside the axes, where no curve can cross it."""
    groups: list[list[str]] = []
    for name in sorted(levels, key=levels.__getitem__):
        axes.axhline(levels[name], color="#777777", ls=(0, (4, 3)), lw=0.8)
        if groups and levels[name] - levels[groups[-1][-1]] < 0.06 * span:
            groups[-1].append(name)
        else:
            groups.append([name])
    for names in groups:
        label = axes.text(1.01, levels[names[-1]], "\n".join(names), color="#555555", fontsize=7.5, va="center")
        label.set_transform(axes.get_yaxis_transform())


def _bars(axes: Axes, rows: list[tuple[str, Estimate, str]]) -> None:
    for at, (_, estimate, colour) in enumerate(rows):
        axes.hlines(at, estimate.low, estimate.high, colour, lw=7, alpha=0.4)
        axes.plot(estimate.value, at, "o", color=colour, ms=6)
    axes.set_yticks(range(len(rows)), [textwrap.fill(label, 36) for label, *_ in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)


def _few(comparison: Comparison) -> Few:
    return set(filter(comparison.too_few_seeds, comparison.scores))


def _iqm(axes: Axes, comparison: Comparison, styles: Styles) -> Few:
    few = _few(comparison)
    _bars(
        axes, [(marked(name, name in few), comparison.iqm[name], styles[name]["color"]) for name in comparison.scores]
    )
    for at, (name, strata) in enumerate(comparison.scores.items()):
        values = np.concatenate(strata)
        axes.plot(values, np.full(len(values), at + 0.3), "|", color=styles[name]["color"], ms=4)
    axes.set_xlabel(comparison.axis)
    return few


def _profiles(axes: Axes, comparison: Comparison, styles: Styles) -> Few:
    sign = comparison.sign
    every = sign * np.concatenate([values for strata in comparison.scores.values() for values in strata])
    margin = 0.05 * (np.ptp(every) or abs(every[0]) or 1.0)
    levels = np.linspace(every.min() - margin, every.max() + margin, POINTS)
    for name, strata in comparison.scores.items():
        share = bootstrap(partial(performance_profile, levels=levels), [sign * values for values in strata])
        axes.step(sign * levels, share.value, where="mid", lw=1.6, gid=name, **styles[name])
        colour = styles[name]["color"]
        axes.fill_between(sign * levels, share.low, share.high, step="mid", color=colour, alpha=0.15, lw=0)
    axes.set(xlabel=comparison.axis, ylabel="share of seeds that reach it")
    axes.set(xlim=sign * levels[[0, -1]], ylim=(-0.03, 1.03))
    return _few(comparison)


def _pairs(comparison: Comparison) -> list[tuple[str, str]]:
    """All, or if they are many, those of the leading method."""
    pairs = list(comparison.improvement)
    return pairs if len(pairs) <= MOST_PAIRS else [pair for pair in pairs if pair[0] == pairs[0][0]]


def _improvement(axes: Axes, comparison: Comparison, styles: Styles) -> Few:
    labels = {pair: marked(" beats ".join(pair), comparison.too_few_seeds(*pair)) for pair in _pairs(comparison)}
    _bars(axes, [(label, comparison.improvement[pair], styles[pair[0]]["color"]) for pair, label in labels.items()])
    axes.axvline(0.5, color="#777777", ls="--", lw=0.8)
    axes.set(xlabel="probability of improvement", xlim=(-0.03, 1.03))
    return _few(comparison)
