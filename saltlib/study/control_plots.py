"""Figures of paired differences, statistical power, control schemes and error breakdowns."""

from collections.abc import Callable
from functools import partial
from itertools import cycle

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from saltlib.evaluation.phone_errors import DELETED
from saltlib.stats.significance import POWER
from saltlib.study import error_tables
from saltlib.study.findings import format_p, get_metric_label, is_error_rate
from saltlib.study.predictors import PREDICTORS
from saltlib.study.style import JAMO_FONT_SIZE, format_axis_label, get_scheme_colors


def differences(table: pd.DataFrame, measure: str = "test CER", in_points: bool = True) -> Figure:
    """Return a figure of each paired difference in `measure`, in points if a rate or `in_points`."""
    in_points = in_points or is_error_rate(measure)
    scale = 100 if in_points else 1
    figure, ax = plt.subplots(figsize=(9.5, 1.9 + 0.42 * len(table)))
    labels = table.arm + " − " + table.baseline
    colors = list(table.arm.map(get_scheme_colors(table.arm)))
    prefix = "corrected_" if "corrected_low" in table else ""  # older tables lack these columns
    ax.hlines(
        labels, scale * table[f"{prefix}low"], scale * table[f"{prefix}high"], colors=colors, linewidth=2.5
    )
    ax.scatter(scale * table.difference, labels, c=colors, s=60, zorder=3)
    ax.axvline(0, color="black", linewidth=1)
    title = "Paired differences, with " + (
        "Holm-corrected 95% intervals and p-values"
        if prefix
        else "uncorrected intervals and corrected p-values"
    )
    if "seed_variance_from" in table and table.seed_variance_from.fillna("").eq("").all():
        title += "\n(one model each)"
    ax.set(title=title, ylim=(len(table) - 0.5, -0.5))
    ax.set_xlabel(f"Difference in {get_metric_label(measure)}{' (percentage points)' if in_points else ''}")
    ax.locator_params(axis="x", nbins=6)
    ax.secondary_yaxis("right").set_yticks(range(len(table)), list(map(format_p, table.p)))
    return figure


def plot_sentence_differences(
    errors: pd.DataFrame, arm: str, baseline: str, estimate: tuple[float, float, float]
) -> Figure:
    """Return a figure of each sentence's CER difference, under an `estimate` of (value, low, high)."""
    rates = errors.assign(cer=100 * errors.character_edits / errors.characters).pivot_table(
        "cer", "id", "arm"
    )
    value, low, high = (100 * bound for bound in estimate)
    figure, ax = plt.subplots(figsize=(9, 4))
    ax.plot(range(1, len(rates) + 1), sorted(rates[arm] - rates[baseline]), "o", label="one sentence")
    ax.axhline(value, color="black", label=f"all sentences: {value:+.1f}")
    ax.axhspan(low, high, color="grey", alpha=0.3, label=f"interval: {low:+.1f} to {high:+.1f}")
    ax.set(title=f"{arm} − {baseline}", xlabel="Test sentences, sorted", ylabel="Difference in CER (points)")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def power(table: pd.DataFrame, difference: float = 0.01) -> Figure:
    """Return a figure of the minimum detectable effect by test set size, with a line at `difference`."""
    figure, ax = plt.subplots(figsize=(8.5, 4.6))
    sns.lineplot(table.astype({"seeds": str}), x="sentences", y="detectable", hue="seeds", ax=ax)
    ax.axhline(difference, color="grey", linestyle="--")
    ax.set_title(f"Minimum detectable effect of one comparison, at {POWER:.0%} power")
    ax.set(xscale="log", xlabel="Test sentences", ylabel="Difference in CER", ylim=(0, None))
    ax.set_xticks(table.sentences.unique()[::2])
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def search(frontier: pd.DataFrame, named: pd.DataFrame) -> Figure:
    """Return a figure of the efficiency of all tag subsets by vocabulary size, with the `named` schemes."""
    figure, ax = plt.subplots(figsize=(9.5, 5.8))
    label = f"range of all {frontier.subsets.sum():,} subsets"
    ax.fill_between(frontier.vocabulary, frontier.lowest, frontier.highest, color="lightgrey", label=label)
    ax.plot(
        frontier.vocabulary, frontier["median"], color="grey", linestyle=":", zorder=1, label="their median"
    )
    ax.set(title="Every subset of the paper's tags", xlabel="Vocabulary size")
    ax.set_ylabel("Rényi efficiency of the whole corpus")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    colors = get_scheme_colors(named.scheme)
    # Syllable and BPE vocabularies are far larger than any subset's, so the legend lists them.
    in_range = named.vocabulary <= 1.5 * frontier.vocabulary.max()
    points = named[in_range].round(3).groupby(["renyi_efficiency", "vocabulary"]).scheme.agg(list)[::-1]
    for ((efficiency, size), schemes), marker in zip(points.items(), cycle("osD^vP*X<>p"), strict=False):
        color = colors[schemes[0]]
        ax.scatter(size, efficiency, 70, color, marker=marker, edgecolor="black", label=", ".join(schemes))
    for row in named[~in_range].itertuples():
        ax.plot(
            [], " ", label=f"not shown: {row.scheme}\n({row.vocabulary} tokens, {row.renyi_efficiency:.3f})"
        )
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small", frameon=False)
    return figure


