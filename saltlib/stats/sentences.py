"""Intervals, paired differences, power and data efficiency.

`errors` is always the per-utterance table, with one row for each arm, seed and sentence. Either every seed
has every sentence, or each sentence belongs to one seed, the same in every arm (`split.test_parts`).
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from saltlib.errors import SaltError
from saltlib.progress import warn_once
from saltlib.stats.significance import (
    ALPHA,
    Estimate,
    apply_holm_correction,
    compute_holm_alphas,
    compute_minimum_detectable_effect,
    estimate_rate,
    run_equivalence_test,
)

logger = logging.getLogger(__name__)

RATE_COLUMNS = {  # metric: (numerator column, denominator column)
    "cer": ("character_edits", "characters"),
    "wer": ("word_edits", "words"),
    "jer": ("jamo_edits", "jamo"),
    "whisper_loss": ("nats", "characters"),
    "cer_uncapped": ("uncapped_character_edits", "characters"),
    "wer_uncapped": ("uncapped_word_edits", "words"),
}
SECONDARY_METRICS = ("jer", "whisper_loss")
MAX_SENTENCES = 20_000
BOOTSTRAP_SAMPLES = 2000
DONOR_CANDIDATES = 3
_VARIANCE_COLUMNS = ["sentence_variance", "seed_variance", "residual_variance"]
Contrast = tuple[str, str] | tuple[str, str, float]  # an arm, its baseline, and an equivalence margin


def estimate_metric(errors: pd.DataFrame, name: str = "cer") -> Estimate:
    """Return one arm's metric. `name` is in `RATE_COLUMNS`, or is a column to average."""
    return _bind_estimator([errors], name)()


def _bind_estimator(tables: Sequence[pd.DataFrame], name: str) -> partial[Estimate]:
    """Return `estimate_rate` bound to the values of one arm, or of an arm and its baseline."""
    if not any(map(_has_test_parts, tables)):
        return partial(estimate_rate, *_to_arrays(tables, name))
    seeds = [table.set_index("id").seed.sort_index() for table in tables]
    if not seeds[0].equals(seeds[-1]):
        raise SaltError(f"each seed must have {name} on the same sentences in every arm; is a run missing?")
    arrays = _to_arrays([table.assign(seed=0) for table in tables], name)
    return partial(estimate_rate, *arrays, parts=pd.factorize(seeds[0])[0])


def _has_test_parts(rows: pd.DataFrame) -> bool:
    """Return whether an arm's `rows` have several seeds, no two of which share a sentence."""
    return rows.seed.nunique() > 1 and rows["id"].is_unique


def _to_arrays(tables: Sequence[pd.DataFrame], name: str) -> list[np.ndarray]:
    """Return the sentences' lengths, then each table's values of shape (seeds, sentences)."""
    if name in RATE_COLUMNS:
        column, length_column = RATE_COLUMNS[name]
        lengths = tables[0].groupby("id")[length_column].first()
    elif name in tables[0].select_dtypes(["number", "bool"]):
        column = name
        lengths = pd.Series(1, index=sorted(set(tables[0]["id"])))
    else:
        raise SaltError(f"the per-utterance table has no numeric column {name!r}")
    arms = [table.pivot(index="seed", columns="id", values=column) for table in tables]
    if any(arm.isna().any(axis=None) or not arm.columns.equals(lengths.index) for arm in arms):
        raise SaltError(f"every arm and seed must have {name} on the same sentences")
    return [table.to_numpy(float) for table in (lengths, *arms)]


def intervals(errors: pd.DataFrame, by: Sequence[str], names: Sequence[str] = ("cer", "wer")) -> pd.DataFrame:
    """Return the metrics `names` for each group of `by`, with 95% intervals over sentences and seeds."""
    rows = []
    for labels, group in errors.groupby(list(by), sort=False):
        estimates = {name: estimate_metric(group, name) for name in names}
        row = dict(zip(by, labels, strict=True))
        row |= {name: estimate.value for name, estimate in estimates.items()}
        for name, estimate in estimates.items():
            row[f"{name}_low"] = np.maximum(estimate.low, 0) if name in RATE_COLUMNS else estimate.low
            row[f"{name}_high"] = np.minimum(estimate.high, 1) if _is_capped(group, name) else estimate.high
        rows.append(row | {"sentences": group.id.nunique(), "seeds": group.seed.nunique()})
    return pd.DataFrame(rows)


def _is_capped(errors: pd.DataFrame, name: str) -> bool:
    """Return whether no edit count exceeds its length. A notebook's custom metric can remove the cap."""
    if name not in ("cer", "wer", "jer"):
        return False
    edit_column, length_column = RATE_COLUMNS[name]
    return bool(errors[edit_column].le(errors[length_column]).all())


