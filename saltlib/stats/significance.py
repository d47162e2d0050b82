"""Significance levels, Holm's correction, and random-effects inference over sentences and training seeds.

Sentences are crossed with arms, and seeds are nested in arms. With one seed per arm, the model reduces to
a t-test over sentences. Where each seed reads its own part of the sentences, it is a t-test over the parts.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit  # Student's t; scipy.stats is slow to import

ALPHA = 0.05
POWER = 0.8
VarianceTerm = tuple[float, int]  # a variance and its degrees of freedom


@dataclass(frozen=True)
class Estimate:
    """A rate or a difference of rates. Variances are of one sentence's edits divided by the mean length."""

    value: float
    low: float
    high: float
    p: float  # two-sided, against `null_value`
    sentence_variance: float
    seed_variance: float
    residual_variance: float


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Return Holm-adjusted p-values along the last axis. NaN does not count as a test, and stays NaN."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)  # NaN sorts last
    remaining_tests = (~np.isnan(p_values)).sum(-1, keepdims=True) - np.arange(p_values.shape[-1])
    adjusted = np.maximum.accumulate(np.take_along_axis(p_values, order, -1) * remaining_tests, -1)
    return np.take_along_axis(adjusted.clip(max=1), np.argsort(order), -1)


def compute_holm_alphas(p_values: np.ndarray) -> np.ndarray:
    """Return for each test the level whose interval excludes 0 exactly when Holm's method rejects."""
    remaining_tests = (p_values >= p_values[:, None]).sum(1).clip(min=1)
    adjusted = apply_holm_correction(p_values)
    return ALPHA / np.fmax(remaining_tests, adjusted / np.where(p_values > 0, p_values, np.nan))


def estimate_rate(
    lengths: np.ndarray,
    edits: np.ndarray,
    baseline_edits: np.ndarray | None = None,
    donor_edits: np.ndarray | None = None,
    *,
    alpha: float = ALPHA,
    parts: np.ndarray | None = None,
    null_value: float = 0,
) -> Estimate:
    """Return total edits over total length, minus the baseline's rate if one is given.

    Args:
        lengths: Reference lengths, of shape (sentences,).
        edits: Edit counts, of shape (seeds, sentences).
        baseline_edits: The baseline's edit counts. Its number of seeds may differ.
        donor_edits: Edit counts of two or more seeds, whose seed variance is assumed for every arm.
        alpha: One minus the interval's confidence level.
        parts: The index of the only seed that read each sentence, if each seed has its own sentences. The
            edit counts then have one row, and the residual variance is part of the sentence variance.
        null_value: The true value under the null hypothesis.
    """
    arms = [edits] if baseline_edits is None else [edits, -baseline_edits]
    sentence_count = len(lengths)
    mean_edits = np.sum([arm.mean(axis=0) for arm in arms], axis=0)
    value = float(mean_edits.sum() / lengths.sum())
    if sentence_count < 2:
        return Estimate(value, *[np.nan] * 6)
    deviations = (mean_edits - value * lengths) / lengths.mean()  # delta method
    sentence_variance = deviations.var(ddof=1)
    sentence_only_terms = [(sentence_variance / sentence_count, sentence_count - 1)]
    terms: list[VarianceTerm] = []
    seed_variance = residual_variance = 0.0
    for arm in arms:
        sample = (arm if donor_edits is None else donor_edits) / lengths.mean()
        if len(sample) == 1:
            continue
        between_seeds = sample.mean(axis=1).var(ddof=1)
        residual = (sample - sample.mean(axis=0)).var(axis=1, ddof=1).sum() / (len(sample) - 1)
        terms.append((between_seeds / len(arm), len(sample) - 1))
        sentence_variance -= residual / len(arm)
        seed_variance += max(between_seeds - residual / sentence_count, 0)
        residual_variance += residual
    sentence_variance = max(sentence_variance, 0)
    terms.append((sentence_variance / sentence_count, sentence_count - 1))
    if donor_edits is not None:  # every term rests on the donor's seeds, so they add no degrees of freedom
        terms = [(sum(variance for variance, _ in terms), len(donor_edits) - 1)]
    if parts is not None:  # a part's total varies with both its seed and its sentences
        totals = np.bincount(parts, deviations)
        variance = len(totals) * totals.var(ddof=1) / sentence_count**2
        terms = [(variance, len(totals) - 1)]
        seed_variance = len(totals) * max(variance - sentence_variance / sentence_count, 0)
    # A few seeds can agree by chance, so the test over sentences alone bounds the width and p from below.
    tests = [
        _run_t_test(value - null_value, test_terms, alpha) for test_terms in (sentence_only_terms, terms)
    ]
    half_width, p = np.max(tests, axis=0).tolist()
    variances = map(float, (sentence_variance, seed_variance, residual_variance))
    return Estimate(value, value - half_width, value + half_width, p, *variances)


def run_equivalence_test(estimator: Callable[..., Estimate], margin: float) -> float:
    """Return the p-value of two one-sided tests (TOST) that the true value is within ±`margin`.

    `estimator` is `estimate_rate` with its data bound. The p-value is below `ALPHA` exactly when the
    interval at level 1 − 2 `ALPHA` lies inside the margin. It is NaN if nothing varies, as when both arms
    get every sentence wholly wrong.
    """
    estimate = estimator()
    value = estimate.value
    if estimate.low == estimate.high:
        return np.nan
    p = (
        estimator(null_value=np.copysign(margin, value)).p / 2
    )  # the test at the nearer bound has the larger p
    return p if abs(value) < margin else 1 - p


def compute_minimum_detectable_effect(
    sentence_variance: float,
    seed_variance: float,
    residual_variance: float,
    sentence_count: int,
    seed_count: int,
) -> float:
    """Return the minimum detectable effect of a two-sided t-test at level `ALPHA` and power `POWER`."""
    seed_term = ((seed_variance + residual_variance / sentence_count) / seed_count, 2 * (seed_count - 1))
    sentence_term = (sentence_variance / sentence_count, sentence_count - 1)
    standard_error, df = _combine_variances([seed_term, sentence_term])
    return float((stdtrit(df, 1 - ALPHA / 2) + stdtrit(df, POWER)) * standard_error)


def _run_t_test(value: float, terms: list[VarianceTerm], alpha: float) -> tuple[float, float]:
    """Return the half-width of the confidence interval, and the p-value."""
    standard_error, df = _combine_variances(terms)
    if standard_error < 1e-12:
        return 0, float(value == 0)
    return stdtrit(df, 1 - alpha / 2) * standard_error, 2 * stdtr(df, -abs(value) / standard_error)


def _combine_variances(terms: list[VarianceTerm]) -> tuple[float, float]:
    """Return the standard error of a sum of `terms`, and its Satterthwaite degrees of freedom."""
    total = sum(variance for variance, _ in terms)
    denominator = sum(variance**2 / df for variance, df in terms)
    return total**0.5, total**2 / denominator if denominator else np.inf
