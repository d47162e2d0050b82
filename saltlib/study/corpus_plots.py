"""Figures of corpus statistics, each drawn from one table."""

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from saltlib.study.style import JAMO_FONT_SIZE, PAPER_COLORS, format_token, get_scheme_colors
from saltlib.text.statistics import PAPER_ALPHA
from saltlib.text.token_parts import sounds, split_tags

MAX_SPEAKERS = 40
MAX_TOKENS = 60
MAX_LABELED_SPLITS = 15


def speakers(table: pd.DataFrame) -> Figure:
    """Return a figure of each speaker's minutes, median pitch and lowest sample rate."""
    rows = table.head(MAX_SPEAKERS)
    figure, axes = plt.subplots(1, 3, figsize=(10, 2 + 0.22 * len(rows)), sharey=True)
    for ax, values, title, label_format in [
        (axes[0], rows.minutes, "Minutes of speech", "{:.1f}"),
        (axes[1], rows.pitch_hz, "Median pitch (Hz)", "{:.0f}"),
        (axes[2], rows.sample_rate / 1000, "Lowest sample rate (kHz)", "{:g}"),
    ]:
        ax.bar_label(ax.barh(rows.speaker, values), fmt=label_format, padding=3, size="small")
        ax.set(title=title, xlim=(0, 1.2 * values.max()), ylim=(len(rows) - 0.4, -0.6))
        ax.grid(False, axis="y")
    if len(rows) < len(table):
        figure.suptitle(f"The {len(rows)} of {len(table):,} speakers with the most speech")
    return figure


def durations(table: pd.DataFrame) -> Figure:
    """Return a histogram of utterance durations."""
    sources = table.dropna().groupby("source")
    figure, axes = plt.subplots(1, max(len(sources), 1), figsize=(9, 3.4), sharex=True, squeeze=False)
    for (source, rows), ax in zip(sources, axes[0], strict=False):
        ax.bar(rows.seconds, rows.utterances, width=0.5, align="edge")
        ax.set(title=f"{source} ({rows.utterances.sum():,})", xlabel="Seconds", ylabel="Utterances")
    return figure


def token_frequencies(table: pd.DataFrame) -> Figure:
    """Return a bar chart of token frequencies for each scheme, with tagged tokens outlined."""
    colors = get_scheme_colors(table.scheme)
    size = (12, 0.6 + 2.1 * len(colors))
    figure, axes = plt.subplots(len(colors), figsize=size, sharey=True, squeeze=False)
    for (scheme, rows), ax in zip(table.groupby("scheme", sort=False), axes[:, 0], strict=True):
        top_rows = rows.head(MAX_TOKENS)
        outlines = ["black" if split_tags(token)[1] else "none" for token in top_rows.token]
        ax.bar(top_rows.token, top_rows.share, color=colors[scheme], edgecolor=outlines)
        ax.set_xticks(range(len(top_rows)), map(_format_vertical_label, top_rows.token))
        note = f", the commonest {MAX_TOKENS} shown" if len(rows) > MAX_TOKENS else ""
        ax.set(title=f"{scheme}: {len(rows)} tokens{note}", ylabel="Share", xmargin=0.005)
        ax.locator_params(axis="y", steps=[1, 2, 5, 10])
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
        is_jamo = rows.token.str.match("[ㄱ-ㅣ]").all()  # syllables and IPA symbols are wider
        is_hangul = rows.token.str.match("[ㄱ-힣]").any()
        ax.tick_params("x", labelsize="large" if is_jamo else "small", rotation=0 if is_hangul else 90, pad=0)
        ax.grid(False, axis="x")
    return figure


def _format_vertical_label(token: str) -> str:
    """Return `token` with its tags, or each of its jamo, on separate lines, to fit under a narrow bar."""
    if split_tags(token)[1]:
        return format_token(token, "\n")
    return "\n".join(token) if len(sounds(token)) > 1 else token


