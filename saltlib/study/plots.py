"""Figures of training and evaluation results, each drawn from the tables of a stage."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from saltlib.audio import FRAME_RATE
from saltlib.stats.sentences import intervals
from saltlib.study.findings import is_error_rate
from saltlib.study.style import JAMO_FONT_SIZE, format_axis_label, get_scheme_colors

ALIGNMENT_FRAMES = round(2.2 * FRAME_RATE)  # the tokens of a longer excerpt would overlap
_RUN_COLUMNS = ["arm", "scheme", "seed"]


def smooth_losses(losses: pd.DataFrame, points: int = 100) -> pd.DataFrame:
    """Return each run's losses averaged over at most `points` equal windows of steps."""
    window = np.ceil(losses.step.max() / points)
    window_end = (np.ceil(losses.step / window) * window).clip(upper=losses.step.max()).astype(int)
    return losses.assign(step=window_end).groupby([*_RUN_COLUMNS, "step"], sort=False).mean().reset_index()


def loss_curves(losses: pd.DataFrame) -> Figure:
    """Return a figure of the training loss, with one panel per loss term."""
    terms = list(losses.columns.difference([*_RUN_COLUMNS, "step", "loss"], sort=False)) or ["loss"]
    column_count = min(len(terms), 3)
    row_count = math.ceil(len(terms) / 3)
    size = (5 + 2 * column_count, 0.6 + 2.8 * row_count)
    figure, axes = plt.subplots(row_count, column_count, figsize=size, squeeze=False)
    colors = get_scheme_colors(losses.arm)
    for term, ax in zip(terms, axes.flat, strict=False):
        for arm, means in losses.groupby(["arm", "step"])[term].mean().unstack("arm")[list(colors)].items():
            ax.plot(means.dropna(), color=colors[arm], label=arm)
        ax.set(title="" if term == "loss" else term, xlabel="Step")
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    plt.setp(axes[:, 0], ylabel="Training loss")
    for ax in axes.flat[len(terms) :]:
        ax.remove()
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def plot_alignments(mel: np.ndarray, alignments: dict[str, list[tuple[str, int]]]) -> Figure:
    """Return a figure of the start of a mel spectrogram under each arm's (token, frame count) pairs."""
    size = (10, 0.9 + 1.6 * len(alignments))
    figure, axes = plt.subplots(len(alignments), figsize=size, sharex=True, squeeze=False)
    for (arm, alignment), ax in zip(alignments.items(), axes[:, 0], strict=True):
        draw_mel(ax, mel[:ALIGNMENT_FRAMES], alignment)
        ax.set_ylabel(arm)
    axes[-1, 0].set_xlabel("Seconds")
    return figure


def draw_mel(ax: Axes, mel: np.ndarray, alignment: list[tuple[str, int]]) -> None:
    """Draw `mel` on `ax` under its (token, frame count) pairs. Tokens with no frames get no label."""
    extent = (0, len(mel) / FRAME_RATE, 0, 1)
    colormap = plt.get_cmap("magma", 12)
    ax.imshow(
        mel.T, origin="lower", aspect="auto", extent=extent, cmap=colormap, vmin=-5, interpolation="none"
    )
    edges = np.cumsum([0, *(frame_count for _, frame_count in alignment)]) / FRAME_RATE
    ax.vlines(edges, 0, 1, color="white", linewidth=0.6)
    centers = zip(alignment, (edges[:-1] + edges[1:]) / 2, strict=True)
    labels = [
        (token, center) for (token, frame_count), center in centers if frame_count and center < extent[1]
    ]
    for index, (token, center) in enumerate(labels):
        offset = (0, 6 + 16 * (index % 2))  # two rows, so that short tokens do not overlap
        label = token.replace(" ", "␣")
        ax.annotate(label, (center, 1), offset, textcoords="offset points", ha="center", size=JAMO_FONT_SIZE)
    ax.set(xlim=extent[:2], yticks=[])
    ax.grid(False)


