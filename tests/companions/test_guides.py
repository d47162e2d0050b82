import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import saltlib
from saltlib.companions.speech_tokens.guide_format import (
    THRESHOLD,
    extract_syllables,
    read_guides,
    write_guides,
)
from saltlib.companions.speech_tokens.guides import build_guide
from saltlib.corpus.practice import generate_hard_sentences, load_slot_values, load_templates

PARTS = [
    "3",
    "12,000",
    "2.5",
    "3:30",
    "TV",
    "coffee",
    "%",
    "$",
    "韓國",
    "국물",
    "명",
    "이",
    " ",
    ", ",
    "~",
    "-",
    "㈜",
]
TEXTS = st.lists(st.sampled_from(PARTS), min_size=1, max_size=7).map("".join)


def find_span(text, surface):
    return next(span for span in build_guide(text).spans if span.surface == surface)


@pytest.mark.parametrize(
    ("text", "surface", "span_type", "hangul"),
    [
        ("사과 3개", "3", "number", "세"),
        ("6월에", "6", "date", "유"),
        ("7:30에 봐", "7:30", "time", "일곱씨삼십뿌"),
        ("$5만큼", "$5", "amount", "오달러"),
        ("TV를 봐", "TV", "abbreviation", "티브이"),
        ("coffee 한 잔", "coffee", "foreign-word", "커피"),
        ("PC방", "PC", "mixed-script", "피씨"),
        ("부산 가자", "부산", "proper-noun", "부산"),
        ("버스 타자", "버스", "loanword", "버스"),
        ("뷁 하고", "뷁", "rare", "뷀"),
        ("국물", "국", "sound-change", "궁"),
    ],
)
def test_build_guide_marks_each_span_type(text, surface, span_type, hangul):
    span = find_span(text, surface)
    assert (
        span.type == span_type
        and span.hangul[:-1] == hangul[:-1]
        and span.hangul in extract_syllables(saltlib.pronounce(text))
    )


def test_reliability_follows_from_evidence():
    reliable = find_span("사과 3개", "3")
    ambiguous = find_span("3번 버스", "3")
    guessed = find_span("sprint 한다", "sprint")
    assert (reliable.reliability, ambiguous.reliability, guessed.reliability) == (1, 0.65, 0.45)
    assert (reliable.action, ambiguous.action, guessed.action) == ("strengthen", "keep", "weaken")
    disputed = find_span("결정", "정")  # g2pk misses this tensing
    assert (
        disputed.evidence.reading == 0
        and disputed.reliability < THRESHOLD
        and "g2pk says 정" in disputed.explanation
    )


def test_build_guide_fills_sentence_fields():
    sentence = build_guide("네, TV는 3,000원이고 coffee는 공짜예요.").sentence
    assert (sentence.pauses, sentence.mixed_reading, sentence.script) == ([1], "both", "read-into-hangul")
    assert sentence.phrases[0] == "네," and build_guide("가자.").sentence.normalisation == "as-written"


def test_corrupted_hints_are_deterministic_and_less_reliable():
    texts = list(generate_hard_sentences().values())[:40]
    clean, corrupted = ([s for text in texts for s in build_guide(text, corrupt=c).spans] for c in (0, 0.5))
    changed = [
        (a, b) for a, b in zip(clean, corrupted, strict=True) if (a.hangul, a.start) != (b.hangul, b.start)
    ]
    assert 0.35 < len(changed) / len(clean) < 0.65 and {"drop", "weaken"} <= {b.action for _, b in changed}
    assert sum(b.reliability for _, b in changed) < 0.5 * sum(a.reliability for a, _ in changed)
    assert build_guide(texts[0], corrupt=0.5) == build_guide(texts[0], corrupt=0.5)


@given(text=TEXTS, corrupt=st.sampled_from([0, 0.5]))
@pytest.mark.slow
def test_guide_file_round_trips(tmp_path_factory, text, corrupt):
    guide = build_guide(text, corrupt=corrupt)
    path = tmp_path_factory.mktemp("guides") / "g.jsonl"
    write_guides(path, [guide, guide])
    assert read_guides(path) == {text: guide}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949", "nfd"])
def test_read_guides_accepts_other_encodings(tmp_path, encoding):
    guide = build_guide("국물 3그릇")
    text = f"\r\n{guide.model_dump_json()}\r\n\r\n"
    data = unicodedata.normalize("NFD", text).encode() if encoding == "nfd" else text.encode(encoding)
    (tmp_path / "g.jsonl").write_bytes(data)
    assert read_guides(tmp_path / "g.jsonl") == {guide.text: guide}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"reliability": 1.5}, "spans.0.reliability"),
        ({"action": "boost"}, "spans.0.action"),
        ({"type": "verb"}, "spans.0.type"),
        ({"start": 0}, "spans.0.surface"),
        ({"hangul": "three"}, "spans.0.hangul"),
        ({"hangul": "셋"}, "spans.0.hangul"),
        ({"hangul": "삼"}, "spans.0.phonemes"),
        ({"relaibility": 1}, "spans.0.relaibility"),
    ],
)
def test_read_guides_names_line_and_field_of_invalid_guide(tmp_path, change, field):
    guide = build_guide("사과 3개").model_dump()
    guide["spans"][0] |= change
    (tmp_path / "g.jsonl").write_text(f"{build_guide('가자').model_dump_json()}\n\n{json.dumps(guide)}\n")
    with pytest.raises(ValueError, match=f"line 3: .*{field}"):
        read_guides(tmp_path / "g.jsonl")


def test_guide_file_rejects_conflicts_overwriting_and_invalid_json(tmp_path):
    path = tmp_path / "g.jsonl"
    guide = build_guide("사과 3개")
    write_guides(path, [guide, guide.model_copy(update={"spans": []})])
    with pytest.raises(ValueError, match="line 2: text"):
        read_guides(path)
    with pytest.raises(ValueError, match="may hold your corrections"):
        write_guides(path, [guide])
    path.write_text('{"text": "가",}')
    with pytest.raises(ValueError, match="line 1: not JSON at column"):
        read_guides(path)


@pytest.mark.slow
def test_held_out_hard_sentences_share_no_template_or_value_with_training():
    templates = [template for section in load_templates().values() for template in section]
    assert len(set(templates)) == len(templates) and all(
        not {*seen} & {*unseen} for seen, unseen in load_slot_values().values()
    )
    sentences = generate_hard_sentences()
    new_counts = load_slot_values()["count"][1]
    assert sentences["h_test_02_new"].split()[2].removesuffix("명이") in new_counts
    assert sentences["h_test_01"].split()[1].removesuffix("개를") not in new_counts
    assert all(
        any(s.surface != extract_syllables(s.surface) for s in build_guide(t).spans)
        for t in sentences.values()
    )
