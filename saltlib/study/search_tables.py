"""Tables of the search over tag subsets, the acoustic ranking and the control scheme."""

import pandas as pd

from saltlib.study.notebook import StudyContext
from saltlib.text.schemes import Scheme
from saltlib.text.statistics import compute_renyi_efficiency, get_subset_tags
from saltlib.tokenization.corpus_text import CorpusText


def frontier(text: CorpusText) -> pd.DataFrame:
    """Return, for each vocabulary size, the number of subsets, their efficiency range and the best one."""
    subsets = pd.DataFrame({"vocabulary": text.search.vocabulary, "efficiency": text.search.efficiency})
    table = subsets.groupby("vocabulary").efficiency.agg(
        subsets="size", lowest="min", median="median", highest="max", best_tags="idxmax"
    )
    table["best_tags"] = [" ".join(get_subset_tags(bitmask)) for bitmask in table.best_tags]
    return table.reset_index()


def named_schemes(study: StudyContext) -> pd.DataFrame:
    """Return the token balance of the paper's schemes, and of the arms that differ only in their scheme."""
    excluded_arms = {arm.name for arm in study.profile.arms if not arm.is_scheme_only}
    table = study.text.compute_balance([1]).drop(columns="n")
    return table[~table.scheme.isin(excluded_arms)]


def acoustic_findings(ranking: pd.DataFrame, scheme: Scheme) -> list[str]:
    """Return two sentences that summarize an acoustic `ranking` and the `scheme` selected from it."""
    nasals = ranking[ranking.kind == "nasal coda"]
    control = ranking[ranking.kind == "control"]
    ranks = (
        ", ".join(f"{jamo} is number {index + 1}" for index, jamo in nasals.letter.items()) or "none occurs"
    )
    return [
        f"The recordings select {scheme.describe() if scheme.rules else 'no split'}.",
        f"Among {len(ranking)} splits, SALT-N's nasal codas gain {nasals.gain.sum():.1f} nats per 100 phones "
        f"({ranks}), and random tags gain {control.gain.sum():.1f}.",
    ]


def nasal_counts(text: CorpusText) -> pd.DataFrame:
    """Return the tagged and untagged counts of each nasal, and the efficiency, of SALT-N and `control`."""
    rows = []
    for name in ("salt-n", "control"):
        counts = text.count_scheme_ngrams(text.resolve(name))
        nasals = {
            token[0] + (" tagged" if token[1:] else " plain"): count
            for (token,), count in sorted(counts.items())
            if token[0] in "ㄴㅁㅇ"
        }
        rows.append({"scheme": name, **nasals, "renyi_efficiency": compute_renyi_efficiency(counts.values())})
    return pd.DataFrame(rows)
