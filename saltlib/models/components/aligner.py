"""A hidden Markov model for forced alignment, trained from a flat start.

Each token is a left-to-right chain of single-Gaussian states. Skip probabilities are learned, so a silent ㅇ
or a space can have zero duration without any language-specific rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from scipy.fft import dct

CEPSTRUM_SIZE = 14
FEATURE_SIZE = 2 * CEPSTRUM_SIZE
# One Baum-Welch iteration for each. Annealing the acoustic scale avoids poor local optima.
ACOUSTIC_SCALES = (0.0, 0.05, 0.05, 0.1, 0.1, 0.15, 0.2, 0.3, 0.3, 0.3)
VITERBI_ITERATIONS = 6
VARIANCE_PRIOR_FRAMES = 10
ADAPTATION_ITERATIONS = 3
ADAPTATION_PRIOR_COUNT = 20  # the weight of the unadapted parameters, in frames or visits
_LOG_ADD_RANGE = 12  # nats
_LOG_ADD_RESOLUTION = 256  # table entries per nat
_LOG_ADD_TABLE = np.log1p(
    np.exp(-(np.arange(_LOG_ADD_RANGE * _LOG_ADD_RESOLUTION) + 0.5) / _LOG_ADD_RESOLUTION)
)

TrainingPairs = Sequence[tuple[np.ndarray, np.ndarray]]  # each utterance's state ids and features


def compute_alignment_features(mel: np.ndarray) -> np.ndarray:
    """Return the (frames, FEATURE_SIZE) cepstra and deltas of a log `mel`."""
    cepstra = dct(mel.astype(np.float64), norm="ortho")[:, :CEPSTRUM_SIZE]
    return np.hstack([cepstra, np.gradient(cepstra, axis=0)])


@dataclass
class Aligner:
    """The parameters of the HMM. Field names are checkpoint keys."""

    mean: np.ndarray  # (states, features)
    variance: np.ndarray  # (states, features)
    skip: np.ndarray  # (states,) probability of emitting no frame
    stay: np.ndarray  # (states,) self-loop probability

    @classmethod
    def from_flat_start(cls, state_count: int, mean: np.ndarray, variance: np.ndarray) -> "Aligner":
        """Return an aligner whose states all have the same `mean` and `variance`."""
        ones = np.ones(state_count)
        return cls(np.outer(ones, mean), np.outer(ones, variance), 0.1 * ones, 0.6 * ones)

    @classmethod
    def fit(cls, pairs: TrainingPairs, state_count: int) -> "Aligner":
        """Return an aligner trained on `pairs` by expectation-maximization."""
        frames = np.concatenate([features for _, features in pairs])
        global_mean = frames.mean(axis=0)
        global_variance = frames.var(axis=0) + 1e-6
        aligner = cls.from_flat_start(state_count, global_mean, global_variance)
        for acoustic_scale in (*ACOUSTIC_SCALES, *[None] * VITERBI_ITERATIONS):
            occupancy, occurrences, visits, sums, squares = aligner._accumulate(pairs, acoustic_scale)
            count = occupancy[:, None]
            aligner.mean = (sums + global_mean) / (count + 1)
            scatter = squares - 2 * aligner.mean * sums + count * aligner.mean**2
            prior_scatter = VARIANCE_PRIOR_FRAMES * global_variance
            aligner.variance = (scatter + prior_scatter) / (count + VARIANCE_PRIOR_FRAMES)
            if acoustic_scale is None:
                aligner.skip = (occurrences - visits + 0.2) / (occurrences + 2)
                aligner.stay = (occupancy - visits + 1.2) / (occupancy + 2)
        return aligner

    def adapt(self, pairs: TrainingPairs) -> "Aligner":
        """Return a copy MAP-adapted to `pairs`. States keep their identity, on which a network may depend."""
        aligner = self
        prior = ADAPTATION_PRIOR_COUNT
        for _ in range(ADAPTATION_ITERATIONS):
            occupancy, occurrences, visits, sums, squares = aligner._accumulate(pairs, None)
            count = occupancy[:, None] + prior
            mean = (sums + prior * self.mean) / count
            variance = (squares + prior * (self.variance + self.mean**2)) / count - mean**2
            skip = (occurrences - visits + prior * self.skip) / (occurrences + prior)
            stay = (occupancy - visits + prior * self.stay) / (occupancy + prior)
            aligner = Aligner(mean, variance, skip, stay)
        return aligner

    def compute_durations(self, states: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return each state's frame count on the Viterbi path. The counts sum to `len(features)`."""
        return self._compute_posteriors(states, features, None).sum(axis=0).astype(np.int64)

    def _accumulate(self, pairs: TrainingPairs, acoustic_scale: float | None) -> tuple[np.ndarray, ...]:
        """Return each state's sufficient statistics."""
        occupancy, occurrences, visits = np.zeros((3, len(self.mean)))
        sums, squares = np.zeros((2, *self.mean.shape))
        for states, features in pairs:
            posteriors = self._compute_posteriors(states, features, acoustic_scale)
            np.add.at(occupancy, states, posteriors.sum(axis=0))
            np.add.at(sums, states, posteriors.T @ features)
            np.add.at(squares, states, posteriors.T @ features**2)
            np.add.at(occurrences, states, 1)
            np.add.at(visits, states, posteriors.any(axis=0))
        return occupancy, occurrences, visits, sums, squares

    def _compute_posteriors(
        self, states: np.ndarray, features: np.ndarray, acoustic_scale: float | None
    ) -> np.ndarray:
        """Return the (frames, states) posteriors; one-hot on the Viterbi path if `acoustic_scale` is None."""
        mean = self.mean[states]
        precision = 1 / self.variance[states]
        constant = (np.log(precision) - mean**2 * precision).sum(axis=1)
        emissions = features @ (mean * precision).T + 0.5 * (constant - features**2 @ precision.T)
        emissions *= ACOUSTIC_SCALES[-1] if acoustic_scale is None else acoustic_scale
        skip = self.skip[states]
        stay = self.stay[states]
        transitions = np.log([skip, stay, (1 - skip) * (1 - stay)])
        is_viterbi = acoustic_scale is None
        # A path's score is invariant under reversal, so one recursion serves both directions.
        forward = compute_path_scores(emissions, transitions, is_viterbi)
        backward = compute_path_scores(emissions[::-1, ::-1].copy(), transitions[:, ::-1].copy(), is_viterbi)
        scores = forward + backward[::-1, ::-1] - emissions - transitions[2]
        if is_viterbi:
            return (np.arange(len(states)) == scores.argmax(axis=1)[:, None]).astype(np.float64)
        posteriors = np.exp(scores - scores.max(axis=1, keepdims=True))
        return posteriors / posteriors.sum(axis=1, keepdims=True)


