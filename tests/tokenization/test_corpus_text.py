import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltlib import SaltError, Scheme, tokenize
from saltlib.corpus.practice import practice_sentences
from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.text.schemes import to_scheme
from saltlib.text.statistics import (
    SEARCH_TAGS,
    build_subset_scheme,
    compute_renyi_efficiency,
    get_subset_tags,
)
from saltlib.tokenization.corpus_text import CorpusText

HALF_TAGGED = Scheme(arbitrary={"ㄴ": 0.5, "ㅁ": 0.5, "ㅇ": 0.5})
hangul = st.text(st.characters(min_codepoint=0xAC00, max_codepoint=0xD7A3) | st.sampled_from(" ,.난만영"))


@pytest.fixture(scope="module")
def text():
    utterances = [Utterance(str(row), text, "") for row, text in enumerate(practice_sentences())]
    return CorpusText(
        Corpus("practice", utterances), {name: name for name in ("salt-n", "control")}, "standard"
    )


@pytest.mark.slow
def test_control_matches_salt_n_counts_and_efficiency(text):
    salt_n = text.count_ngrams("salt-n")
    control = text.count_ngrams("control")
    for jamo in "ㄴㅁㅇ":
        assert control[jamo + "ˣ",] == pytest.approx(salt_n[jamo + "ᶜ",], rel=0.02)
    assert compute_renyi_efficiency(control.values()) == pytest.approx(
        compute_renyi_efficiency(salt_n.values()), abs=3e-4
    )


@pytest.mark.slow
def test_control_tags_are_independent_of_position(text):
    pairs = [
        pair
        for sentence in practice_sentences()
        for pair in zip(
            tokenize(sentence, "salt-n"), tokenize(sentence, text.schemes["control"]), strict=True
        )
    ]
    for jamo in "ㄴㅁㅇ":
        onsets = [len(control) - 1 for token, control in pairs if token == jamo]
        codas = [len(control) - 1 for token, control in pairs if token == jamo + "ᶜ"]
        assert sum(onsets) / len(onsets) == pytest.approx(sum(codas) / len(codas), abs=0.07)


@pytest.mark.parametrize("word", ["남녀노소", "농민만", "언니는", "명언만"])
def test_arbitrary_tags_are_independent_of_context(word):
    isolated = tokenize(word, HALF_TAGGED)
    assert tokenize(f'그 "{word}"!', HALF_TAGGED)[4:-2] == isolated
    assert tokenize(f"{word} 가자", HALF_TAGGED)[: len(isolated)] == isolated


def test_arbitrary_tags_are_stable_under_cross_word_changes():
    assert tokenize("남녀노소만밥 먹자", HALF_TAGGED)[:14] == tokenize("남녀노소만밥", HALF_TAGGED)[:14]


@given(hangul)
def test_arbitrary_tags_refine_phoneme(text):
    tokens = tokenize(text, HALF_TAGGED)
    assert [token[0] for token in tokens] == tokenize(text, "phoneme")
    assert set(tokens) <= set(HALF_TAGGED.vocabulary)


@pytest.mark.parametrize(
    "scheme", [{"arbitrary": "ㄴ"}, {"arbitrary": {"ㅏ": 0.5}}, {"arbitrary": {"ㄴ": 2}}]
)
def test_scheme_rejects_invalid_fractions(scheme):
    with pytest.raises(SaltError, match="arbitrary must map consonants"):
        to_scheme(scheme)


@pytest.mark.slow
def test_tag_search_matches_retokenization(text):
    assert len(SEARCH_TAGS) == 16 and len(text.search.efficiency) == 65_536
    for subset_index in [0, 65_535, text.search.best, *random.Random(0).sample(range(65_536), 5)]:
        counts = text.count_scheme_ngrams(build_subset_scheme(subset_index))
        assert {token for (token,) in counts if token[1:]} == set(get_subset_tags(subset_index))
        assert text.search.vocabulary[subset_index] == len(counts)
        assert text.search.efficiency[subset_index] == pytest.approx(
            compute_renyi_efficiency(counts.values())
        )
    assert text.resolve("searched") == build_subset_scheme(text.search.best)