def cer_curve(bands: pd.DataFrame, selected: pd.DataFrame, ground_truth: pd.DataFrame) -> Figure:
    """Return a figure of validation CER against training step.

    Args:
        bands: The CER and its interval for each arm and step, over the seeds.
        selected: The checkpoints that are tested, which are marked with stars.
        ground_truth: The CER of the recordings and of their copy synthesis. A row is drawn as a horizontal
            line only if it has `same_sentences`, since other sentences are not comparable with the curve.
    """
    figure, ax = plt.subplots(figsize=(9.5, 5))
    colors = get_scheme_colors(bands.arm)
    for arm, rows in bands.groupby("arm", sort=False):
        ax.plot(rows.step, rows.cer, marker="o", color=colors[arm], label=arm)
        ax.fill_between(rows.step, rows.cer_low, rows.cer_high, color=colors[arm], alpha=0.12, linewidth=0)
    stars = bands.merge(selected[["arm", "step"]].drop_duplicates())  # seeds with one step share a star
    ax.scatter(
        stars.step, stars.cer, s=220, marker="*", c=list(stars.arm.map(colors)), edgecolor="black", zorder=3
    )
    ax.scatter([], [], s=150, marker="*", c="white", edgecolor="black", label="tested checkpoint")
    comparable = [row for row in ground_truth.itertuples() if getattr(row, "same_sentences", False)]
    for row, linestyle in zip(comparable, ("--", ":"), strict=False):
        label = row.audio.replace("recordings", "ground truth").replace(" through ", "\nthrough ")
        ax.axhline(row.cer, color="grey", linestyle=linestyle, label=label)
    ax.set(
        title=f"CER on {bands.sentences.max()} validation sentences, {_format_seeds(bands)}, with 95% bands",
        xlabel="Training step",
        ylabel="Validation CER",
    )
    ax.set_ylim(0, 1.08 * max(bands.cer.max(), bands.cer_high.max(), *(row.cer for row in comparable), 0.01))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def error_bars(table: pd.DataFrame) -> Figure:
    """Return a figure of each arm's test CER, WER and secondary metrics, from a table of `intervals`."""
    metrics = [metric for metric in ("cer", "wer", "jer", "whisper_loss") if metric in table]
    size = (4.5 + 2.5 * len(metrics), 1.9 + 0.42 * len(table))
    figure, axes = plt.subplots(1, len(metrics), figsize=size, sharey=True)
    figure.set_layout_engine("constrained", wspace=0.08)
    for metric, ax in zip(metrics, axes, strict=True):
        draw_rates(ax, table, metric, format_axis_label(metric))
    seeds = f", {_format_seeds(table)}" if "seeds" in table else ""
    figure.suptitle(f"{table.sentences.max()} test sentences{seeds}, with 95% intervals")
    return figure


def clip_scores(table: pd.DataFrame) -> Figure:
    """Return a figure with one panel per score: a dot per utterance, and the mean with its 95% interval."""
    metrics = list(table.columns.drop(["arm", "seed", "id"]))
    trained_arms = table.dropna(subset="seed").arm  # recordings have no seed
    colors = dict.fromkeys(table.arm, "grey") | get_scheme_colors(trained_arms)
    size = (3 + 3.5 * len(metrics), 1.6 + 0.45 * len(colors))
    figure, axes = plt.subplots(1, len(metrics), figsize=size, sharey=True, squeeze=False)
    for metric, ax in zip(metrics, axes[0], strict=True):
        scored = table.fillna({"seed": 0}).dropna(subset=metric)
        points = scored.groupby(["arm", "id"], sort=False)[metric].mean().reset_index()
        sns.stripplot(
            points, x=metric, y="arm", hue="arm", palette=colors, jitter=False, alpha=0.35, size=7, ax=ax
        )
        means = intervals(scored, ["arm"], [metric])
        half_widths = means[f"{metric}_high"] - means[metric]
        ax.errorbar(means[metric], means.arm, xerr=half_widths, fmt="ko", capsize=5, zorder=3)
        ax.set(xlabel=format_axis_label(metric), ylabel="", ylim=(len(colors) - 0.5, -0.5))
    figure.suptitle("Scores of each utterance, and their means with 95% intervals")
    return figure


def draw_rates(ax: Axes, table: pd.DataFrame, metric: str, title: str) -> None:
    """Draw a bar on `ax` for each arm's `metric`, with its interval."""
    colors = list(table.arm.map(get_scheme_colors(table.arm)))
    half_widths = [table[metric] - table[f"{metric}_low"], table[f"{metric}_high"] - table[metric]]
    bars = ax.barh(table.arm, table[metric], xerr=half_widths, color=colors, ecolor="black", capsize=3)
    label_format = "{:.1%}" if is_error_rate(metric) else "{:.2f}"
    ax.bar_label(bars, list(map(label_format.format, table[metric])), padding=4, size="small")
    right_limit = 1.35 * max(table[metric].max(), table[f"{metric}_high"].max()) or 1  # room for the labels
    ax.set(title=title, ylim=(len(table) - 0.5, -0.5), xlim=(0, right_limit))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], prune="upper"))
    ax.grid(False)
    if is_error_rate(metric):
        ax.xaxis.set_major_formatter(PercentFormatter(1))


def _format_seeds(table: pd.DataFrame) -> str:
    seed_counts = " or ".join(map(str, sorted(set(table.seeds))))
    return "1 seed" if seed_counts == "1" else f"{seed_counts} seeds"
