"""Figures of listeners' ratings. `contents.json` stores these functions' names and keyword parameters."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from saltlib.listening.analysis import Analysis
from saltlib.listening.layouts import MAX_SCORE, MIN_SCORE
from saltlib.stats.significance import POWER
from saltlib.study.report import Report
from saltlib.study.style import PAPER_COLORS, format_axis_label, get_scheme_colors

STAR_THRESHOLDS = (0.05, 0.01, 0.001)
MAX_ANNOTATED_SYSTEMS = 12  # larger grids show significance by color alone


def save_analysis(report: Report, analysis: Analysis, prefix: str = "") -> None:
    """Save the figures and tables of `analysis` to `report`, with `prefix` before each file name."""
    name = f"{prefix}mos"
    report.figure(name, mos, **{name: analysis.mos, f"{name}_pairs": analysis.pairs})
    tables = {f"{name}_distribution": analysis.compute_distribution(), name: analysis.mos}
    report.figure(f"{name}_distribution", distribution, **tables)
    report.save(**{f"{name}_tests": analysis.tabulate_tests()})
    report.latex(name, analysis.mos, rates=())


def mos(table: pd.DataFrame, pairs: pd.DataFrame) -> Figure:
    """Return a figure of each system's MOS, beside a grid of the pairs' significance."""
    count = len(table)
    is_annotated = count <= MAX_ANNOTATED_SYSTEMS
    size = (10.5 if is_annotated else 16, _compute_height(count) + 1)
    ratios = (3, 2 if is_annotated else 5)
    figure, (ax, grid) = plt.subplots(1, 2, figsize=size, sharey=True, width_ratios=ratios)
    ax.errorbar(table.mos, range(count), xerr=table.high - table.mos, fmt="none", ecolor="black", capsize=3)
    colors = [PAPER_COLORS.get(system, "#444444") for system in table.system]
    ax.scatter(table.mos, range(count), c=colors, s=45, zorder=3)
    ax.set(title="MOS, with 95% intervals over listeners", xlim=(MIN_SCORE - 0.05, MAX_SCORE + 0.05))
    ax.set_xlabel("MOS")
    stars = np.full((count, count), np.nan)
    first, second = np.triu_indices(count, 1)
    stars[second, first] = sum((pairs.p_holm < threshold).astype(int) for threshold in STAR_THRESHOLDS)
    grid.imshow(stars, cmap="Blues", vmin=-0.3, vmax=5 if is_annotated else 3.5, aspect="auto")
    if is_annotated:
        for row, value in enumerate(table.mos):
            ax.annotate(
                f"{value:.2f}", (value, row), (0, 7), textcoords="offset points", ha="center", size="x-small"
            )
        for row, column, p in zip(second.tolist(), first.tolist(), pairs.p_holm, strict=True):
            label = "untested" if np.isnan(p) else "*" * int(stars[row, column]) or "n.s."
            grid.text(column, row, label, ha="center", va="center")
        grid.set_title("Paired t-tests, Holm's p\n* < 0.05, ** < 0.01, *** < 0.001")
        grid.set_xticks(range(count), table.system, rotation=30, ha="right")
    else:
        grid.set_title("Paired t-tests, Holm's p\ndarker below 0.05, 0.01 and 0.001")
        grid.set_xticks(range(count), table.system, rotation=90, ha="center")
    grid.set(xlim=(-0.5, max(count - 1.5, 0.5)), ylim=(count - 0.5, -0.7))
    grid.grid(False)
    ax.set_yticks(range(count), table.system)
    return figure


def distribution(table: pd.DataFrame, mos_table: pd.DataFrame) -> Figure:
    """Return a stacked bar chart of each system's scores, in the order of `mos_table`."""
    scores = range(MIN_SCORE, MAX_SCORE + 1)
    fractions = table.pivot(index="system", columns="score", values="share")
    fractions = fractions.reindex(index=mos_table.system, columns=scores).fillna(0)
    figure, ax = plt.subplots(figsize=(10.5, _compute_height(len(fractions))))
    fractions.plot.barh(stacked=True, width=0.8, color=sns.color_palette("RdYlBu", len(scores)), ax=ax)
    ax.set(title="Share of ratings at each score", ylabel="", xlim=(0, 1))
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(title="Score", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def mos_against(table: pd.DataFrame, system: str, mos: str, measures: list[str]) -> Figure:
    """Return scatter plots of the column `mos` against each of `measures`, colored by the column `system`."""
    size = (2.5 + 4 * len(measures), 4)
    figure, axes = plt.subplots(1, len(measures), figsize=size, sharey=True, squeeze=False)
    colors = get_scheme_colors(table[system]) | {"recordings": "black"}
    for measure, ax in zip(measures, axes[0], strict=True):
        if "high" in table:
            ax.errorbar(table[measure], table[mos], table.high - table[mos], fmt="none", ecolor="grey")
        has_legend = measure == measures[-1]
        sns.scatterplot(
            table, x=measure, y=mos, hue=system, palette=colors, s=90, legend=has_legend, zorder=3, ax=ax
        )
        ax.set(xlabel=format_axis_label(measure), ylabel=format_axis_label(mos))
        ax.locator_params(axis="x", nbins=5)
        if measure.endswith("cer"):
            ax.xaxis.set_major_formatter(PercentFormatter(1))
    axes[0, -1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.suptitle("Do the objective metrics agree with listeners?")
    return figure


def power_curves(power: pd.DataFrame, marked_listeners: int) -> Figure:
    """Return a figure of power by listener count, with a vertical line at `marked_listeners`."""
    figure, ax = plt.subplots(figsize=(9.5, 4.4))
    for difference, rows in power.groupby("difference"):
        ax.plot(rows.listeners, rows.power, marker=".", label=f"true difference {difference}")
    ax.axhline(POWER, color="grey", linestyle="--", label=f"{POWER:.0%}")
    ax.axvline(marked_listeners, color="grey", linestyle=":", label=f"{marked_listeners} listeners")
    ax.set(title="Power of simulated listening tests", xlabel="Listeners", xscale="log", ylim=(0, 1.03))
    ax.set_ylabel("Power")
    ticks = [3, 5, 10, 20, 50, 100, 200]
    ax.set_xticks(ticks, map(str, ticks))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _compute_height(system_count: int) -> float:
    return 1.5 + system_count * (0.45 if system_count <= MAX_ANNOTATED_SYSTEMS else 0.2)
