from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from saltlib import SaltError
from saltlib.stats import sentences as statistics
from saltlib.stats.sentences import estimate_data_efficiency
from saltlib.stats.significance import compute_minimum_detectable_effect, estimate_rate, run_equivalence_test


def simulate_edits(rng, seeds, sentences, seed_noise, rates=(0.1, 0.1)):
    """Return lengths and each arm's edits, with shared sentence effects and per-arm random effects."""
    lengths = rng.integers(6, 25, sentences)
    difficulty = rng.gamma(2, 0.5, sentences)
    arms = []
    for rate in rates:
        random_effects = np.exp(seed_noise * rng.normal(size=(seeds, 1)) + 0.3 * rng.normal(size=sentences))
        arms.append(rng.poisson(rate * lengths * difficulty * random_effects))
    return lengths, *arms


def build_error_table(lengths, **arms):
    return pd.DataFrame(
        {"arm": arm, "seed": seed, "id": f"s{index}", "character_edits": count, "characters": lengths[index]}
        for arm, edits in arms.items()
        for (seed, index), count in np.ndenumerate(edits)
    )


def test_estimate_rate_with_one_seed_matches_paired_t_test():
    _, first, second = simulate_edits(np.random.default_rng(0), 1, 40, 0)
    result = estimate_rate(np.full(40, 10), first, second)
    expected = stats.ttest_rel(first[0] / 10, second[0] / 10)
    assert result.p == pytest.approx(expected.pvalue)
    assert (result.low, result.high) == pytest.approx(expected.confidence_interval())


def test_estimate_rate_with_only_seed_variance_matches_welch_test():
    first = np.array([1.0, 2, 4])
    second = np.array([3.0, 5, 6, 9])
    result = estimate_rate(np.full(30, 10), *(np.tile(arm[:, None], 30) for arm in (first, second)))
    assert result.p == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)


@pytest.mark.parametrize(("seeds", "sentences", "seed_noise"), [(1, 50, 0), (3, 200, 0.03), (3, 200, 0.15)])
def test_estimate_rate_has_nominal_false_positive_rate(seeds, sentences, seed_noise):
    rng = np.random.default_rng(0)
    rejected = [
        estimate_rate(*simulate_edits(rng, seeds, sentences, seed_noise)).p < 0.05 for _ in range(800)
    ]
    assert 0.02 < np.mean(rejected) < 0.075


@pytest.mark.parametrize("name", statistics.SECONDARY_METRICS)
def test_estimate_rate_has_nominal_false_positive_rate_on_secondary_metrics(name):
    """Jamo errors come in bursts, and the loss has a long tail."""
    rng = np.random.default_rng(0)
    rejected = []
    for _ in range(800):
        lengths, *syllable_edits = simulate_edits(rng, 1, 50, 0)
        if name == "jer":
            arms = [rng.binomial(3 * syllables, 0.5) for syllables in syllable_edits]
            lengths = 2.4 * lengths
        else:
            arms = [0.2 * lengths + rng.gamma(syllables + 0.5, 3) for syllables in syllable_edits]
        rejected.append(estimate_rate(lengths, *arms).p < 0.05)
    assert 0.03 < np.mean(rejected) < 0.07


def test_summary_counts_loops_keeps_uncapped_rate_and_excludes_missing_loss():
    columns = ["character_edits", "uncapped_character_edits", "nats", "looped"]
    errors = pd.DataFrame([(10, 60, np.nan, True), (1, 1, 4, False), (1, 1, 6, False)], columns=columns)
    errors = errors.assign(arm="a", seed=0, id=list("xyz"), characters=10, words=2, jamo=np.nan)
    errors = errors.assign(word_edits=1, uncapped_word_edits=1, jamo_edits=np.nan)
    result = statistics.summary(errors, ["arm"]).iloc[0]
    assert (result.cer, result.cer_high, result.cer_uncapped, result.whisper_loss) == (0.4, 1, 62 / 30, 0.5)
    assert (result.looped, result.capped) == (1, 1) and "jer" not in result


def test_minimum_detectable_effect_has_nominal_power():
    rng = np.random.default_rng(0)
    large = estimate_rate(*simulate_edits(rng, 100, 2000, 0.05))
    effect = compute_minimum_detectable_effect(
        large.sentence_variance, large.seed_variance, large.residual_variance, 300, 5
    )
    half_effect = effect / 2 / np.exp(0.3**2 / 2)  # the random effects raise the mean by that factor
    result = [
        estimate_rate(*simulate_edits(rng, 5, 300, 0.05, (0.1 + half_effect, 0.1 - half_effect))).p < 0.05
        for _ in range(400)
    ]
    assert 0.7 < np.mean(result) < 0.9


