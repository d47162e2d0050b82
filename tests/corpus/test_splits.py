import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_corpus import PROJECT, generate_sentences, write_corpus

from saltlib import SaltError
from saltlib.corpus.loading import read_corpus
from saltlib.corpus.splits import (
    Split,
    SplitSettings,
    compute_sentence_digest,
    exclude_near_duplicates,
    get_sentence_key,
    make_split,
    open_external_sets,
)
from saltlib.corpus.utterance import Utterance, sum_seconds
from saltlib.experiment.profile import load_profile
from saltlib.progress import warn_once
from saltlib.tokenization.corpus_text import CorpusText


def list_ids(utterances):
    return [utterance.id for utterance in utterances]


@pytest.fixture(scope="module")
def duplicated_corpus(tmp_path_factory):
    texts = generate_sentences(25)
    respelled = [text.replace(" ", "", 1).replace(".", "!") for text in texts]
    return read_corpus(write_corpus(tmp_path_factory.mktemp("repeats"), texts + respelled, rate=8000))


def split_corpus(corpus, **settings):
    return make_split(corpus, SplitSettings(**{"validation": 3, "test": 3, "reference": 8, **settings}))


def create_utterances(**texts):
    return [Utterance(name, text, "a test") for name, text in texts.items()]


NEW_SENTENCES = create_utterances(a="오늘은 날씨가 맑습니다", b="기차가 곧 출발해요")
TRAINING_SENTENCES = create_utterances(trained="창문을 조금만 열어 주세요")


@pytest.mark.parametrize("name", ["validation", "test"])
@pytest.mark.parametrize("is_arm_corpus", [False, True])
def test_sampled_near_duplicate_is_excluded_and_named(name, is_arm_corpus, capsys):
    near_id = f"near-{is_arm_corpus}"
    held_out = {name: NEW_SENTENCES + create_utterances(**{near_id: "창문을 조금만 열어 줄래요"})}
    train, other_training = ([], TRAINING_SENTENCES) if is_arm_corpus else (TRAINING_SENTENCES, [])
    split = Split(**{"train": train, "validation": [], "test": [], "reference": []} | held_out)
    assert getattr(exclude_near_duplicates(split, SplitSettings(), other_training), name) == NEW_SENTENCES
    assert f"{near_id}: near-duplicate of trained" in capsys.readouterr().err
    pinned = SplitSettings(**{name: list_ids(held_out[name])})
    assert exclude_near_duplicates(split, pinned, other_training) == split


def test_test_set_of_only_near_duplicates_is_kept_with_a_warning(capsys):
    warn_once.cache_clear()
    test = create_utterances(x="창문을 조금만 열어 줄래요", y="창문을 조금 열어 주세요")
    split = Split(TRAINING_SENTENCES, NEW_SENTENCES, test, [])
    assert exclude_near_duplicates(split, SplitSettings(), []) == split
    assert "split.test cannot show generalization" in capsys.readouterr().err


@given(st.integers(0, 1000))
def test_make_split_excludes_held_out_sentences_from_training(duplicated_corpus, seed):
    split = split_corpus(duplicated_corpus, seed=seed)
    train, validation, test, reference = (
        {get_sentence_key(utterance) for utterance in part} for part in vars(split).values()
    )
    assert not train & (validation | test | reference)
    assert not validation & test
    assert (len(split.train), len(validation), len(test), len(reference)) == (2 * (25 - 8), 3, 3, 8)


def test_make_split_gives_nested_seeded_subsets(duplicated_corpus):
    small, large, full = (
        split_corpus(duplicated_corpus, train=duration) for duration in ("10s", "0.5min", "all")
    )
    assert sum_seconds(small.train[:-1]) < 10 <= sum_seconds(small.train)
    assert small.train == large.train[: len(small.train)]
    assert large.train == full.train[: len(large.train)]
    assert small.test == full.test != split_corpus(duplicated_corpus, seed=1).test


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": "1h"}, "asks for 1h of speech, but only"),
        ({"test": 100}, "split.test needs 100"),
        ({"train": ["1_0000..9_9999"]}, "no utterance '9_9999'"),
        ({"train": ["1_0003..1_0001"]}, "backwards"),
        ({"test": "other.txt"}, "takes only a count or ids"),
        ({"test_parts": 2}, "test_parts=2 needs 4 test sentences"),
        ({"train": ["1_0000"], "reference": ["1_0025"]}, "also in split.train"),
    ],
)
def test_make_split_rejects_impossible_settings(duplicated_corpus, settings, message):
    with pytest.raises(SaltError, match=message):
        split_corpus(duplicated_corpus, **settings)


