"""Estimates and tests on listener means: a row per listener, a column per system, and NaN where unrated.

A system that only lenient listeners rated has an inflated raw mean. Each cell is therefore modeled as a
system effect plus a listener bias, fitted by least squares. On complete data this gives the raw means and
the paired t-tests.
"""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.sparse.csgraph import connected_components

from saltlib.stats.significance import ALPHA, apply_holm_correction

MIN_LISTENERS = 3  # for the omnibus tests
# Tolerances, so that floating-point error neither breaks ties nor counts as variance.
DECIMALS = 9
MIN_STANDARD_ERROR = 1e-7


class TTestResult(NamedTuple):
    n: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    t: np.ndarray
    p: np.ndarray


def run_t_test(values: np.ndarray) -> TTestResult:
    """Return one-sample t-tests along axis 0, ignoring NaN. Unlike SciPy's, this stays vectorized."""
    count = (~np.isnan(values)).sum(0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # too few listeners gives NaN
        return _test_mean(count, np.nanmean(values, 0), np.nanstd(values, 0, ddof=1) / np.sqrt(count))


def _test_mean(count: np.ndarray, mean: np.ndarray, standard_error: np.ndarray) -> TTestResult:
    t = mean / np.where(standard_error > MIN_STANDARD_ERROR, standard_error, np.nan)
    half_width = stats.t.isf(ALPHA / 2, count - 1) * standard_error
    p = 2 * stats.t.sf(abs(t), count - 1)
    return TTestResult(count, mean, mean - half_width, mean + half_width, t, p)


def compute_pair_differences(means: np.ndarray) -> np.ndarray:
    """Return (..., pairs) differences of (..., systems), in the order of `itertools.combinations`."""
    first, second = np.triu_indices(means.shape[-1], 1)
    return (means[..., first] - means[..., second]).round(DECIMALS)


def fit_listener_effects(means: np.ndarray) -> tuple[TTestResult, TTestResult]:
    """Return the tests of each system's MOS and of each pair's difference, adjusted for listener bias."""
    is_rated = ~np.isnan(means)
    system_count = means.shape[1]
    _, components = connected_components(is_rated.T.astype(float) @ is_rated)
    mos = np.zeros(system_count)
    variance = np.zeros(system_count)
    pair_variance = np.full((system_count, system_count), np.nan)
    for component in set(components):  # differences between components are not identifiable
        systems = np.flatnonzero(components == component)
        block = means[is_rated[:, systems].any(axis=1)][:, systems]
        mos[systems], variance[systems], pair_variance[np.ix_(systems, systems)] = _fit_component(block)
    counts = is_rated.sum(axis=0)
    first, second = np.triu_indices(system_count, 1)
    difference = np.where(components[first] == components[second], mos[first] - mos[second], np.nan)
    pair_counts = np.minimum(counts[first], counts[second])
    pair_error = _to_standard_error(pair_variance[first, second], pair_counts)
    return (
        _test_mean(counts, mos.round(12), _to_standard_error(variance, counts)),
        _test_mean(pair_counts, difference.round(DECIMALS), pair_error),
    )


def _fit_component(means: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each system's MOS for the average listener, its variance, and the variance of each pair."""
    is_rated = ~np.isnan(means)
    weights = is_rated / is_rated.sum(axis=1, keepdims=True)
    inverse = np.linalg.pinv(np.diag(is_rated.sum(axis=0)) - weights.T @ is_rated, 1e-10, hermitian=True)
    effects = inverse @ np.nansum(means - np.nanmean(means, axis=1, keepdims=True), axis=0)
    bias = np.nanmean(means - effects, axis=1, keepdims=True)
    residuals = np.nan_to_num(means - effects - bias)

    # Cluster-robust variances: the sum of each listener's squared influence on an estimate.
    influence = residuals @ inverse
    mos_influence = influence + (bias - bias.mean()) / len(means) - influence @ weights.mean(axis=0)[:, None]
    pair_variance = _to_pair_variance(influence.T @ influence)
    if not is_rated.all():
        # A listener who alone links two systems has no residual, so the OLS variance is a lower bound.
        df = is_rated.sum() - sum(means.shape) + 1
        residual_variance = (residuals**2).sum() / df if df else np.nan
        pair_variance = np.maximum(pair_variance, _to_pair_variance(residual_variance * inverse))
    return effects + bias.mean(), (mos_influence**2).sum(axis=0), pair_variance


def _to_pair_variance(covariance: np.ndarray) -> np.ndarray:
    return np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance


def _to_standard_error(variance: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.sqrt(variance.clip(min=0) * counts / np.where(counts > 1, counts - 1, np.nan))


def estimate_mos(means: pd.DataFrame) -> pd.DataFrame:
    """Return each system's MOS, its 95% interval and its listener count."""
    test, _ = fit_listener_effects(means.to_numpy())
    return pd.DataFrame(
        {"system": means.columns, "mos": test.mean, "low": test.low, "high": test.high, "listeners": test.n}
    )


def compare_pairs(means: pd.DataFrame) -> pd.DataFrame:
    """Return a t-test of each a − b. Cohen's dz and Wilcoxon's test use only the listeners who rated both."""
    first, second = np.triu_indices(means.shape[1], 1)
    _, test = fit_listener_effects(means.to_numpy())
    differences = compute_pair_differences(means.to_numpy())
    paired_test = run_t_test(differences)
    differences = np.nan_to_num(differences)  # Wilcoxon's test drops zeros
    is_testable = differences.any(0)
    wilcoxon_p = np.full(len(first), np.nan)
    if is_testable.any():
        wilcoxon = stats.wilcoxon(differences[:, is_testable], correction=True, method="asymptotic")
        wilcoxon_p[is_testable] = wilcoxon.pvalue
    return pd.DataFrame(
        {
            "a": means.columns[first],
            "b": means.columns[second],
            "listeners": paired_test.n,
            "difference": test.mean,
            "low": test.low,
            "high": test.high,
            "t": test.t,
            "p": test.p,
            "p_holm": apply_holm_correction(test.p),
            "cohen_dz": paired_test.t / np.sqrt(paired_test.n),
            "wilcoxon_p_holm": apply_holm_correction(wilcoxon_p),
        }
    )


def run_anova(complete_means: pd.DataFrame) -> dict[str, float]:
    """Return a one-way repeated-measures ANOVA, NaN if undefined. `p` is Greenhouse–Geisser corrected."""
    means = complete_means.to_numpy()
    listener_count, system_count = means.shape
    if listener_count < MIN_LISTENERS or not _has_residual_variance(means):
        names = ("F", "df1", "df2", "epsilon", "p", "p_uncorrected", "partial_eta_squared")
        return {**dict.fromkeys(names, np.nan), "listeners": listener_count}
    centered = means - means.mean(axis=1, keepdims=True)
    effects = centered.mean(axis=0)
    cross_products = (centered - effects).T @ (centered - effects)
    ss_systems = listener_count * (effects**2).sum()
    ss_error = np.trace(cross_products)
    df1 = system_count - 1
    df2 = df1 * (listener_count - 1)
    f = (ss_systems / df1) / (ss_error / df2)
    epsilon = ss_error**2 / (df1 * (cross_products**2).sum())
    return {
        "F": f,
        "df1": df1,
        "df2": df2,
        "epsilon": epsilon,
        "p": stats.f.sf(f, epsilon * df1, epsilon * df2),
        "p_uncorrected": stats.f.sf(f, df1, df2),
        "partial_eta_squared": ss_systems / (ss_systems + ss_error),
        "listeners": listener_count,
    }


def _has_residual_variance(means: np.ndarray) -> bool:
    return bool(np.ptp(compute_pair_differences(means), axis=0).any())


def run_mauchly_test(complete_means: pd.DataFrame) -> dict[str, float]:
    """Return Mauchly's test of sphericity; NaN with under 3 systems, or fewer listeners than systems."""
    listener_count, system_count = complete_means.shape
    if not (2 < system_count <= listener_count and _has_residual_variance(complete_means.to_numpy())):
        return {"mauchly_W": np.nan, "mauchly_p": np.nan}
    import pingouin  # slow to import

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # singular covariance
        test = pingouin.sphericity(complete_means.rename_axis(columns=None))
    return {"mauchly_W": test.W, "mauchly_p": test.pval}


def run_friedman_test(complete_means: pd.DataFrame) -> dict[str, float]:
    """Return Friedman's rank test and Kendall's W; NaN with under 3 systems."""
    means = complete_means.to_numpy().round(DECIMALS)
    listener_count, system_count = means.shape
    chi2 = p = kendall_w = np.nan
    if listener_count >= MIN_LISTENERS and system_count > 2 and np.ptp(means, axis=1).any():
        chi2, p = stats.friedmanchisquare(*means.T)
        kendall_w = chi2 / (listener_count * (system_count - 1))
    return {"chi2": chi2, "df": system_count - 1, "p": p, "kendall_W": kendall_w, "listeners": listener_count}


def estimate_proportion(count: int, total: int) -> tuple[float, float, float]:
    """Return `count / total` and the bounds of its Clopper–Pearson interval."""
    low, high = stats.binomtest(count, total).proportion_ci(1 - ALPHA)
    return count / total, low, high