def acoustic_splits(table: pd.DataFrame) -> Figure:
    """Return a figure of the held-out gain of each split. Rows of kind `control` are random tags."""
    colors = {"other split": "#9aa5b1", "nasal coda": PAPER_COLORS["salt-n"], "control": "black"}
    gain_label = "Held-out gain (nats per 100 phones)"
    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5.6))
    rows = table[(table.index < MAX_LABELED_SPLITS) | (table.kind != "other split")]
    labels = [f"{rank + 1}. {rule}" for rank, rule in rows.rule.items()]
    left.barh(labels, rows.gain, xerr=rows.error, color=list(rows.kind.map(colors)), ecolor="dimgrey")
    left.set(title="The best splits, ± 1 standard error", xlabel=gain_label, ylim=(len(rows) - 0.4, -0.6))
    points = table.assign(rarer=table[["tagged", "untagged"]].min(axis=1))
    draw_order = points.kind.ne("other split").argsort(kind="stable")  # highlighted points go on top
    sns.scatterplot(points.iloc[draw_order], x="rarer", y="gain", hue="kind", palette=colors, ax=right)
    right.set(title="Every split", xscale="log", xlabel="Examples of the rarer token", ylabel=gain_label)
    right.xaxis.set_major_formatter("{x:g}")
    right.legend(title=None, loc="upper left")
    return figure


def coda_frequencies(table: pd.DataFrame) -> Figure:
    """Return a bar chart of coda frequencies, as written and as pronounced."""
    figure, ax = plt.subplots(figsize=(9, 3.6))
    sns.barplot(table, x="coda", y="share", hue="form", ax=ax)
    ax.set(title="Codas as written and as spoken", xlabel="", ylabel="Share of codas")
    ax.tick_params("x", labelsize=JAMO_FONT_SIZE)
    ax.legend(title=None)
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def balance(table: pd.DataFrame, alpha: float = PAPER_ALPHA) -> Figure:
    """Return a figure of each scheme's vocabulary size, Gini coefficient and Rényi efficiency.

    `alpha` labels a table that has no column of that name.
    """
    alpha = table.alpha.iloc[0] if "alpha" in table else alpha
    titles = {
        "vocabulary": "Vocabulary",
        "gini": "Gini\n(lower is more even)",
        "renyi_efficiency": f"Rényi efficiency, α = {alpha:g}\n(higher is more even)",
    }
    colors = get_scheme_colors(table.scheme)
    orders = table.groupby("n")
    size = (11, 0.8 + 0.23 * len(table))
    figure, axes = plt.subplots(len(orders), len(titles), figsize=size, sharey=True, squeeze=False)
    for (order, rows), row_axes in zip(orders, axes, strict=True):
        for column, ax in zip(titles, row_axes, strict=True):
            sns.scatterplot(
                rows, x=column, y="scheme", hue="scheme", palette=colors, s=70, legend=False, ax=ax
            )
            ax.set(xlabel="", ylabel=f"{order}-grams", ylim=(len(rows) - 0.5, -0.5))
            ax.locator_params(axis="x", nbins=4)
    for title, ax in zip(titles.values(), axes[0], strict=True):
        ax.set_title(title)
    return figure


def efficiency_by_alpha(table: pd.DataFrame) -> Figure:
    """Return a figure of each scheme's rank in Rényi efficiency against α, labeled at both ends."""
    efficiency = table.pivot_table("renyi_efficiency", "alpha", "scheme")
    ranks = efficiency.rank(axis="columns", ascending=False, method="first")
    figure, ax = plt.subplots(figsize=(9, 1.8 + 0.3 * len(ranks.columns)))
    for scheme in ranks:
        color = PAPER_COLORS.get(scheme, "darkgrey")
        ax.plot(ranks[scheme], color=color, marker="o", linewidth=3 if scheme in PAPER_COLORS else 1.2)
    for axis, index in [(ax, 0), (ax.secondary_yaxis("right"), -1)]:
        labels = [f"{scheme} {value:.3f}" for scheme, value in efficiency.iloc[index].items()]
        axis.set_yticks(ranks.iloc[index], labels)
    ax.axvline(PAPER_ALPHA, color="black", linestyle=":")
    ax.set(title="Schemes in order of Rényi efficiency", ylabel="Rank by efficiency, highest on top")
    ax.set(xlabel=f"α (the paper uses {PAPER_ALPHA})", ylim=(len(ranks.columns) + 0.5, 0.5))
    ax.grid(False)
    return figure
