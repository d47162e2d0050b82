"""The paper's analysis of a MOS test. The unit of analysis is a listener's mean rating of a system."""

import difflib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from pydantic_core import to_json

from saltlib.errors import SaltError
from saltlib.listening.ratings import Ratings
from saltlib.stats import listeners as statistics

MAX_SYSTEMS = 200
MAX_DIFFERENCES = 20_000_000  # listeners × pairs


@dataclass(frozen=True)
class Analysis:
    """The MOS of each system, the tests between systems, and a record of what was excluded."""

    ratings: pd.DataFrame
    mos: pd.DataFrame
    anova: dict[str, float]
    friedman: dict[str, float]
    pairs: pd.DataFrame
    excluded_listeners: dict[str, str]
    notes: list[str]
    is_stale: bool = False  # the run's audio has changed since it was rated

    @property
    def counts(self) -> str:
        """A phrase with the numbers of ratings, systems and listeners."""
        listener_count = self.ratings.listener.nunique()
        return f"{len(self.ratings):,} ratings of {len(self.mos)} systems by {listener_count} listeners"

    def describe(self) -> str:
        """Return `counts`, then a line per excluded listener and per note."""
        lines = [f"excluded: {listener} {reason}" for listener, reason in self.excluded_listeners.items()]
        return "\n".join([f"{self.counts}; {len(lines)} excluded by screening", *lines, *self.notes])

    def tabulate_tests(self) -> pd.DataFrame:
        """Return a row per omnibus test."""
        anova = self.anova
        friedman = self.friedman
        anova_columns = {name: anova[name] for name in ("p", "epsilon", "partial_eta_squared")}
        rows = [
            {"test": "Mauchly's W", "value": anova["mauchly_W"], "p": anova["mauchly_p"]},
            {"test": f"F({anova['df1']:g}, {anova['df2']:g})", "value": anova["F"], **anova_columns},
            {"test": f"Friedman's χ²({friedman['df']})", "value": friedman["chi2"], "p": friedman["p"]},
        ]
        return pd.DataFrame(rows).assign(listeners=anova["listeners"])

    def compute_distribution(self) -> pd.DataFrame:
        """Return each system's fraction of ratings at each score. Half points round up."""
        scores = (self.ratings.score + 0.5).astype(int)
        fractions = scores.groupby(self.ratings.system).value_counts(normalize=True)
        return fractions.sort_index().reset_index(name="share")

    def to_json(self, ensure_ascii: bool = False) -> str:
        """Return the report that `saltlib mos` prints, with NaN as null."""
        by_system = self.mos.set_index("system")
        report = {
            "mos": by_system.mos.to_dict(),
            "intervals": by_system.drop(columns="mos").to_dict("index"),
            "anova": pd.Series(self.anova, dtype=object).to_dict(),
            "friedman": pd.Series(self.friedman, dtype=object).to_dict(),
            "pairs": self.pairs.to_dict("records"),
            "screened": self.excluded_listeners,
            "notes": self.notes,
        }
        report = json.loads(to_json(report, inf_nan_mode="null"))
        return json.dumps(report, ensure_ascii=ensure_ascii, indent=1)


def analyze_ratings(ratings: Ratings, systems: Sequence[str] = ()) -> Analysis:
    """Return the analysis of `systems` in that order, or by default of all systems by descending MOS."""
    table = _select_systems(ratings.table, systems)
    means = table.groupby(["listener", "system"]).score.mean().unstack()
    mos = statistics.estimate_mos(means[list(systems)] if systems else means)
    if not systems:
        mos = mos.sort_values("mos", ascending=False, kind="stable", ignore_index=True)
    mos["ratings"] = mos.system.map(table.system.value_counts())
    means = means[mos.system]
    complete_means = means.dropna()
    pairs = statistics.compare_pairs(means)
    anova = statistics.run_anova(complete_means) | statistics.run_mauchly_test(complete_means)
    friedman = statistics.run_friedman_test(complete_means)

    scores = table.groupby("listener").score
    listeners_by_note = {
        "rated none of these systems": sorted(set(ratings.table.listener) - set(means.index)),
        "did not rate every system, so the MOS and the pairs are adjusted for listener bias, and the ANOVA "
        "and Friedman's test exclude them": list(means.index.difference(complete_means.index)),
        "gave one score to everything, and are included": list(
            means.index[(scores.nunique() == 1) & (scores.size() >= 10)]
        ),
    }
    notes = ratings.notes + [f"{note}: {', '.join(ids)}" for note, ids in listeners_by_note.items() if ids]
    unlinked_count = pairs.difference.isna().sum()
    if unlinked_count:
        notes.append(f"{unlinked_count} pairs cannot be compared: no chain of shared listeners links them")
    if pd.isna(anova["F"]):
        notes.append(
            f"there is no ANOVA: it needs two systems, and {statistics.MIN_LISTENERS} listeners "
            "who rated them all and did not agree exactly"
        )
    return Analysis(table, mos, anova, friedman, pairs, ratings.excluded_listeners, notes)


def _select_systems(table: pd.DataFrame, systems: Sequence[str]) -> pd.DataFrame:
    rated_systems = list(table.system.unique())
    for system in systems:
        if system not in rated_systems:
            matches = difflib.get_close_matches(system, rated_systems, 5, cutoff=0)
            raise SaltError(f"no one rated {system!r}; the closest system names are {', '.join(matches)}")
        if systems.count(system) > 1:
            raise SaltError(f"systems lists {system!r} twice")
    if systems:
        table = table[table.system.isin(systems)]
    system_count = table.system.nunique()
    listener_count = table.listener.nunique()
    if system_count > MAX_SYSTEMS or listener_count * math.comb(system_count, 2) > MAX_DIFFERENCES:
        raise SaltError(
            f"{system_count:,} systems and {listener_count:,} listeners exceed the limit of {MAX_SYSTEMS} "
            f"systems or {MAX_DIFFERENCES:,} listeners × pairs; select some with --systems"
        )
    return table