def test_estimate_rate_interval_is_not_narrowed_by_agreeing_seeds():
    _, [first], [second] = simulate_edits(np.random.default_rng(0), 1, 60, 0)
    seeds = [np.stack([edits, edits[::-1]]) for edits in (first, second)]
    lengths = np.full(60, 10)
    result = estimate_rate(lengths, *seeds)
    means = estimate_rate(lengths, *(arm.mean(0, keepdims=True) for arm in seeds))
    assert result.low <= means.low < means.high <= result.high


def test_estimate_rate_is_not_significant_for_equal_arms_or_one_sentence():
    lengths, edits, _ = simulate_edits(np.random.default_rng(0), 1, 20, 0)
    assert estimate_rate(lengths, edits, edits).p == 1
    assert np.isnan(estimate_rate(lengths[:1], edits[:, :1]).low)


def test_differences_are_signed_and_holm_corrected():
    lengths, base, better, same = simulate_edits(np.random.default_rng(0), 3, 100, 0.02, (0.1, 0.05, 0.1))
    errors = build_error_table(lengths, base=base, better=better, same=same).sample(frac=1, random_state=0)
    result = statistics.differences(errors, [("better", "base"), ("same", "base")])
    assert result.difference[0] == pytest.approx((better.sum() - base.sum()) / 3 / lengths.sum())
    assert result.high[0] < 0 and result.low[1] < 0 < result.high[1]
    assert list(result.p) == pytest.approx([2 * result.uncorrected_p[0], result.uncorrected_p[1]])
    needed = statistics.sentences_needed(result, 0.02, seeds=(5, 10)).sentences
    assert needed[0] > needed[1] > 10


def test_differences_rejects_missing_sentence():
    lengths, first, second = simulate_edits(np.random.default_rng(0), 2, 5, 0)
    with pytest.raises(SaltError, match="same sentences"):
        statistics.differences(
            build_error_table(lengths, first=first, second=second)[1:], [("first", "second")]
        )


def simulate_scaling(rng, ratio, slope=-0.5):
    """Return errors of two schemes at three training sizes, whose data-efficiency ratio is `ratio`."""
    arms = [(scheme, minutes) for scheme in ("plain", "tagged") for minutes in (2, 5, 15)]
    rates = [0.3 * (minutes * (ratio if scheme == "tagged" else 1)) ** slope for scheme, minutes in arms]
    lengths, *edits = simulate_edits(rng, 3, 60, 0.03, rates)
    return pd.concat(
        build_error_table(lengths, **{f"{scheme}-{minutes}": arm_edits}).assign(
            scheme=scheme, minutes=minutes
        )
        for (scheme, minutes), arm_edits in zip(arms, edits, strict=True)
    )


@pytest.mark.slow
def test_data_efficiency_recovers_ratio_with_nominal_coverage():
    rng = np.random.default_rng(0)
    result = pd.concat(estimate_data_efficiency(simulate_scaling(rng, 1.5), "plain") for _ in range(40))
    assert set(result.scheme) == {"tagged"} and result.slope.mean() == pytest.approx(-0.5, abs=0.03)
    assert result.worth.median() == pytest.approx(1.5, rel=0.06)
    assert ((result.worth_low < 1.5) & (result.worth_high > 1.5)).mean() >= 0.9
    assert (result.worth_low > 1).mean() >= 0.5


def test_data_efficiency_requires_a_slope_and_two_training_sizes():
    errors = simulate_scaling(np.random.default_rng(0), 1.5, slope=0)
    assert estimate_data_efficiency(errors, "plain").worth.isna().all()
    with pytest.raises(SaltError, match="two training sizes"):
        estimate_data_efficiency(errors[errors.minutes == 5], "plain")


@pytest.mark.parametrize("seed", range(5))
def test_differences_corrected_interval_agrees_with_corrected_p(seed):
    rates = np.linspace(0.1, 0.16, 7)
    lengths, *edits = simulate_edits(np.random.default_rng(seed), 4, 200, 0.03, rates)
    errors = build_error_table(lengths, **dict(zip("abcdefg", edits, strict=True)))
    result = statistics.differences(errors, [(arm, "a") for arm in "bcdefg"])
    assert list(result.corrected_low * result.corrected_high > 0) == list(result.p < 0.05)
    assert (result.corrected_low <= result.low).all() and (result.corrected_high >= result.high).all()