def differences(errors: pd.DataFrame, pairs: Sequence[Contrast], name: str = "cer") -> pd.DataFrame:
    """Return arm minus baseline in the metric `name`, for each of `pairs`.

    If either arm has one seed, the pair borrows the largest seed variance among the `DONOR_CANDIDATES`
    closest arms in `errors` that have several.

    Returns:
        A row per pair. `p`, `corrected_low` and `corrected_high` are Holm-corrected over all pairs, so that
        interval excludes 0 exactly when `p < ALPHA`; `uncorrected_p`, `low` and `high` are not.
        `seed_variance_from` is empty if no arm has two seeds. Such a row compares two models, not two arms.
        If a pair has a third item, that is its `margin`, and `equivalence_p` is the uncorrected TOST p-value
        that the difference is within ±`margin`. It is NaN without a margin or without seed variance.
    """
    margins = [pair[2] if len(pair) == 3 else np.nan for pair in pairs]
    arm_pairs = [pair[:2] for pair in pairs]
    groups = dict(list(errors.groupby("arm")))
    estimators: list[Callable[..., Estimate]] = []
    donor_names = []
    for pair in arm_pairs:
        estimator = _bind_estimator([groups[arm] for arm in pair], name)
        donors = list(pair)
        if min(groups[arm].seed.nunique() for arm in pair) == 1:
            donors = _select_donor(groups, pair, name)
            if donors:
                estimator = partial(estimator, donor_edits=_to_arrays([groups[donors[0]]], name)[1])
        estimators.append(estimator)
        donor_names.append(", ".join(donors))
    rows = [(*pair, *astuple(estimator())) for pair, estimator in zip(arm_pairs, estimators, strict=True)]
    columns = ["arm", "baseline", "difference", "low", "high", "uncorrected_p", *_VARIANCE_COLUMNS]
    table = pd.DataFrame(rows, columns=columns)
    p_values = table.uncorrected_p.to_numpy(float)
    table.insert(5, "p", apply_holm_correction(p_values))
    alphas = compute_holm_alphas(p_values)
    corrected = [estimator(alpha=alpha) for estimator, alpha in zip(estimators, alphas, strict=True)]
    if not np.isnan(margins).all():
        table["margin"] = margins
        table["equivalence_p"] = [
            run_equivalence_test(estimator, margin) if donor_name and margin > 0 else np.nan
            for estimator, margin, donor_name in zip(estimators, margins, donor_names, strict=True)
        ]
    return table.assign(
        corrected_low=[estimate.low for estimate in corrected],
        corrected_high=[estimate.high for estimate in corrected],
        seed_variance_from=donor_names,
    )


def _select_donor(groups: dict[Any, pd.DataFrame], pair: tuple[str, str], name: str) -> list[str]:
    """Return the arm whose seed variance `pair` borrows, in a list that is empty if there is none."""
    ids = set(groups[pair[0]]["id"])
    values = {arm: _to_arrays([rows], name)[1] for arm, rows in groups.items() if set(rows["id"]) == ids}
    target = np.mean([values[arm].mean() for arm in pair])
    # Seed variance grows with the error rate, and one arm's few seeds can agree by chance.
    candidates = [arm for arm in values if len(values[arm]) > 1]
    candidates.sort(key=lambda arm: (arm not in pair, abs(values[arm].mean() - target)))
    return sorted(candidates[:DONOR_CANDIDATES], key=lambda arm: values[arm].mean(axis=1).var(ddof=1))[-1:]


