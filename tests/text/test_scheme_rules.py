import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from saltlib import SaltError, Scheme, ipa, normalize, pronounce, tokenize
from saltlib.corpus.practice import practice_sentences
from saltlib.text.hangul import PUNCTUATION
from saltlib.text.scheme_rules import CLASSES
from saltlib.text.schemes import to_scheme
from saltlib.text.token_parts import align_to_phonemes, find_fallback_token, get_base_jamo, sounds, split_tags
from saltlib.text.tokenizer import fit_scheme

SYLLABLES = st.characters(min_codepoint=0xAC00, max_codepoint=0xD7A3)
TEXTS = st.text(SYLLABLES | st.sampled_from("  .,'\"아이옷안니다"), max_size=16)
TARGETS = st.sampled_from([*CLASSES, "ㄴㅁ", "ㅇ", "ㅐㅔ", "ㄹ"])
CONTEXTS = st.lists(TARGETS | st.sampled_from(["#", "[coda nasal]", "{ㄹ #}"]), max_size=2).map(" ".join)


def build_rules_strategy(results):
    def format_rule(target, result, left, right):
        return f"{target} -> {result}" + (f" / {left} _ {right}" if left or right else "")

    return st.lists(st.builds(format_rule, TARGETS, st.sampled_from(results), CONTEXTS, CONTEXTS), max_size=4)


@pytest.fixture(scope="module")
def fitted_schemes():
    sentences = [(pronounce(text), normalize(text)) for text in practice_sentences()[:60]]
    return {
        name: fit_scheme(to_scheme(name), sentences, for_training=True) for name in ("syllable", "bpe-120")
    }


@pytest.mark.parametrize(
    ("text", "scheme", "tokens"),
    [
        ("고기 가게", "ㄱㄷㅂㅈ -> +v / voiced _ vowel", "ㄱ ㅗ ㄱᵛ ㅣ ␣ ㄱ ㅏ ㄱᵛ ㅔ"),
        ("옷 안", "ㄱ, ㄷ → ɡ d / V _ V", "ㅇ ㅗ ␣ d ㅏ ㄴ"),
        ("라일락", ["ㄹ -> ɾ / {vowel #} _ vowel", "ㄹ -> l"], "ɾ ㅏ ㅇ ㅣ l l ㅏ ㄱ"),
        ("아이", "ㅣ -> +h / vowel _", "ㅇ ㅏ ㅇ ㅣʰ"),
        ("아가", "ㅏ -> +o / silent _", "ㅇ ㅏᵒ ㄱ ㅏ"),
        ("양", "nasal -> N", "ㅇ ㅑ N"),
        ("걔네", "ㅐㅒ -> ㅔㅖ", "ㄱ ㅖ ㄴ ㅔ"),
        ("개", "ㅐ -> ㅔ; ㅔ -> ㅣ", "ㄱ ㅔ"),
        ("난 난.", "final ㄴ -> +f; coda ㄴ -> +c / _ # nasal", "ㄴ ㅏ ㄴᶠᶜ ␣ ㄴ ㅏ ㄴᶠ ."),
        ("안내", "ㄴ -> +g / [coda nasal] _", "ㅇ ㅏ ㄴ ㄴᵍ ㅐ"),
        ("하하", "ㅎ -> ∅ / V _; ㅎ -> +x", "ㅎˣ ㅏ ㅏ"),
        ("값", {"rules": ["coda \u11b9 -> ㅂ"], "pronounced": False}, "ㄱ ㅏ ㅂ"),
        ("영어", "no-silent", "ㅕ ㅇ ㅓ"),
        ("닭이", "positional", "ㄷ ㅏ ㄺᶜ ㅇ ㅣ"),
        ("국물, 밥", "syllable", "궁 물 , ␣ 밥"),
        ("고기 차요?", "ipa", "k o ɡ i ␣ tɕʰ a jo ?"),
    ],
)
def test_tokenize_matches_expected_for_rules(text, scheme, tokens):
    assert tokenize(text, scheme) == [token.replace("␣", " ") for token in tokens.split()]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("ㄴ +c", "one arrow"),
        ("-> +c", "before the arrow"),
        ("ㄴ ->", "after the arrow"),
        ("ㄴ -> +c / vowel", "one _"),
        ("ㄴ -> +c / _", "one _"),
        ("nasel -> +c", "did you mean nasal"),
        ("나 -> +c", "neither jamo nor a class"),
        ("coda ㅅ -> +c", "not a pronounced coda"),
        ("coda ㅏ -> +c", "ㅏ is never coda"),
        ("nasal stop -> +c", "no jamo is"),
        ("initial coda -> +c", "no word starts"),
        ("ㄱ -> voiced", r"write \+voiced"),
        ("ㄱㄷㅂ -> g d", "one for each"),
        ("ㄱ -> [+voice]", "cannot be a token"),
        ("ㄱ -> +V", "lowercase letters"),
        ("ㄱ -> +v / [nasal _", "unmatched"),
        ({"ㄱ": "g"}, "in quotes"),
    ],
)
def test_scheme_names_invalid_rule(rule, message):
    with pytest.raises(SaltError, match=f"rule 2, .*{message}"):
        Scheme(rules=["ㅐ -> ㅔ", rule])


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        ("bpe", "fitted to a corpus"),
        ("acoustic", "fitted to a corpus"),
        ("bpe-10", "size of bpe"),
        ({"units": "word"}, "units must be one of"),
        ({"units": "ipa", "coda": "ㄴ"}, "only one of these"),
        ({"size": 100}, "units: bpe"),
        ([f"ㄴ -> +{n} / V _" for n in range(40)], "over 512 tokens"),
    ],
)
def test_tokenize_rejects_invalid_scheme(scheme, message):
    with pytest.raises(SaltError, match=message):
        tokenize("가", scheme)


