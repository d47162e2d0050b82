import unicodedata
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from saltlib import tokenize
from saltlib.cli import main
from saltlib.corpus.loading import read_corpus
from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.tokenization.corpus_text import CorpusText
from saltlib.tokenization.export import export_tokens, read_exported_scheme

TEXTS = {"b": "안녕; 국물 3컵...", "a": "옷 안, 강물?", "c": '"나무" -- 바다…'}
SPEAKERS = {"b": "김 철수", "a": "김 철수2", "c": "김 철수"}


@pytest.fixture
def corpus_path(tmp_path):
    """Write a table of three stereo FLAC recordings and one row without audio."""
    directory = tmp_path / "my corpus"
    directory.mkdir()
    waveform = 0.3 * np.sin(np.arange(66_150) / 20) * np.sin(np.arange(66_150) / 3000) ** 2
    for name in TEXTS:
        soundfile.write(directory / f"{name}.flac", np.outer(waveform, [1, ord(name) / 100]), 44_100)
    rows = [(f"{name}.flac", text, SPEAKERS[name]) for name, text in TEXTS.items()]
    table = pd.DataFrame([*rows, ("d.flac", "하늘", "김 철수")], columns=["audio", "text", "speaker"])
    table.to_csv(directory / "metadata.csv", index=False)
    return directory / "metadata.csv"


def run_tokenize(corpus_path, output_directory, *options):
    return main(["tokenize", str(corpus_path), "-o", str(output_directory), *options])


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(st.text("가나안닭시와옷 .,'\"-…", max_size=12).map("가{}".format), min_size=1, max_size=4),
    st.sampled_from(["salt-vcp", "ipa", "bpe", "syllable", "positional", "ㄹ -> NA; ㅇ -> ∅"]),
    st.sampled_from(["readable", "compact"]),
)
def test_export_tokens_round_trips(tmp_path_factory, texts, name, form):
    directory = tmp_path_factory.mktemp("export")
    utterances = [Utterance(str(index), text, "") for index, text in enumerate(texts)]
    corpus_text = CorpusText(Corpus("sample", utterances), {name: name}, "standard")
    export_tokens(corpus_text, corpus_text.schemes[name], str(directory), form)
    scheme, _, _ = read_exported_scheme(str(directory / "scheme.json"))
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    symbols = (directory / "tokens.txt").read_text("utf-8").splitlines()
    assert symbols == list(map(tokenizer.id_to_token, range(len(scheme.vocabulary))))
    for row in pd.read_csv(directory / "manifest.tsv", sep="\t").itertuples():
        encoded = unicodedata.normalize("NFKC", row.tokens) if form == "compact" else row.tokens
        ids = tokenizer.encode(encoded).ids
        assert [scheme.vocabulary[token_id] for token_id in ids] == tokenize(texts[row.id], scheme)
        assert name == "bpe" or tokenize(texts[row.id], scheme) == tokenize(texts[row.id], name)
        assert tokenizer.decode(ids) == row.tokens


@pytest.mark.slow
@pytest.mark.parametrize("scheme_name", ["salt-vcp", "ipa", "bpe-60"])
def test_f5_export_round_trips_through_upstream(corpus_path, tmp_path, monkeypatch, scheme_name):
    upstream_dataset = pytest.importorskip("f5_tts.model.dataset")
    import torch
    from f5_tts.model import utils

    def load_audio(path):  # torchaudio.load needs the FFmpeg libraries
        waveform, sample_rate = soundfile.read(path, dtype="float32", always_2d=True)
        return torch.from_numpy(waveform.T), sample_rate

    directory = tmp_path / "data/mine_char"
    assert run_tokenize(corpus_path, directory, "--format", "f5", "--scheme", scheme_name) == 0
    scheme, _, _ = read_exported_scheme(directory / "scheme.json")
    expected = tokenize(list(TEXTS.values()), scheme)
    package_directory = tmp_path / "src/f5_tts"
    package_directory.mkdir(parents=True)
    for module in (upstream_dataset, utils):
        monkeypatch.setattr(module, "files", lambda name: package_directory)
    monkeypatch.setattr(upstream_dataset.torchaudio, "load", load_audio)
    vocabulary, vocabulary_size = utils.get_tokenizer("mine", "char")

    def decode_tokens(texts):
        rows = utils.list_str_to_idx(texts, vocabulary).tolist()
        return [[scheme.vocabulary[token_id] for token_id in row if token_id >= 0] for row in rows]

    dataset = upstream_dataset.load_dataset("mine", "char")
    batch = upstream_dataset.collate_fn([dataset[index] for index in range(len(dataset))])
    assert decode_tokens(batch["text"]) == expected
    assert batch["mel_lengths"][0].item() == pytest.approx(dataset.get_frame_len(0), abs=1)
    # Inference passes a string through the pinyin step.
    prompts = list(pd.read_csv(directory / "manifest.tsv", sep="\t").tokens)
    assert decode_tokens(utils.convert_char_to_pinyin(prompts)) == expected
    assert vocabulary_size == utils.get_tokenizer(files("f5_tts") / "infer/examples/vocab.txt", "custom")[1]


