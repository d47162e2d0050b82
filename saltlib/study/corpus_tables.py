"""Tables of corpus statistics."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from saltlib.text.hangul import is_syllable, split_syllable
from saltlib.tokenization.corpus_text import CorpusText


def token_frequencies(text: CorpusText, names: Iterable[str]) -> pd.DataFrame:
    """Return scheme, token, count and share for the schemes in `names`, most frequent token first."""
    rows = [
        (name, token, count) for name in names for (token,), count in text.count_ngrams(name).most_common()
    ]
    return add_share_column(pd.DataFrame(rows, columns=["scheme", "token", "count"]), "scheme")


def coda_frequencies(text: CorpusText) -> pd.DataFrame:
    """Return form (`written` or `spoken`), coda, count and share."""
    rows = []
    for form, sentences in [("written", text.normalized_texts), ("spoken", text.pronunciations)]:
        codas = Counter(split_syllable(syllable)[2] for syllable in filter(is_syllable, "".join(sentences)))
        rows += [(form, coda, count) for coda, count in codas.most_common() if coda]
    return add_share_column(pd.DataFrame(rows, columns=["form", "coda", "count"]), "form")


def durations(text: CorpusText) -> pd.DataFrame:
    """Return utterance counts in half-second bins, using the transcript's duration where audio is absent."""
    rows = [
        ("recording present", row.seconds) if row.audio else ("transcript only", row.listed_seconds)
        for row in text.corpus.utterances
    ]
    table = pd.DataFrame(rows, columns=["source", "seconds"]).astype({"seconds": float})
    table["seconds"] = table["seconds"] // 0.5 * 0.5
    return table.value_counts(dropna=False).sort_index().reset_index(name="utterances")


def add_share_column(table: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    """Return `table` with `share`, each row's `count` as a fraction of its group's total."""
    return table.assign(share=table["count"] / table.groupby(by)["count"].transform("sum"))
