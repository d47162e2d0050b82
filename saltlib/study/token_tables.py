"""Tables of the front end's stages, and of each scheme's tokens and vocabulary."""

from collections.abc import Callable, Mapping

import pandas as pd
from pandas.io.formats.style import Styler

from saltlib.corpus.practice import practice_sentences
from saltlib.study.corpus_tables import add_share_column
from saltlib.study.report import style_table
from saltlib.text import normalize, pronounce, tokenize
from saltlib.text.explanation import render_tokens_html
from saltlib.text.hangul import PRONOUNCED_CODAS, PUNCTUATION, split_syllable
from saltlib.text.schemes import SchemeLike, to_scheme
from saltlib.text.statistics import count_ngrams
from saltlib.text.token_parts import align_to_phonemes, sounds

MAX_LISTED_TOKENS = 20
SAMPLE_SENTENCE_COUNT = 200
Tokenizer = Callable[[str], list[str]]  # a notebook's own function of pronounced text
Schemes = Mapping[str, SchemeLike | Tokenizer]
Lexicon = Mapping[str, str] | None


def stages(text: str, g2p: str, lexicon: Lexicon = None) -> pd.DataFrame:
    """Return the raw text, normalized text and pronunciation of `text`."""
    forms = {
        "written": text,
        "normalised": normalize(text, lexicon),
        "pronounced": pronounce(text, g2p, lexicon),
    }
    return pd.DataFrame(forms.items(), columns=["stage", "text"])


def tokens(text: str, schemes: Schemes, g2p: str, lexicon: Lexicon = None) -> Styler:
    """Return a table of the tokens of `text` in each scheme, aligned by phoneme, with ␣ for space."""
    phonemes = tokenize(text, "phoneme", g2p, lexicon)
    rows = []
    for name, scheme in schemes.items():
        scheme_tokens = _apply_scheme(text, scheme, g2p, lexicon)
        columns = align_to_phonemes(scheme_tokens, phonemes)
        cells: list[list[str]] = [[] for _ in phonemes]
        phone_index = 0
        for token in scheme_tokens:
            cells[columns[phone_index]].append(token)
            phone_index += len(sounds(token))
        rows.append([name, *cells])
    table = pd.DataFrame(rows).rename(columns=str)
    styler = style_token_table(table, *table.columns[1:]).hide(axis="columns")
    rules = {"td": "padding: 0.3em 0.15em; white-space: nowrap", "td > span": "margin-right: 0 !important"}
    styles = [{"selector": selector, "props": props} for selector, props in rules.items()]
    return styler.set_table_styles(styles, overwrite=False)


def vocabularies(schemes: Schemes) -> Styler:
    """Return each scheme's vocabulary size without punctuation, and its tokens beyond `phoneme`."""
    phoneme_vocabulary = set(to_scheme("phoneme").vocabulary)
    rows = []
    for name, scheme in schemes.items():
        all_tokens = (
            scheme(_list_pronounced_syllables()) if callable(scheme) else to_scheme(scheme).vocabulary
        )
        vocabulary = [token for token in dict.fromkeys(all_tokens) if token not in PUNCTUATION]
        extra_tokens = [token for token in vocabulary if token not in phoneme_vocabulary]
        if len(extra_tokens) > MAX_LISTED_TOKENS:
            extra_tokens[MAX_LISTED_TOKENS:] = ["…"]
        rows.append((name, len(vocabulary), extra_tokens))
    columns = ["scheme", "possible tokens", "beyond phoneme"]
    return style_token_table(pd.DataFrame(rows, columns=columns), columns[-1])


def count_sample_tokens(schemes: Schemes, g2p: str, lexicon: Lexicon = None) -> pd.DataFrame:
    """Return scheme, token, count and share over 200 of the project's model-written sentences."""
    sentences = practice_sentences()[:SAMPLE_SENTENCE_COUNT]
    rows = []
    for name, scheme in schemes.items():
        counts = count_ngrams(_apply_scheme(text, scheme, g2p, lexicon) for text in sentences)
        rows += [(name, token, count) for (token,), count in counts.most_common()]
    return add_share_column(pd.DataFrame(rows, columns=["scheme", "token", "count"]), "scheme")


def _apply_scheme(text: str, scheme: SchemeLike | Tokenizer, g2p: str, lexicon: Lexicon) -> list[str]:
    return scheme(pronounce(text, g2p, lexicon)) if callable(scheme) else tokenize(text, scheme, g2p, lexicon)


def _list_pronounced_syllables() -> str:
    syllables = map(chr, range(ord("가"), ord("힣") + 1))
    return "".join(syllable for syllable in syllables if split_syllable(syllable)[2] in PRONOUNCED_CODAS)


def style_token_table(table: pd.DataFrame, *token_columns: str) -> Styler:
    """Return `table` styled for display, where each cell of `token_columns` is a list of tokens."""
    return style_table(table).format(render_tokens_html, list(token_columns))