@pytest.mark.parametrize("baseline_seeds", [1, 3])
def test_estimate_rate_with_borrowed_seed_variance_controls_false_positives(baseline_seeds):
    rng = np.random.default_rng(0)
    rejected = []
    for _ in range(400):
        lengths, first, second, donor = simulate_edits(rng, 3, 200, 0.15, (0.1, 0.1, 0.1))
        arms = lengths, first[:1], second[:baseline_seeds]
        rejected.append([estimate_rate(*arms).p < 0.05, estimate_rate(*arms, donor).p < 0.05])
    unborrowed_rate, borrowed_rate = np.mean(rejected, axis=0)
    assert borrowed_rate < 0.06 < unborrowed_rate


def simulate_test_parts(rng, seed_noise, rates):
    """Return the estimator of a difference in which each of 5 seeds reads its own 100 sentences."""
    lengths, *arms = simulate_edits(rng, 5, 500, seed_noise, rates)
    parts = np.arange(500) % 5
    return partial(estimate_rate, lengths, *(arm[parts, np.arange(500)][None] for arm in arms), parts=parts)


@pytest.mark.slow
@pytest.mark.parametrize("seed_noise", [0, 0.05, 0.3])
def test_test_parts_have_nominal_coverage_and_equivalence_error_rate(seed_noise):
    rng = np.random.default_rng(0)
    expected = 0.02 * np.exp((0.3**2 + seed_noise**2) / 2)  # the random effects raise the mean
    outcomes = []
    for _ in range(600):
        estimator = simulate_test_parts(rng, seed_noise, (0.12, 0.1))
        is_covered = [item.low < expected < item.high for item in (estimator(), estimator(parts=None))]
        outcomes.append([*is_covered, run_equivalence_test(estimator, margin=expected) < 0.05])
    coverage, sentence_only_coverage, false_equivalence_rate = np.mean(outcomes, axis=0)
    assert 0.935 < coverage < 0.995 and false_equivalence_rate < 0.065
    assert seed_noise < 0.3 or sentence_only_coverage < 0.7


def test_differences_with_test_parts_matches_t_test_over_parts():
    _, first, second = simulate_edits(np.random.default_rng(0), 4, 200, 0.5)
    errors = build_error_table(np.full(200, 10), first=first, second=second).sample(frac=1, random_state=0)
    errors = errors[errors["id"].str[1:].astype(int) % 4 == errors.seed]
    rates = errors.pivot_table("character_edits", "seed", "arm") / 10
    result = statistics.differences(errors, [("first", "second", 0.2)]).iloc[0]
    expected = stats.ttest_rel(rates["first"], rates["second"])
    assert (result.low, result.high) == pytest.approx(expected.confidence_interval())
    one_sided = [
        stats.ttest_1samp(rates["first"] - rates["second"], bound, alternative=alternative).pvalue
        for bound, alternative in [(-0.2, "greater"), (0.2, "less")]
    ]
    assert result.equivalence_p == pytest.approx(max(one_sided))
    interval = statistics.intervals(errors, ["arm"], ["cer"]).set_index("arm").loc["first"]
    assert interval.cer_high == pytest.approx(stats.ttest_1samp(rates["first"], 0).confidence_interval().high)
    with pytest.raises(SaltError, match="is a run missing"):
        statistics.differences(errors.query("arm == 'first' or seed > 0"), [("first", "second")])
    with pytest.raises(SaltError, match="test_parts"):
        estimate_data_efficiency(errors, "first")


def test_equivalence_agrees_with_90_percent_interval_and_requires_seed_variance():
    lengths, first, second = simulate_edits(np.random.default_rng(0), 3, 100, 0.05)
    interval = estimate_rate(lengths, first, second, alpha=0.1)
    errors = build_error_table(lengths, first=first, second=second)
    pairs = [
        ("first", "second", max(-interval.low, interval.high)),
        ("first", "second", 1e-9),
        ("second", "first"),
    ]
    at_bound, inside, without_margin = statistics.differences(errors, pairs).equivalence_p
    assert at_bound == pytest.approx(0.05) and inside > 0.5 and np.isnan(without_margin)
    assert statistics.differences(errors[errors.seed == 0], pairs).equivalence_p.isna().all()
    assert (
        statistics.differences(errors.assign(character_edits=errors.characters), pairs)
        .equivalence_p.isna()
        .all()
    )
