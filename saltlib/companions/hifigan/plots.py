"""Plots of a HiFi-GAN's training, and of a comparison of vocoders."""

from typing import get_args

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from saltlib.evaluation.metrics import QualityModel
from saltlib.study.plots import draw_rates
from saltlib.study.style import format_axis_label


def vocoder_training(losses: pd.DataFrame, curve: pd.DataFrame, chance: float) -> Figure:
    """Return the loss and validation curves. `chance` is the loss of an uninformed discriminator."""
    titles = _get_metric_titles(curve)
    size = (7 + 3.5 * len(titles), 3.8)
    figure, axes = plt.subplots(1, 2 + len(titles), figsize=size, sharex=True, squeeze=False)
    mel, discriminator, *metric_axes = axes[0]
    mel.plot(losses.step, losses.mel)
    mel.set(title="Training loss: mel", xlabel="Step")
    if "discriminator" in losses:
        discriminator.plot(losses.step, losses.discriminator)
    discriminator.axhline(chance, color="black", linestyle=":", label="chance")
    discriminator.set(title="Training loss: discriminator", xlabel="Step", ylim=(0, 1.1 * chance))
    discriminator.legend(loc="lower left")
    for (name, title), ax in zip(titles.items(), metric_axes, strict=True):
        half_widths = [curve[name] - curve[f"{name}_low"], curve[f"{name}_high"] - curve[name]]
        ax.errorbar(curve.step, curve[name], half_widths, marker="o")
        ax.set(title=f"{title}\n{curve.sentences.max()} validation recordings", xlabel="Step")
    metric_axes[0].set_ylim(0, None)
    metric_axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def vocoders(table: pd.DataFrame) -> Figure:
    """Return bars of each vocoder's CER and predicted MOS, with 95% intervals."""
    titles = _get_metric_titles(table)
    size = (4 + 4 * len(titles), 1.8 + 0.4 * len(table))
    figure, axes = plt.subplots(1, len(titles), figsize=size, sharey=True, squeeze=False)
    kinds = [audio.rpartition(", ")[2] for audio in table.audio]  # as in "recordings, hifigan"
    colors = dict(zip(dict.fromkeys(kinds), sns.color_palette("colorblind"), strict=False))
    for (name, title), ax in zip(titles.items(), axes[0], strict=True):
        draw_rates(ax, table.rename(columns={"audio": "arm"}), name, title)
        for bar, kind in zip(ax.patches, kinds, strict=True):
            bar.set_facecolor(colors[kind])
    return figure


def _get_metric_titles(table: pd.DataFrame) -> dict[str, str]:
    return {name: format_axis_label(name) for name in ("cer", *get_args(QualityModel)) if name in table}