def drop_missing(errors: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return `errors` without the sentences whose metric `name` is NaN in any row, and log their count."""
    column = RATE_COLUMNS[name][0] if name in RATE_COLUMNS else name
    missing_ids = set(errors["id"][errors[column].isna()])
    if missing_ids:
        total = errors["id"].nunique()
        warn_once(logger, f"Excluding {len(missing_ids)} of {total} utterances: {name} is NaN.")
    return errors[~errors["id"].isin(missing_ids)]


def select_secondary_metrics(errors: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the usable rows of `errors` for each of `SECONDARY_METRICS` that has any."""
    tables = {name: drop_missing(errors, name) for name in SECONDARY_METRICS}
    return {name: table for name, table in tables.items() if len(table)}


def summary(errors: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return `intervals` of the ASR metrics, with uncapped rates and the counts of looped and capped rows."""
    table = intervals(errors, by)
    for name, rows in select_secondary_metrics(errors).items():
        table = table.merge(intervals(rows, by, [name]).drop(columns=["sentences", "seeds"]))
    flagged = errors.assign(capped=errors.uncapped_character_edits > errors.character_edits)
    groups = flagged.groupby(list(by), sort=False)
    for name in ("cer_uncapped", "wer_uncapped"):
        edit_column, length_column = RATE_COLUMNS[name]
        table[name] = (groups[edit_column].sum() / groups[length_column].sum()).to_numpy()
    for name in ("looped", "capped"):
        table[name] = groups[name].sum(min_count=1).to_numpy()
    return table


def power(comparisons: pd.DataFrame, seeds: Sequence[int] = (2, 3, 5, 10)) -> pd.DataFrame:
    """Return the minimum detectable effect by seed and sentence count, from a table of `differences`."""
    variances = _average_variances(comparisons)
    rows = [
        (seed_count, size, compute_minimum_detectable_effect(*variances, size, seed_count))
        for seed_count in seeds
        for size in np.geomspace(25, 3200, 15).round().astype(int)
    ]
    return pd.DataFrame(rows, columns=["seeds", "sentences", "detectable"])


def sentences_needed(
    comparisons: pd.DataFrame, difference: float = 0.01, seeds: Sequence[int] = (2, 3, 5, 10)
) -> pd.DataFrame:
    """Return the sentence count that detects `difference` for each of `seeds`; NA above `MAX_SENTENCES`."""
    variances = _average_variances(comparisons)
    sizes = np.unique(np.geomspace(10, MAX_SENTENCES, 200).round(-1).astype(int))
    counts = []
    for seed_count in seeds:
        effects = ((size, compute_minimum_detectable_effect(*variances, size, seed_count)) for size in sizes)
        counts.append(next((size for size, effect in effects if effect <= difference), None))
    return pd.DataFrame({"difference": difference, "seeds": seeds, "sentences": pd.array(counts, "Int64")})


def has_seed_variance(comparisons: pd.DataFrame) -> bool:
    """Return whether any row of a table of `differences` accounts for variance between seeds."""
    return bool((comparisons.residual_variance > 0).any())


def _average_variances(comparisons: pd.DataFrame) -> tuple[float, float, float]:
    if not has_seed_variance(comparisons):
        raise SaltError("separating the variances requires two arms and two seeds on the same sentences")
    sentence, seed, residual = comparisons.loc[comparisons.residual_variance > 0, _VARIANCE_COLUMNS].mean()
    return sentence, seed, residual


def estimate_data_efficiency(errors: pd.DataFrame, baseline: str, name: str = "cer") -> pd.DataFrame:
    """Return the minutes of training speech that the scheme `baseline` needs per minute of each other scheme.

    Fits parallel lines to log rate against log minutes. `errors` needs the columns `scheme` and `minutes`.

    Returns:
        A row per scheme. `worth` is the data-efficiency ratio, with a 95% bootstrap interval over sentences
        and seeds. It is NaN unless the slope is significantly negative. `seeds` is the arms' minimum.
    """
    if any(_has_test_parts(rows) for _, rows in errors.groupby("arm")):
        raise SaltError("data efficiency requires every seed on every sentence; set split.test_parts to 1")
    edit_column, length_column = RATE_COLUMNS[name]
    arms = {
        labels: rows.pivot(index="seed", columns="id", values=edit_column).to_numpy(float)
        for labels, rows in errors.groupby(["arm", "scheme", "minutes"], sort=False)
    }
    schemes = list(dict.fromkeys(scheme for _, scheme, _ in arms if scheme != baseline))
    design = np.array(
        [[1, np.log(minutes), *(scheme == other for other in schemes)] for _, scheme, minutes in arms]
    )
    if np.linalg.matrix_rank(design) < design.shape[1]:
        raise SaltError(f"data efficiency requires baseline={baseline!r}, and a scheme at two training sizes")

    rng = np.random.default_rng(0)
    lengths = errors.groupby("id")[length_column].first().to_numpy(float)
    sentence_weights = _sample_bootstrap_weights(len(lengths), rng)
    rates = []
    for edits in arms.values():
        mean_edits = _sample_bootstrap_weights(len(edits), rng) @ edits
        rates.append((mean_edits * sentence_weights).sum(axis=1) / (sentence_weights @ lengths))
    min_rate = 0.5 / lengths.sum()  # half an edit keeps the logarithm of an error-free sample finite
    _, slope, *offsets = np.linalg.lstsq(design, np.log(np.maximum(rates, min_rate)), rcond=None)[0]

    table = pd.DataFrame({"scheme": schemes, "baseline": baseline, "measure": name, "slope": slope[0]})
    table["seeds"] = min(map(len, arms.values()))
    if not schemes or np.quantile(slope, 1 - ALPHA / 2) > -1e-9:
        return table.assign(worth=np.nan, worth_low=np.nan, worth_high=np.nan)
    log_ratios = np.array(offsets) / np.minimum(slope, -1e-9)  # unbounded where the slope is not negative
    low, high = np.quantile(log_ratios[:, 1:], [ALPHA / 2, 1 - ALPHA / 2], axis=1)
    with np.errstate(over="ignore"):
        return table.assign(worth=np.exp(log_ratios[:, 0]), worth_low=np.exp(low), worth_high=np.exp(high))


def _sample_bootstrap_weights(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return weights of shape (1 + BOOTSTRAP_SAMPLES, count). Row 0 is uniform: the observed sample."""
    uniform = np.full(count, 1 / count)
    return np.vstack([uniform, rng.multinomial(count, uniform, BOOTSTRAP_SAMPLES) / count])
