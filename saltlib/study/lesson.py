"""Tables, charts and self-checks for the phonology lesson. Needs no corpus and no download."""

import html
from collections.abc import Iterable, Mapping

import ipywidgets
import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, display
from pandas.io.formats.style import Styler

from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.errors import SaltError
from saltlib.study import corpus_plots, corpus_tables
from saltlib.study.exercises import parse_answer_tokens
from saltlib.study.report import render_audio_players
from saltlib.study.style import apply_plot_style
from saltlib.study.token_tables import style_token_table
from saltlib.text import explain, ipa, pronounce, tokenize
from saltlib.text.data import load_word_list
from saltlib.text.hangul import is_syllable, split_syllable
from saltlib.text.pronunciation import CODA_SOUNDS as CODA_SOUNDS
from saltlib.text.pronunciation import DEFAULT_ENGINE
from saltlib.text.pronunciation import ONSET_SOUNDS as ONSET_SOUNDS
from saltlib.text.pronunciation import VOWEL_SOUNDS as VOWEL_SOUNDS
from saltlib.text.schemes import Scheme, SchemeLike
from saltlib.text.token_parts import split_tags
from saltlib.tokenization.corpus_text import CorpusText

MAX_BOX_CHARACTERS = 200
VOICING = "ㄱㄷㅂㅈ -> +v / voiced _ vowel"  # the answer to an exercise, so it is not in the notebook
_BALANCE_TITLES = {
    "vocabulary": "tokens",
    "rare": "seen under 10 times",
    "gini": "Gini",
    "renyi_efficiency": "Rényi efficiency",
}
Schemes = Mapping[str, SchemeLike] | Iterable[str]  # schemes by name, or names of built-in schemes


def tabulate_ipa(phones: Mapping[str, str]) -> pd.DataFrame:
    """Return a one-row table of each jamo's IPA symbol."""
    return pd.DataFrame({jamo: [phone or "silent"] for jamo, phone in phones.items()}, index=["IPA"])


def tabulate_jamo(word: str) -> pd.DataFrame:
    """Return the onset, vowel and coda of each syllable of `word`."""
    syllables = [syllable for syllable in word if is_syllable(syllable)]
    return pd.DataFrame(map(split_syllable, syllables), index=syllables, columns=["onset", "vowel", "coda"])


def tabulate_pronunciations(meanings: Mapping[str, str]) -> pd.DataFrame:
    """Return each word's meaning, pronunciation and IPA, and the pronunciation rules that apply to it."""
    rows = []
    for word, meaning in meanings.items():
        rules = ", ".join(change.rule for change in explain(word).changes)
        rows.append((meaning, pronounce(word), ipa(word), rules))
    return pd.DataFrame(rows, index=list(meanings), columns=["meaning", "said", "IPA", "rules"])


def listen(*texts: str) -> HTML:
    """Return an audio player for each text, synthesized with the bundled voice."""
    from saltlib.synthesis.synthesizer import speak

    labels = [f"{text} [{pronounce(text)}] {ipa(text)}" for text in texts]
    return render_audio_players(dict(zip(labels, speak(texts), strict=True)))


def show_text_box(text: str) -> None:
    """Display a text box whose contents are synthesized, transcribed to IPA and explained on each edit."""
    text_box = ipywidgets.Text(layout={"width": "95%"})
    output = ipywidgets.HTML()

    def update_output(_: object) -> None:
        if len(text_box.value) > MAX_BOX_CHARACTERS:
            output.value = f"The box takes {MAX_BOX_CHARACTERS} characters, since it speaks as you type."
            return
        try:
            explanation = explain(text_box.value)
            output.value = listen(text_box.value).data + explanation._repr_html_() if explanation.ipa else ""
        except SaltError as error:
            output.value = html.escape(str(error))

    text_box.observe(update_output, "value")
    text_box.value = text
    mime_bundle = ipywidgets.VBox([text_box, output])._repr_mimebundle_()
    display({**mime_bundle, "text/plain": "(A text box appears here when you run the notebook.)"}, raw=True)


