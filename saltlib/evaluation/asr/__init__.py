"""Batched Whisper inference. Editing a module here invalidates cached hypotheses."""

from typing import NamedTuple


class Hypothesis(NamedTuple):
    text: str
    looped: bool = False  # whether the first pass looped; `text` is then the retry's, unless that looped too
    loss: float | None = None  # the reference's negative log-likelihood in nats, if it fits one window
    first_pass: str | None = None  # the text that looped
