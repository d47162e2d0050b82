"""Breakdowns of ASR errors by jamo slot and by sound change.

In these tables the column `said` is the reference pronunciation and `heard` is the hypothesis's.
"""

from collections.abc import Sequence

import pandas as pd

from saltlib.corpus.utterance import Utterance
from saltlib.evaluation.phone_errors import DELETED, UNCHANGED, find_syllable_errors, get_pronounced_syllables
from saltlib.stats.sentences import intervals
from saltlib.study.corpus_tables import add_share_column
from saltlib.text.g2p import SoundChange
from saltlib.text.hangul import split_syllable

SLOTS = ("onset", "vowel", "coda")
NO_CODA = "none"
NASAL_CODA = "nasal coda"


def align_syllables(errors: pd.DataFrame, utterances: Sequence[Utterance]) -> pd.DataFrame:
    """Return one row per arm, seed and reference syllable, with its hypothesis and its sound changes."""
    references = {
        utterance.id: get_pronounced_syllables(utterance.normalized_text) for utterance in utterances
    }
    if "misheard" not in errors:  # counts files store this column instead of the hypotheses
        errors = errors.assign(misheard=list(map(find_syllable_errors, errors.text, errors.heard)))
    rows = [
        (row.arm, row.seed, row.id, syllable, row.misheard.get(index, syllable), changes)
        for row in errors.itertuples()
        for index, (syllable, changes) in enumerate(references[row.id])
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "id", "said", "heard", "changes"])


def split_into_jamo(syllables: pd.DataFrame) -> pd.DataFrame:
    """Return `syllables` with one row per slot. Every jamo of a deleted syllable is `DELETED`."""
    decompositions = {
        syllable: (DELETED,) * 3 if syllable == DELETED else split_syllable(syllable)
        for syllable in {*syllables.said, *syllables.heard}
    }
    tables = []
    for index, slot in enumerate(SLOTS):
        jamo = {syllable: parts[index] or NO_CODA for syllable, parts in decompositions.items()}
        tables.append(
            syllables.assign(slot=slot, said=syllables.said.map(jamo), heard=syllables.heard.map(jamo))
        )
    table = pd.concat(tables, ignore_index=True)
    table.loc[(table.said == NO_CODA) & (table.heard == DELETED), "heard"] = NO_CODA
    return table


def confusions(syllables: pd.DataFrame) -> pd.DataFrame:
    """Return each jamo substitution's slot, said, heard, count, and share of the reference jamo's count."""
    counts = split_into_jamo(syllables).value_counts(["slot", "said", "heard"]).reset_index()
    table = add_share_column(counts, ["slot", "said"])
    return table[(table.said != table.heard) & (table.heard != DELETED)].reset_index(drop=True)


def by_slot(syllables: pd.DataFrame) -> pd.DataFrame:
    """Return each arm's jamo error rate in each slot, and on the nasal codas that SALT-N tags."""
    jamo = split_into_jamo(syllables)
    groups = pd.concat([jamo.rename(columns={"slot": "group"}), _select_nasal_codas(jamo)])
    return _compute_group_rates(groups, [*SLOTS, NASAL_CODA])


def nasal_coda_errors(syllables: pd.DataFrame) -> pd.DataFrame:
    """Return per-utterance error counts in which only nasal codas count as characters."""
    return _count_errors(_select_nasal_codas(split_into_jamo(syllables)))


def by_sound_change(syllables: pd.DataFrame) -> pd.DataFrame:
    """Return each arm's syllable error rate by sound change. A syllable counts under each of its changes."""
    groups = syllables.explode("changes").rename(columns={"changes": "group"})
    return _compute_group_rates(groups, [UNCHANGED, *SoundChange])


def select_examples(syllables: pd.DataFrame, hypotheses: pd.DataFrame, arm: str) -> pd.DataFrame:
    """Return one row of `hypotheses` per sound change, in which `arm` has an error on that change."""
    errors = syllables[(syllables.arm == arm) & (syllables.said != syllables.heard)].explode("changes")
    errors = errors[errors.changes != UNCHANGED].rename(columns={"heard": "heard_as", "changes": "change"})
    examples = errors.merge(hypotheses, on=["id", "seed"]).drop_duplicates("change")
    return examples[["change", "said", "heard_as", "text", "heard", "clip"]]


def _select_nasal_codas(jamo: pd.DataFrame) -> pd.DataFrame:
    return jamo[(jamo.slot == "coda") & jamo.said.isin(list("ㄴㅁㅇ"))].assign(group=NASAL_CODA)


def _count_errors(table: pd.DataFrame) -> pd.DataFrame:
    flagged = table.assign(is_error=table.said != table.heard)
    groups = flagged.groupby(["arm", "group", "seed", "id"], sort=False)
    return groups.is_error.agg(character_edits="sum", characters="size").reset_index()


def _compute_group_rates(table: pd.DataFrame, group_order: list[str]) -> pd.DataFrame:
    counts = _count_errors(table)
    rates = intervals(counts, ["arm", "group"], ["cer"]).set_index(["arm", "group"])
    sentences = counts.drop_duplicates(["arm", "group", "id"])  # each is read by one seed, or by all
    rates["occurrences"] = sentences.groupby(["arm", "group"]).characters.sum()
    rates = rates.rename(columns={"cer": "share", "cer_low": "low", "cer_high": "high"}).reset_index()
    return rates.sort_values("group", key=lambda groups: groups.map(group_order.index), kind="stable")
