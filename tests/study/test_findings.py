"""The computed sentences claim no more than the seeds allow."""

import io
import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from saltlib.stats.sentences import differences
from saltlib.study import findings

FIGURES = Path(__file__).parents[2] / "figures"
CLAIM = re.compile("has a (lower|higher)")


def create_errors(**seed_counts):
    """Return a per-utterance table in which the arm `new` has a far lower CER than the others."""
    rng = np.random.default_rng(0)
    rows = [
        (arm, seed, f"s{index}", rng.poisson(1 if arm == "new" else 5), 20)
        for arm, seed_count in seed_counts.items()
        for seed in range(seed_count)
        for index in range(100)
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "id", "character_edits", "characters"])


def test_differences_with_one_seed_describes_two_models():
    comparisons = differences(create_errors(new=1, old=1), [("new", "old")])
    [sentence] = findings.differences(comparisons)
    assert sentence.startswith("One new model scored -") and not CLAIM.search(sentence)
    assert findings.differences(pd.read_csv(io.StringIO(comparisons.to_csv()))) == [sentence]
    assert findings.differences(comparisons, has_seeds=False)[0].startswith("new has a lower CER than old")


@pytest.mark.parametrize(
    ("seed_counts", "donor"),
    [
        ({"new": 1, "old": 3}, "old"),
        ({"new": 1, "old": 1, "other": 3}, "other"),
        ({"new": 3, "old": 3}, None),
    ],
)
def test_differences_names_the_arm_that_lends_its_seed_variance(seed_counts, donor):
    [sentence] = findings.differences(differences(create_errors(**seed_counts), [("new", "old")]))
    assert sentence.startswith("new has a lower CER than old")
    assert re.findall(r"borrowed from (\w+)", sentence) == ([donor] if donor else [])


@pytest.mark.parametrize(
    ("seed_count", "subject"), [(3, "old, new is"), (1, "one old model, one new model is")]
)
def test_conclusion_keeps_contrasts_that_are_not_significant(seed_count, subject):
    errors = create_errors(new=seed_count, old=seed_count, other=seed_count)
    contrasts = {"cer": differences(errors, [("new", "old"), ("other", "old")])}
    assert f"{subject} significantly lower in CER" in findings.describe_contrast(
        contrasts, "new", "old", "Gain"
    )
    assert "not significantly different" in findings.describe_contrast(contrasts, "other", "old", "Gain")
    assert findings.describe_contrast(contrasts, "new", "other", "Gain") == ""
    summary = findings.summarize_contrasts(contrasts["cer"])
    assert "1 of 2" in summary and ": new < old." in summary and ("models" in summary) == (seed_count == 1)
    table = findings.tabulate_contrasts(contrasts)
    assert list(table.contrast) == ["new − old", "other − old"]
    assert [cell.endswith("*") for cell in table["CER, points"]] == [True, False]


@pytest.mark.parametrize(("margin", "verdict"), [(0.05, "they are equivalent"), (0.001, "not shown to be")])
def test_describe_contrast_states_a_planned_equivalence_test(margin, verdict):
    errors = create_errors(new=3, old=3, other=3)
    contrasts = {"cer": differences(errors, [("new", "old"), ("other", "old", margin)])}
    assert verdict in findings.describe_contrast(contrasts, "other", "old", "Rival")
    assert "equivalent" not in findings.describe_contrast(contrasts, "new", "old", "Gain")


def test_describe_data_efficiency_with_one_seed_gives_no_interval():
    row = {
        "scheme": "a",
        "baseline": "b",
        "measure": "cer",
        "worth": 1.2,
        "worth_low": 1.1,
        "worth_high": 1.3,
    }
    one_seed, three_seeds = findings.describe_data_efficiency(pd.DataFrame(row | {"seeds": [1, 3]}))
    assert "1.10" not in one_seed and "models" in one_seed and "1.10 to 1.30" in three_seeds


def read_committed_counts(directory):
    tables = []
    for path in sorted(directory.glob("*.csv")):
        arm, seed = re.match(r"(.+)-seed(\d+)-", path.name).groups()
        tables.append(pd.read_csv(path).assign(arm=arm, seed=int(seed)))
    return pd.concat(tables)


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", ["two seeds alone", "two seeds among other arms", "one seed against the rest"]
)
def test_claims_about_seeds_of_one_arm_are_false_alarms_in_at_most_5_percent_of_pairs(design):
    is_false_alarm = []
    for directory in sorted(FIGURES.glob("*/counts")):
        errors = read_committed_counts(directory)
        if errors.groupby("id").seed.nunique().max() == 1:  # with test parts, seeds share no sentence
            continue
        for arm, rows in errors.groupby("arm"):
            seeds = set(rows.seed)
            splits = [({first}, {second}) for first, second in combinations(seeds, 2)]
            if design == "one seed against the rest":
                splits = [({seed}, seeds - {seed}) for seed in seeds if len(seeds) > 1]
            other_arms = errors[(errors.arm != arm) & (design == "two seeds among other arms")]
            for split in splits:
                groups = [
                    rows[rows.seed.isin(part)].assign(arm=name)
                    for name, part in zip("AB", split, strict=True)
                ]
                table = pd.concat([*groups, other_arms])
                comparisons = {
                    name: differences(table, [("A", "B")], name) for name in findings.METRIC_LABELS
                }
                is_false_alarm.append(any(map(CLAIM.search, findings.describe_metrics(comparisons))))
    print(f"{design}: {sum(is_false_alarm)} of {len(is_false_alarm)} pairs")
    assert len(is_false_alarm) >= 50 and np.mean(is_false_alarm) <= 0.05