@given(
    st.lists(st.sampled_from([*"ㄴㅏ_/#[]{}+,;∅v가\\^", "->", "coda", "final", " "]), max_size=12).map(
        "".join
    )
)
def test_random_rule_parses_or_raises_salt_error(text):
    for rule in (text, f"ㄴ -> {text}", f"ㄴ -> +c / {text} _ V"):
        try:
            scheme = Scheme(rules=rule)
        except SaltError:
            continue
        assert set(tokenize("안나", scheme)) <= set(scheme.vocabulary)


@given(TEXTS)
def test_jamo_sets_are_equivalent_to_rules(text):
    spec = ["initial ㄱㄷㅂㅈ -> +i", "ㄴㄹㅅㅆㅎ onset -> +j / _ i-or-y", "coda -> +c"]
    assert tokenize(text, spec) == tokenize(text, "salt-vcp")


@given(TEXTS, build_rules_strategy(["+a", "+bc"]))
def test_split_tags_recovers_phoneme(text, spec):
    assert [split_tags(token)[0] for token in tokenize(text, spec)] == tokenize(text, "phoneme")


@given(
    TEXTS,
    build_rules_strategy(["+a", "+b", "∅", "ㅔ", "ɾ"]) | st.sampled_from(["ipa", "positional", "no-silent"]),
)
@pytest.mark.slow
def test_tokens_are_in_vocabulary_and_aligned(text, spec):
    scheme = to_scheme(spec)
    phonemes = tokenize(text, "phoneme")
    tokens = tokenize(text, scheme)
    vocabulary = scheme.vocabulary
    assert set(tokens) <= set(vocabulary) and len(set(vocabulary)) == len(vocabulary)
    assert to_scheme(json.loads(json.dumps(scheme.to_dict()))) == scheme
    indices = align_to_phonemes(tokens, phonemes)
    assert (
        len(indices) == len(tokens)
        and indices == sorted(indices)
        and set(indices) <= set(range(len(phonemes)))
    )


@given(TEXTS)
def test_ipa_tokens_concatenate_to_transcription(text):
    phones = [token for token in tokenize(text, "ipa") if token not in PUNCTUATION]
    assert "".join(phones) == ipa(text).replace(".", "").replace(" ", "")


@given(TEXTS, st.sampled_from(["syllable", "bpe-120"]))
def test_fallback_preserves_phones(fitted_schemes, text, name):
    tokens = tokenize(text, fitted_schemes[name])
    assert set(tokens) <= set(fitted_schemes[name].vocabulary)
    assert [phone for token in tokens for phone in sounds(token)] == tokenize(text, "phoneme")


def test_fitted_tokens_occur_in_training_text(fitted_schemes):
    for scheme in fitted_schemes.values():
        training_tokens = {token for text in practice_sentences()[:60] for token in tokenize(text, scheme)}
        assert len(scheme.known) > 40 and training_tokens >= set(scheme.known)
    assert len(fitted_schemes["bpe-120"].vocabulary) <= 120 + len(PUNCTUATION)
    assert tokenize("다 뷁", fitted_schemes["syllable"]) == ["다", " ", "ㅂ", "ㅞ", "ㄱ"]


def test_find_fallback_token_returns_base_form():
    assert [find_fallback_token(token, {"h", "ㄴ", "kʰ"}) for token in ("ç", "ㄴᶜ", "ɲ", "kʰ", "ja")] == [
        "h",
        "ㄴ",
        "ㄴ",
        "kʰ",
        None,
    ]
    assert get_base_jamo("kʰ") == "ㅋ" and get_base_jamo("ㄴㅏ") == "ㄴㅏ"
