"""Figures about reading guidance."""

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from saltlib.audio import FRAME_RATE
from saltlib.study.plots import draw_mel, draw_rates

if TYPE_CHECKING:
    from saltlib.companions.speech_tokens.tables import TokenWeights


def weighting(weights: "TokenWeights") -> Figure:
    """Return a figure of the loss weight of each speech token in one sentence."""
    figure, (top, bottom) = plt.subplots(2, figsize=(11, 4.8), sharex=True, height_ratios=(2, 1))
    tokens = weights.tokens
    edges = np.append(tokens.frame, len(weights.mel)) / FRAME_RATE
    cell_starts = tokens.drop_duplicates("cell")
    durations = np.diff([*cell_starts.frame, len(weights.mel)])
    draw_mel(top, weights.mel, list(zip(cell_starts.text.str.strip(), durations, strict=True)))
    bottom.stairs(tokens["mask"], edges, fill=True, alpha=0.35, label="mask m")
    bottom.stairs(tokens.weight, edges, baseline=None, linewidth=2, label="weight w")
    bottom.set(xlabel="Seconds", ylim=(0, None))
    bottom.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def ablation(table: pd.DataFrame) -> Figure:
    """Return a figure of each arm's CER, overall and inside hard spans."""
    scopes = table.groupby("scope", sort=False)
    size = (2.5 + 3.6 * scopes.ngroups, 1.9 + 0.42 * table.arm.nunique())
    figure, axes = plt.subplots(1, scopes.ngroups, figsize=size, sharey=True, squeeze=False)
    for (scope, rows), ax in zip(scopes, axes[0], strict=True):
        draw_rates(ax, rows, "cer", f"{scope}\n{rows.sentences.max()} sentences")
    figure.set_layout_engine("constrained", wspace=0.08)
    figure.suptitle("Test CER, with 95% intervals")
    return figure
