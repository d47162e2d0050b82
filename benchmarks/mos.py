"""`saltlib mos` timed against plain pingouin, and a calibration check of the simulated listeners.

    python benchmarks/mos.py [RATINGS.csv] [--tests N]

Both are timed as whole commands, imports included, and both run the t-tests and the rank-based tests.
"""

import argparse
import json
import os
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pingouin


def analyze_with_pingouin(path):
    table = (
        pd.read_csv(path).groupby(["listener", "system"], as_index=False).score.mean().round({"score": 12})
    )
    design = {"data": table, "dv": "score", "within": "system", "subject": "listener"}
    anova = pingouin.rm_anova(**design, correction=True).iloc[0]
    pairs = pingouin.pairwise_tests(**design, padjust="holm")
    means = table.pivot(index="listener", columns="system", values="score")
    wilcoxon_p = [
        pingouin.wilcoxon((means[a] - means[b]).round(9)).p_val.item() for a, b in combinations(means, 2)
    ]
    pairs = pairs.rename(columns={"A": "a", "B": "b", "T": "t", "p_corr": "p_holm"})
    return {
        "mos": means.mean().to_dict(),
        "anova": {"F": anova.F, "epsilon": anova.eps, "p": anova.p_GG_corr},
        "friedman": {"chi2": pingouin.friedman(**design).Q.item()},
        "pairs": pairs.assign(wilcoxon_p_holm=pingouin.multicomp(wilcoxon_p, method="holm")[1]).to_dict(
            "records"
        ),
    }


def flatten_report(report):
    pairs = sorted(report["pairs"], key=lambda pair: sorted([pair["a"], pair["b"]]))
    return [
        *(mos for _, mos in sorted(report["mos"].items())),
        *(report["anova"][name] for name in ("F", "epsilon", "p")),
        report["friedman"]["chi2"],
        *(abs(pair[name]) for pair in pairs for name in ("t", "p_holm", "wilcoxon_p_holm")),
    ]


def estimate_deviations(ratings):
    """Return the standard deviations of listener bias, listener × system interaction and rating noise."""
    cells = ratings.groupby(["listener", "system"]).score
    noise = (cells.var() * (cells.size() - 1)).sum() / (cells.size() - 1).sum()
    means = cells.mean().unstack()
    centered = means - means.mean()
    residual_variance = centered.sub(centered.mean(axis=1), axis=0).var().sum() / (means.shape[1] - 1)
    bias_variance = centered.mean(axis=1).var() - residual_variance / means.shape[1]
    return np.sqrt(
        pd.Series(
            {
                "bias": bias_variance,
                "interaction": residual_variance - noise * (1 / cells.size()).mean(),
                "noise": noise,
            }
        )
    )


def main(path, test_count):
    from common import describe_hardware, time_call

    from saltlib.listening.simulation import Panel, listeners_needed

    commands = {"pingouin": [__file__, "--plain"], "saltlib": ["-m", "saltlib", "mos"]}
    reports = {}
    seconds = {}
    for name, command in commands.items():
        output, seconds[name] = time_call(subprocess.check_output, [sys.executable, *command, path])
        reports[name] = flatten_report(json.loads(output))
        print(f"{name}: {seconds[name]:.1f} s, {seconds['pingouin'] / seconds[name]:.1f} times as fast")
    max_difference = np.abs(np.subtract(*reports.values())).max()
    value_count = len(reports["saltlib"])
    print(f"{describe_hardware()}\nLargest difference of {value_count:,} values: {max_difference:.1e}\n")
    panel = Panel()
    deviations = {
        "real": estimate_deviations(pd.read_csv(path)),
        "simulated": estimate_deviations(panel.simulate_ratings([3.0] * 5, 2000).table),
    }
    print(pd.DataFrame(deviations).round(2), end="\n\n")
    print(f"{test_count} simulated tests of five systems; 27 listeners where none differ")
    print(panel.estimate_false_positive_rates(27, test_count=test_count).round(3).to_string(index=False))
    print(
        listeners_needed(panel.estimate_power([0.1, 0.3, 0.5], test_count=test_count))
        .round(3)
        .to_string(index=False)
    )


data = Path(os.environ.get("SALT_TEST_DATA", "../shared/data"))
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("ratings", nargs="?", default=data / "ratings/vcc2020_naturalness.csv")
parser.add_argument("--tests", type=int, default=2000)
parser.add_argument("--plain", action="store_true", help="only print pingouin's JSON")
arguments = parser.parse_args()
if arguments.plain:
    print(json.dumps(analyze_with_pingouin(arguments.ratings)))
else:
    main(arguments.ratings, arguments.tests)
