"""Phrase breaks: which word boundaries get a pause.

A boundary lasts either no frames or tens of them. A duration model predicts the mean of the two, which puts
a short false gap after every word. So pauses are predicted first, and the acoustic model is told of them.
"""

import math
import zlib
from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from scipy.special import expit, logit
from torch import Tensor, nn

from saltlib.models.components.segmentation import PAUSE_PUNCTUATION
from saltlib.text.hangul import PUNCTUATION

MIN_PAUSE_FRAMES = 10  # longer than the closure of a stop, which the aligner may give to a space
FEATURE_COUNT = 4096
MAX_SUFFIX_TOKENS = 6
MAX_PREFIX_TOKENS = 2
L2_PENALTY = 4.0


class PhraseBreakModel(nn.Module):
    """A logistic regression on the tokens around a space and the lengths of the phrases that it would make.

    Its features are hashed token n-grams, so it knows nothing of Korean but the training set.
    """

    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(FEATURE_COUNT))

    def fit(self, token_lists: Sequence[list[str]], pause_lists: Sequence[list[bool]]) -> None:
        """Fit the weights to utterances' tokens, and whether each token is a pause."""
        from scipy.optimize import minimize  # slow to import, and synthesis does not need it

        rows = []
        labels = []
        for tokens, pauses in zip(token_lists, pause_lists, strict=True):
            for index in _list_candidates(tokens):
                rows.append(_compute_features(tokens, pauses, index))
                labels.append(pauses[index])
        if not rows:
            return
        features = vstack(rows)
        targets = np.array(labels)

        def compute_objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = features @ weights
            loss = (np.logaddexp(0, logits) - targets * logits).sum() + L2_PENALTY * weights @ weights / 2
            return loss, features.T @ (expit(logits) - targets) + L2_PENALTY * weights

        result = minimize(compute_objective, np.zeros(FEATURE_COUNT), jac=True, method="L-BFGS-B")
        self.weights.copy_(torch.from_numpy(result.x))

    def predict_pauses(self, tokens: list[str], threshold: float) -> list[bool]:
        """Return whether each token is a pause: punctuation, or a space whose probability > `threshold`."""
        weights = self.weights.cpu().numpy()
        pauses = [token in PAUSE_PUNCTUATION for token in tokens]
        for index in _list_candidates(tokens):
            pauses[index] = bool((_compute_features(tokens, pauses, index) @ weights)[0] > logit(threshold))
        return pauses


def find_pauses(tokens: list[str], frame_counts: Sequence[int]) -> list[bool]:
    """Return whether each token is a pause in a recording that gives it `frame_counts`."""
    pairs = zip(tokens, frame_counts, strict=True)
    return [
        (token == " " or token in PAUSE_PUNCTUATION) and count >= MIN_PAUSE_FRAMES for token, count in pairs
    ]


def _list_candidates(tokens: list[str]) -> list[int]:
    """Return the indices of the spaces that follow no punctuation."""
    return [i for i in range(1, len(tokens)) if tokens[i] == " " and tokens[i - 1] not in PUNCTUATION]


def _compute_features(tokens: list[str], pauses: list[bool], index: int) -> csr_array:
    """Return the feature row of the space at `index`. Of `pauses`, only the earlier ones are used."""
    is_boundary = [token in PUNCTUATION and token != " " for token in tokens]
    phrase_start = max((i for i in range(index) if pauses[i] or is_boundary[i]), default=-1)
    clause_end = next((i for i in range(index, len(tokens)) if is_boundary[i]), len(tokens))
    word_start = max((i for i in range(index) if tokens[i] == " "), default=-1)
    word_end = next((i for i in range(index + 1, len(tokens)) if tokens[i] == " "), len(tokens))
    distances = [index - phrase_start, clause_end - index, index - word_start, word_end - index]
    features = {f"distance {number}": math.log(distance / 10) for number, distance in enumerate(distances)}
    features["bias"] = 10  # large, so that the penalty hardly applies
    for size in range(1, MAX_SUFFIX_TOKENS + 1):
        features[f"suffix {tokens[max(0, index - size) : index]}"] = 1
    for size in range(1, MAX_PREFIX_TOKENS + 1):
        features[f"prefix {tokens[index + 1 : index + 1 + size]}"] = 1
    columns = [zlib.crc32(name.encode()) % FEATURE_COUNT for name in features]
    return csr_array((list(features.values()), ([0] * len(columns), columns)), shape=(1, FEATURE_COUNT))