@numba.njit(cache=True)
def compute_path_scores(emissions: np.ndarray, transitions: np.ndarray, is_viterbi: bool) -> np.ndarray:
    """Return the (frames, states) forward log scores, over all paths or only the best.

    Args:
        emissions: (frames, states) log likelihoods.
        transitions: (3, states) log probabilities of skipping, staying in and visiting each state.
        is_viterbi: Whether to take the maximum over paths instead of their sum.
    """
    skip = transitions[0]
    stay = transitions[1]
    visit = transitions[2]
    scores = np.empty_like(emissions)
    for frame in range(emissions.shape[0]):
        entry_score = 0.0 if frame == 0 else -np.inf
        for state in range(emissions.shape[1]):
            previous_score = scores[frame - 1, state] if frame else -np.inf
            path_score = _add_log_scores(previous_score + stay[state], entry_score + visit[state], is_viterbi)
            scores[frame, state] = emissions[frame, state] + path_score
            entry_score = _add_log_scores(previous_score, entry_score + skip[state], is_viterbi)
    return scores


@numba.njit(cache=True)
def _add_log_scores(first: float, second: float, is_viterbi: bool) -> float:
    """Return the maximum if `is_viterbi`, and otherwise a table-based approximation of logaddexp."""
    difference = abs(first - second)
    if is_viterbi or not difference < _LOG_ADD_RANGE:
        return max(first, second)
    return max(first, second) + _LOG_ADD_TABLE[int(difference * _LOG_ADD_RESOLUTION)]
