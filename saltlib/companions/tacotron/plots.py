"""Figures about Tacotron 2."""

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from saltlib.audio import FRAME_RATE

if TYPE_CHECKING:
    from saltlib.companions.tacotron.backbone import TacotronOutput


def attention_maps(outputs: dict[str, "TacotronOutput"]) -> Figure:
    """Return a figure of each arm's attention weights."""
    figure, axes = plt.subplots(len(outputs), figsize=(11, 0.8 + 2.2 * len(outputs)), squeeze=False)
    for (arm, output), ax in zip(outputs.items(), axes[:, 0], strict=True):
        labels = _get_labels(output)
        extent = (-0.5, len(labels) - 0.5, 0, len(output.mel) / FRAME_RATE)
        weights = output.attention.cpu()
        ax.imshow(
            weights,
            "magma",
            Normalize(0, 1),
            aspect="auto",
            interpolation="none",
            origin="lower",
            extent=extent,
        )
        ax.set_xticks(range(len(labels)), labels, size=min(17, 800 / len(labels)))
        ax.set(title=arm, ylabel="Seconds")
        ax.grid(False)
    return figure


def prosody_table(output: "TacotronOutput") -> pd.DataFrame:
    """Return the predicted duration, pause and boundary of each position that is not a gap."""
    frames, pause_ms, boundary = (values[0].cpu().numpy() for values in output.prosody)
    table = pd.DataFrame({"position": _get_labels(output), "duration_ms": 1000 * frames / FRAME_RATE})
    is_speech = [not position.is_gap for position in output.positions]
    return table.assign(pause_ms=pause_ms, boundary=boundary)[is_speech]


def prosody(table: pd.DataFrame) -> Figure:
    """Return a figure of a `prosody_table`."""
    figure, (top, bottom) = plt.subplots(2, figsize=(10, 4.8), sharex=True, height_ratios=(1, 2))
    indices = np.arange(len(table))
    top.bar(indices, table.boundary, color="#9467bd")
    top.set(title="What the heads predict", ylabel="Boundary", ylim=(0, 1))
    bottom.bar(indices, table.duration_ms, label="duration")
    bottom.bar(indices, table.pause_ms, bottom=table.duration_ms, label="pause after it")
    bottom.set_xticks(indices, table.position)
    bottom.set_ylabel("Milliseconds")
    bottom.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _get_labels(output: "TacotronOutput") -> list[str]:
    return [position.label.replace(" ", "␣") for position in output.positions]
