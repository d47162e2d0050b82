"""Simulated listeners, for planning a test. Nothing here is a rating of real audio."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, stats

from saltlib.errors import SaltError
from saltlib.listening.layouts import MAX_SCORE, MIN_SCORE
from saltlib.listening.ratings import Ratings
from saltlib.stats import listeners as statistics
from saltlib.stats.significance import ALPHA, POWER, apply_holm_correction

BASELINE_MOS = 3.0
PANEL_SIZES = (3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 65, 80, 100, 125, 150, 175, 200, 250, 300)


@dataclass(frozen=True)
class Panel:
    """Simulates each rating as the system's latent mean plus three normal terms, rounded to the scale.

    The default standard deviations approximate those of the VCC 2020 ratings: see benchmarks/mos.py.
    """

    sentences: int = 15
    bias_sd: float = 0.42  # listener bias
    interaction_sd: float = 0.15  # listener × system interaction
    noise_sd: float = 0.7  # a single rating
    seed: int = 0

    def describe(self) -> str:
        """Return the parameters, for a caption."""
        deviations = f"listener bias {self.bias_sd}, interaction {self.interaction_sd}, noise {self.noise_sd}"
        return f"{self.sentences} sentences a system · SD of {deviations}"

    def sample_scores(self, true_mos: Sequence[float], shape: tuple[int, ...]) -> np.ndarray:
        """Return scores of shape (*shape, systems, sentences), with a listener per index of `shape`."""
        rng = np.random.default_rng(self.seed)
        latent_means = [[self._solve_latent_mean(mos)] for mos in true_mos]
        scores = rng.standard_normal((*shape, len(true_mos), self.sentences), np.float32) * self.noise_sd
        scores += rng.normal(0, self.bias_sd, (*shape, 1, 1))
        scores += rng.normal(latent_means, self.interaction_sd, (*shape, len(true_mos), 1))
        return scores.round().clip(MIN_SCORE, MAX_SCORE)

    def simulate_ratings(self, true_mos: Sequence[float], listener_count: int) -> Ratings:
        """Return the ratings of one simulated test. Each system's name includes its true MOS."""
        listeners = [f"simulated {index + 1}" for index in range(listener_count)]
        systems = [f"simulated {chr(ord('A') + index)} ({mos})" for index, mos in enumerate(true_mos)]
        levels = [listeners, systems, range(self.sentences)]
        index = pd.MultiIndex.from_product(levels, names=["listener", "system", "utterance"])
        scores = self.sample_scores(true_mos, (listener_count,)).ravel()
        return Ratings(pd.Series(scores, index, float, "score").reset_index())

    def estimate_power(
        self, differences: Sequence[float], system_count: int = 5, test_count: int = 300
    ) -> pd.DataFrame:
        """Return, by panel size, how often the one better system beats another after Holm's correction."""
        rows = []
        for difference in differences:
            true_mos = [BASELINE_MOS + difference] + [BASELINE_MOS] * (system_count - 1)
            means = self.sample_scores(true_mos, (max(PANEL_SIZES), test_count)).mean(-1, dtype=float)
            pair_differences = statistics.compute_pair_differences(means)
            for listener_count in PANEL_SIZES:
                test = statistics.run_t_test(pair_differences[:listener_count])
                is_significant = apply_holm_correction(test.p)[:, 0] < ALPHA
                rows.append((difference, listener_count, (is_significant & (test.mean[:, 0] > 0)).mean()))
        return pd.DataFrame(rows, columns=["difference", "listeners", "power"])

    def estimate_false_positive_rates(
        self, listener_count: int, system_count: int = 5, test_count: int = 500
    ) -> pd.DataFrame:
        """Return how often each hypothesis test rejects when all systems have the same true MOS."""
        scores = self.sample_scores([BASELINE_MOS] * system_count, (test_count, listener_count))
        means = scores.mean(-1, dtype=float)
        tables = list(map(pd.DataFrame, means))
        anovas = pd.DataFrame(map(statistics.run_anova, tables))
        pair_p = statistics.run_t_test(statistics.compute_pair_differences(means).swapaxes(0, 1)).p
        p_values = {
            "ANOVA, with Greenhouse–Geisser": anovas["p"],
            "ANOVA, without it": anovas["p_uncorrected"],
            "Friedman": [statistics.run_friedman_test(table)["p"] for table in tables],
            "any pair, with Holm's correction": np.fmin.reduce(apply_holm_correction(pair_p), axis=1),
            "any pair, without it": np.fmin.reduce(pair_p, axis=1),
        }
        counts = (pd.DataFrame(p_values) < ALPHA).sum()
        rows = [(name, *statistics.estimate_proportion(count, test_count)) for name, count in counts.items()]
        return pd.DataFrame(rows, columns=["test", "rejects", "low", "high"])

    def _solve_latent_mean(self, mos: float) -> float:
        """Return the latent mean whose ratings average `mos` after rounding and clipping."""
        if not MIN_SCORE < mos < MAX_SCORE:
            raise SaltError(f"true_mos must be strictly between {MIN_SCORE} and {MAX_SCORE}, got {mos}")
        total_sd = np.linalg.norm([self.bias_sd, self.interaction_sd, self.noise_sd])
        thresholds = np.arange(MIN_SCORE, MAX_SCORE) + 0.5
        return optimize.brentq(
            lambda mean: MIN_SCORE + stats.norm.sf(thresholds, mean, total_sd).sum() - mos, -50, 50
        )


def listeners_needed(power: pd.DataFrame, min_power: float = POWER) -> pd.DataFrame:
    """Return the smallest panel in `power` that reaches `min_power` for each difference; NA if none does."""
    sufficient = power[power.power >= min_power].drop_duplicates("difference").astype({"listeners": "Int64"})
    return power[["difference"]].drop_duplicates().merge(sufficient, how="left")