def check(answer: object, expected: str | Iterable[str]) -> None:
    """Print whether `answer` matches `expected`, and otherwise a hint at the first mismatch."""
    answer_tokens = parse_answer_tokens(answer)
    expected_tokens = parse_answer_tokens("".join(expected))
    pairs = zip(answer_tokens, expected_tokens, strict=False)
    mismatch = next((pair for pair in pairs if pair[0] != pair[1]), None)
    if not answer_tokens:
        print("Not answered yet: type your answer between the quotes, and run the cell again.")
    elif answer_tokens == expected_tokens:
        print("Right!")
    elif mismatch is None:
        print("Not quite: check the length.")
    elif mismatch[0][0] == mismatch[1][0]:
        print(f"Not quite: think again about whether {mismatch[0][0]} has a tag there, and which.")
    else:
        print(f"Not quite: look again at {mismatch[0][0]}.")


def tokens(words: Iterable[str], schemes: Schemes) -> Styler:
    """Return a table of each word's IPA and its tokens in each scheme."""
    schemes = _to_mapping(schemes)
    rows = [(word, ipa(word), *(tokenize(word, scheme) for scheme in schemes.values())) for word in words]
    return style_token_table(pd.DataFrame(rows, columns=["word", "IPA", *schemes]), *schemes)


def check_rule(rule: str, expected: str, words: list[str]) -> Styler | None:
    """Print whether `rule` tags the same tokens of `words` as `expected`, and return its token table."""
    if not rule.strip():
        check("", "")
        return None
    try:
        scheme = Scheme(rules=rule)
    except SaltError as error:
        print(f"Not quite: {error}")
        return None
    mismatches = [word for word in words if _flag_tags(word, scheme) != _flag_tags(word, expected)]
    if not _is_tag_only(scheme, " ".join(words)):
        print("Not quite: add a tag such as +v, and do not replace or delete a letter.")
    else:
        print(f"Not quite: compare your tokens for {mismatches[0]} with its IPA." if mismatches else "Right!")
    return tokens(words, {"yours": scheme})


def _flag_tags(word: str, scheme: SchemeLike) -> list[bool]:
    """Return, for each token of `word`, whether `scheme` tags it."""
    return [bool(split_tags(token)[1]) for token in tokenize(word, scheme)]


def _is_tag_only(scheme: SchemeLike, text: str) -> bool:
    """Return whether removing the tags of `scheme` from `text` gives the tokens of `phoneme`."""
    return [split_tags(token)[0] for token in tokenize(text, scheme)] == tokenize(text, "phoneme")


def check_design(scheme: SchemeLike) -> pd.DataFrame:
    """Print whether `scheme` beats salt-n's efficiency with no more tags, and return their `balance`."""
    table = balance({"salt-n": "salt-n", "mine": scheme})
    efficiency = table["Rényi efficiency"]
    extra_token_count = table.tokens["mine"] - table.tokens["salt-n"]
    if not _is_tag_only(scheme, " ".join(load_word_list("lesson"))):
        print("Not yet: use only tags. Replacing or deleting a letter loses information that a model needs.")
    elif extra_token_count > 0:
        print(
            f"Not yet: too many tokens. Yours has {extra_token_count} more than salt-n, so take a tag away."
        )
    elif efficiency["mine"] <= efficiency["salt-n"]:
        print("Not yet: few enough tokens, but not more even. Which tall bars are also codas?")
    else:
        print("You beat salt-n!")
    return table


def _to_mapping(schemes: Schemes) -> Mapping[str, SchemeLike]:
    return schemes if isinstance(schemes, Mapping) else {name: name for name in schemes}


def _load_lesson_text(schemes: Schemes) -> CorpusText:
    utterance = Utterance("lesson", " ".join(load_word_list("lesson")), "lesson.txt")
    return CorpusText(Corpus("lesson", [utterance]), _to_mapping(schemes), DEFAULT_ENGINE)


def balance(schemes: Schemes) -> pd.DataFrame:
    """Return each scheme's token balance statistics on the lesson's text."""
    text = _load_lesson_text(schemes)
    table = text.compute_balance([1]).set_index("scheme").rename_axis(None)
    table["rare"] = [sum(count < 10 for count in text.count_ngrams(name).values()) for name in table.index]
    return table[list(_BALANCE_TITLES)].rename(columns=_BALANCE_TITLES).round(3)


def plot_counts(*schemes: str) -> None:
    """Display each scheme's token frequencies on the lesson's text."""
    apply_plot_style()
    frequencies = corpus_tables.token_frequencies(_load_lesson_text(schemes), schemes)
    figure = corpus_plots.token_frequencies(frequencies)
    figure.suptitle(f"Tokens in the lesson's text of {len(load_word_list('lesson'))} words")
    plt.show()