@pytest.mark.slow
def test_hf_export_loads_with_datasets(corpus_path, tmp_path):
    datasets = pytest.importorskip("datasets")
    assert run_tokenize(corpus_path, tmp_path / "out", "--format", "hf") == 0
    dataset = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path / "cache"))
    assert dataset.features["audio"] == datasets.Audio(24_000)
    vocabulary = read_exported_scheme(tmp_path / "out/scheme.json")[0].vocabulary
    assert list(dataset["id"]) == list(TEXTS)
    for row in dataset.cast_column("audio", datasets.Audio(decode=False)):
        assert [vocabulary[token_id] for token_id in row["input_ids"]] == tokenize(TEXTS[row["id"]], "salt-n")
        assert row["speaker"] == SPEAKERS[row["id"]]
        assert soundfile.info(row["audio"]["path"]).duration == row["duration"] == 1.5


def test_kaldi_export_loads_with_kaldi_reader(corpus_path, tmp_path):
    directory = tmp_path / "out"
    assert run_tokenize(corpus_path, directory, "--format", "kaldi") == 0
    corpus = read_corpus(directory)
    assert not corpus.issues
    assert [utterance.speaker for utterance in corpus.utterances] == ["김_철수", "김_철수", "김_철수2"]
    for utterance, name in zip(corpus.utterances, "bca", strict=True):
        assert [token.replace("␣", " ") for token in utterance.text.split()] == tokenize(
            TEXTS[name], "salt-n"
        )
        assert (utterance.seconds, utterance.sample_rate) == (1.5, 24_000)
    assert (directory / "spk2utt").read_text("utf-8") == "김_철수 김_철수-b 김_철수-c\n김_철수2 김_철수2-a\n"
    assert (directory / "utt2dur").read_text("utf-8").startswith("김_철수-b 1.5\n")


def test_f5_export_reports_excluded_rows(corpus_path, tmp_path, capsys):
    soundfile.write(corpus_path.with_name("a.flac"), 0.3 * np.sin(np.arange(6000) / 20), 24_000)
    assert run_tokenize(corpus_path, tmp_path / "out", "--format", "f5") == 0
    assert list(pd.read_csv(tmp_path / "out/manifest.tsv", sep="\t").id) == ["b", "c"]
    stderr = capsys.readouterr().err
    assert "Excluding 1 of 4 rows: no usable audio" in stderr and "Excluding a: F5-TTS" in stderr


def test_export_replaces_only_earlier_export(corpus_path, tmp_path, capsys):
    directory = tmp_path / "out"
    assert run_tokenize(corpus_path, directory, "--format", "kaldi") == 0
    assert run_tokenize(directory / "manifest.tsv", directory, "--format", "hf") == 1
    assert run_tokenize(directory / "manifest.tsv", directory) == 1
    assert len(list(directory.glob("wavs/*.wav"))) == 3
    assert run_tokenize(corpus_path, directory) == 0
    assert not (directory / "wav.scp").exists() and not (directory / "wavs").exists()
    (directory / "wavs").mkdir()
    assert run_tokenize(corpus_path, directory, "--format", "kaldi") == 1
    assert "wavs is not from `saltlib tokenize`" in capsys.readouterr().err


def test_trainer_export_rejects_invalid_input(corpus_path, tmp_path, capsys):
    (tmp_path / "texts.txt").write_text("비가 온다.\n눈이 온다.\n", "utf-8")
    assert run_tokenize(tmp_path / "texts.txt", tmp_path / "out", "--format", "hf") == 1
    assert "has no recording" in capsys.readouterr().err
    assert run_tokenize(corpus_path, tmp_path / "out", "--format", "f5", "--form", "readable") == 1
    assert not (tmp_path / "out").exists()


def test_manifest_has_speakers_and_durations_and_unlisted_audio_is_one_line(tmp_path, capsys):
    for index in range(20):
        soundfile.write(tmp_path / f"{index}.wav", np.zeros(12_000), 24_000)
    (tmp_path / "mine.csv").write_text("audio,text\n0.wav,비가 온다\n1.wav,눈이 온다\n", "utf-8")
    assert run_tokenize(tmp_path / "mine.csv", tmp_path / "out") == 0
    assert len(capsys.readouterr().err.splitlines()) == 1
    manifest = pd.read_csv(tmp_path / "out/manifest.tsv", sep="\t")
    assert list(manifest.duration) == [0.5, 0.5] and manifest.speaker.notna().all()
