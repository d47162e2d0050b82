"""Scheme statistics that need no training, and their correlation with the test results."""

import pandas as pd

from saltlib.experiment.data import ExperimentData
from saltlib.stats.significance import apply_holm_correction
from saltlib.text.statistics import compute_renyi_efficiency

PREDICTORS = {
    "renyi_efficiency": "Rényi efficiency of the training text",
    "acoustic_gain": "Acoustic gain (nats per 100 phones)",
}
MIN_SCHEME_COUNT = 5  # with fewer, not even a perfect rank correlation is significant


def join_differences(data: ExperimentData, differences: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return both predictors, computed on the training set, beside each metric's table of `differences`.

    Only arms that differ in nothing but their scheme are included. The baseline has a difference of 0.
    """
    text = data.get_training_text()
    baseline = data.profile.baseline
    rows = []
    for arm in data.profile.arms:
        if arm.is_scheme_only:
            scheme = data.text.schemes[arm.name]
            efficiency = compute_renyi_efficiency(text.count_scheme_ngrams(scheme).values())
            rows.append((arm.name, efficiency, text.acoustic.gain(scheme)[0]))
    predictors = pd.DataFrame(rows, columns=["arm", *PREDICTORS])
    tables = []
    for metric, table in differences.items():
        results = table[table.baseline == baseline].set_index("arm")[["difference", "low", "high"]]
        results.loc[baseline] = 0.0
        tables.append(predictors.join(results, on="arm").assign(baseline=baseline, measure=metric))
    return pd.concat(tables, ignore_index=True)


def correlations(table: pd.DataFrame) -> pd.DataFrame:
    """Return Spearman's correlation of each predictor with each metric. A good predictor's is near −1."""
    from scipy.stats import spearmanr  # slow to import

    rows = [
        (predictor, metric, len(arms), *spearmanr(arms[predictor], arms.difference))
        for metric, arms in table.groupby("measure", sort=False)
        for predictor in PREDICTORS
        if len(arms) >= MIN_SCHEME_COUNT
    ]
    results = pd.DataFrame(rows, columns=["predictor", "measure", "schemes", "correlation", "uncorrected_p"])
    return results.assign(p=apply_holm_correction(results.uncorrected_p.to_numpy(float)))