def predictors(table: pd.DataFrame) -> Figure:
    """Return a figure of each scheme's difference from the baseline against each predictor."""
    metrics = table.measure.unique()
    colors = get_scheme_colors(table.arm)
    size = (11, 1.2 + 3.4 * len(metrics))
    figure, axes = plt.subplots(len(metrics), 2, figsize=size, sharex="col", sharey="row", squeeze=False)
    for metric, row_axes in zip(metrics, axes, strict=True):
        for (predictor, label), ax in zip(PREDICTORS.items(), row_axes, strict=True):
            for row in table[table.measure == metric].itertuples():
                value = getattr(row, predictor)
                half_width = (row.high - row.low) / 2
                ax.errorbar(value, row.difference, half_width, fmt="o", color=colors[row.arm], label=row.arm)
            ax.axhline(0, color="black", linewidth=1, zorder=1)
            ax.set(xlabel=label, ylabel=f"{format_axis_label(metric)} minus {table.baseline.iloc[0]}'s")
            ax.locator_params(axis="x", nbins=5)
            ax.label_outer()
        if metric != "whisper_loss":
            row_axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle("Test results against two predictors, with uncorrected 95% intervals")
    return figure


def cer_against_minutes(table: pd.DataFrame) -> Figure:
    """Return a log-log figure of each scheme's CER against its minutes of training speech."""
    figure, ax = plt.subplots(figsize=(9, 4.6))
    colors = get_scheme_colors(table.scheme)
    for index, (scheme, color) in enumerate(colors.items()):
        rows = table[table.scheme == scheme].sort_values("minutes")
        dodged = rows.minutes * 1.015 ** (index - (len(colors) - 1) / 2)  # so that error bars do not overlap
        half_widths = [rows.cer - rows.cer_low, rows.cer_high - rows.cer]
        ax.errorbar(dodged, rows.cer, half_widths, marker="o", capsize=3, color=color, label=scheme)
    ax.set(title="Test CER by amount of training speech", xscale="log", yscale="log")
    ax.set(xlabel="Minutes of training speech", ylabel="Test CER, with 95% intervals")
    durations = table.minutes.unique()
    ax.set_xticks(durations, [f"{round(minutes, 1):g}" for minutes in durations])
    ax.yaxis.set_major_locator(MaxNLocator(8))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.minorticks_off()
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def confusions(table: pd.DataFrame) -> Figure:
    """Return a figure of the confusion matrices of onsets, vowels and codas, for each `system`."""
    systems = (
        dict(list(table.groupby("system", sort=False))) if "system" in table and len(table) else {"": table}
    )
    figure = plt.figure(figsize=(10, 0.5 + 11 * len(systems)))
    grid = figure.add_gridspec(2 * len(systems), 2, width_ratios=[19, 8])
    for index, (system, rows) in enumerate(systems.items()):
        substitutions = rows[rows.heard != DELETED].replace(error_tables.NO_CODA, "∅")  # as in older tables
        panels = {"onset": grid[2 * index, 0], "coda": grid[2 * index, 1], "vowel": grid[2 * index + 1, :]}
        for slot, panel in panels.items():
            ax = figure.add_subplot(panel)
            matrix = substitutions[substitutions.slot == slot].pivot(
                index="said", columns="heard", values="share"
            )
            if len(matrix):
                sns.heatmap(
                    matrix,
                    vmin=0,
                    vmax=0.15,
                    cmap="rocket_r",
                    cbar=slot == "vowel",
                    ax=ax,
                    xticklabels=True,
                    yticklabels=True,
                    cbar_kws={
                        "format": PercentFormatter(1, 0),
                        "extend": "max",
                        "label": "Share of the reference",
                    },
                )
            ax.set_title(f"{system}\n{slot.capitalize()} substitutions".strip())
            ax.set(xlabel="Hypothesis", ylabel="Reference")
            ax.tick_params(rotation=0, labelsize="large" if slot == "vowel" else JAMO_FONT_SIZE, pad=0)
            ax.grid(False)
    return figure


def error_shares(table: pd.DataFrame, title: str) -> Figure:
    """Return a heatmap of error rates by arm and group, each group labeled with its occurrence count."""
    labeled = table.assign(group=table.group + table.occurrences.map(" ({:,})".format))
    grid = labeled.pivot_table("share", "group", "arm", sort=False)
    figure, ax = plt.subplots(figsize=(max(8, 4 + 0.9 * grid.shape[1]), 2.2 + 0.36 * len(grid)))
    sns.heatmap(grid, annot=True, fmt=".1%", cmap="rocket_r", vmin=0, cbar=False, ax=ax)
    ax.set(title=title, xlabel="", ylabel="")
    plt.setp(ax.get_xticklabels(), rotation=25, ha="right")
    ax.tick_params("y", rotation=0)
    return figure


def error_figures(syllables: pd.DataFrame) -> dict[str, tuple[Callable[..., Figure], pd.DataFrame]]:
    """Return the plot function and table of each breakdown of `error_tables.align_syllables`, by name."""
    plot_slots = partial(error_shares, title="Jamo error rate by slot")
    plot_changes = partial(error_shares, title="Syllable error rate by sound change")
    return {
        "confusions": (confusions, error_tables.confusions(syllables)),
        "errors_by_slot": (plot_slots, error_tables.by_slot(syllables)),
        "errors_by_sound_change": (plot_changes, error_tables.by_sound_change(syllables)),
    }