def test_make_split_with_pinned_ids_ignores_extra_audio(tmp_path):
    pinned = {"train": ["1_0000..1_0003"], "reference": ["1_0004"]}
    partial_corpus, full_corpus = (
        read_corpus(write_corpus(tmp_path / str(count), generate_sentences(20), count, rate=8000))
        for count in (5, 20)
    )
    assert list(map(list_ids, vars(split_corpus(partial_corpus, **pinned)).values())) == list(
        map(list_ids, vars(split_corpus(full_corpus, **pinned)).values())
    )
    with pytest.raises(SaltError, match="missing, such as 1_0005"):
        split_corpus(partial_corpus, train=["1_0000..1_0006"])


def split_with_transcripts(corpus, directory, validation, test, **options):
    for name, texts in {"validation": validation, "test": test}.items():
        rows = [f"s{index}|{text}\n" for index, text in enumerate(texts)]
        (directory / f"{name}.csv").write_text("id|text\n" + "".join(rows), "utf-8")
    settings = SplitSettings(validation="validation.csv", test="test.csv", reference=["1_0000"])
    external_sets = open_external_sets(settings, directory, directory)
    return make_split(corpus, settings, external_sets=external_sets, **options)


def test_external_sets_exclude_and_name_near_duplicates(duplicated_corpus, tmp_path, capsys):
    near_duplicate = "쨍" + duplicated_corpus.utterances[1].text[1:]
    test = [
        "기차는 정각에 떠났다.",
        near_duplicate,
        "기차는 정각에 떠났다!",
        "창문을 닫아라.",
        "누가 왔을까?",
    ]
    split = split_with_transcripts(
        duplicated_corpus,
        tmp_path,
        validation=["편지를 부치러 간다.", "기차가 정각에 떠났다."],
        test=test,
        already_learned={compute_sentence_digest(Utterance("a", test[3], ""))},
        other_training=[Utterance("other", "누가 왔을까요", "")],
    )
    assert (list_ids(split.validation), list_ids(split.test)) == (["validation-s0"], ["test-s0"])
    assert len(split.train) == 48
    stderr = capsys.readouterr().err
    assert "s1: near-duplicate of 1_00" in stderr and "s2: repeats test-s0" in stderr
    assert "s3: a base checkpoint" in stderr and "s4: near-duplicate of other" in stderr
    assert "s1: near-duplicate of test-s0" in stderr and "기차" not in stderr


def test_external_sets_reject_empty_set_and_missing_prompts(duplicated_corpus, tmp_path):
    texts = ["기차는 정각에 떠났다.", "편지를 부치러 간다."]
    with pytest.raises(SaltError, match=r"split\.validation: every sentence"):
        split_with_transcripts(duplicated_corpus, tmp_path, texts, texts)
    with pytest.raises(SaltError, match="lacks recordings"):
        split_with_transcripts(duplicated_corpus, tmp_path, texts, texts, held_out_need_audio=True)
    with pytest.raises(SaltError, match=r"split\.test: there is no corpus at"):
        open_external_sets(SplitSettings(test="absent.txt"), tmp_path, tmp_path)


def test_select_test_part_partitions_test_set(duplicated_corpus):
    test = duplicated_corpus.utterances[:17]
    parts = [SplitSettings(test_parts=5).select_test_part(test, seed) for seed in range(6)]
    assert sorted(item.id for part in parts[:5] for item in part) == list_ids(test)
    assert list(map(len, parts)) == [4, 4, 3, 3, 3, 4] and parts[5] == parts[0]


def test_split_settings_dump_omits_default_test_parts():
    assert list(SplitSettings().model_dump()) == [
        "seed",
        "train",
        "validation",
        "test",
        "reference",
        "spare_text",
    ]
    assert SplitSettings(test="7", test_parts=2).model_dump(exclude_unset=True) == {
        "test": 7,
        "test_parts": 2,
    }


@pytest.mark.slow
def test_kss_10min_split_has_documented_sizes(real_data):
    split = make_split(read_corpus(real_data / "kss"), load_profile(PROJECT / "params/kss-10min.yaml").split)
    assert [len(part) for part in vars(split).values()] == [183, 50, 50, 20]
    assert round(sum_seconds(split.train) / 60, 1) == 9.4


def test_corpus_text_cache_depends_on_text_and_lexicon(
    duplicated_corpus, toy_corpus_directory, tmp_path, monkeypatch
):
    def compute_balance(corpus=duplicated_corpus, lexicon=None, cache=tmp_path):
        return CorpusText(corpus, {"salt-n": "salt-n"}, "standard", lexicon, cache).compute_balance()

    first = compute_balance()
    assert first.equals(compute_balance(cache=None))
    assert not first.equals(compute_balance(lexicon={"나무": "남무"}))
    assert not first.equals(compute_balance(read_corpus(toy_corpus_directory)))
    monkeypatch.setattr("saltlib.tokenization.corpus_text.count_ngrams", None)
    assert first.equals(compute_balance())
