import io

import numpy as np
import pandas as pd
import pytest
import soundfile
from toy_corpus import generate_sentences, synthesize_chords, write_corpus, write_m4a

import saltlib
from saltlib.audio import read_audio
from saltlib.cli import main
from saltlib.corpus import validation
from saltlib.corpus.loading import read_corpus
from saltlib.corpus.splits import SplitSettings, make_split
from saltlib.corpus.vad import prepare_waveform
from saltlib.corpus.validation import tabulate_issues, validate_corpus, validate_text

RATE = 8000
TEXT = "하늘 구름 바다 노래 친구 마음."
SPEECH = synthesize_chords(TEXT, RATE)


@pytest.fixture
def invalid_corpus(tmp_path):
    valid_texts = generate_sentences(8)
    waveforms = {
        f"good{index}.wav": synthesize_chords(text, RATE) for index, text in enumerate(valid_texts)
    } | {
        "silent.wav": SPEECH * 1e-5,
        "clipped.wav": (SPEECH * 20).clip(-1, 1),
        "long.wav": np.tile(SPEECH, 30),
        "short.wav": SPEECH[:100],
        "hiss.wav": np.random.default_rng(0).normal(0, 3e-4, len(SPEECH)),
    }
    speech_files = (
        "cut.wav",
        "cut.flac",
        "wordy.wav",
        "terse.wav",
        "empty.wav",
        "emoji.wav",
        "two.wav",
        "stray.wav",
    )
    for name, samples in (waveforms | dict.fromkeys(speech_files, SPEECH)).items():
        soundfile.write(tmp_path / name, samples, RATE)
    for path in tmp_path.glob("cut.*"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    soundfile.write(tmp_path / "nan.wav", SPEECH * np.nan, RATE, "FLOAT")
    (tmp_path / "noise.wav").write_bytes(b"RIFF")
    names = ["gone", "silent", "clipped", "long", "short", "hiss", "cut", "nan", "noise"]
    rows = [(f"{name}.wav", TEXT) for name in names] + [
        ("cut.flac", TEXT),
        ("wordy.wav", TEXT * 4),
        ("terse.wav", "하늘."),
        ("empty.wav", ""),
        ("emoji.wav", "눈 ☃"),
        ("essay.wav", "가" * 1001),
        ("two.wav", TEXT),
        ("two.wav", "다른 말."),
        *((f"good{index}.wav", text) for index, text in enumerate(valid_texts)),
        ("good0.wav", valid_texts[0]),
    ]
    (tmp_path / "metadata.csv").write_text("".join(f"{name}|{text}\n" for name, text in rows), "utf-8")
    return tmp_path


def test_validate_corpus_reports_every_issue_by_row(invalid_corpus):
    corpus = validate_corpus(read_corpus(invalid_corpus), invalid_corpus / ".cache")
    table = tabulate_issues(corpus)
    assert dict(zip(table.row.str.removeprefix("metadata.csv row "), table.fault, strict=True)) == {
        "1": "missing audio",
        **dict.fromkeys(["2", "6"], "silent audio"),
        "3": "clipped audio",
        "4": "overlong audio",
        "5": "too little audio",
        **dict.fromkeys(["7", "8", "9", "10"], "corrupt audio"),
        "11": "text too long for its audio",
        "12": "text too short for its audio",
        "13": "no text",
        "14": "unreadable text",
        "15": "overlong text",
        **dict.fromkeys(["16", "17", "26"], "listed twice"),
        f"{invalid_corpus.name}/stray.wav": "audio without text",
    }
    assert len(table) == 19
    assert "하늘" not in table.to_csv()
    assert {utterance.id for utterance in corpus.recorded} == {
        "clipped",
        *(f"good{index}" for index in range(8)),
    }
    split = make_split(corpus, SplitSettings(validation=1, test=1, reference=1))
    assert split.train
    assert set(split.train) <= set(corpus.recorded)


def test_measure_audio_files_remeasures_only_changed_file(invalid_corpus, monkeypatch):
    validate_corpus(read_corpus(invalid_corpus), invalid_corpus / ".cache")
    soundfile.write(invalid_corpus / "silent.wav", SPEECH, RATE)
    measured = []
    measure = validation.measure_audio
    monkeypatch.setattr(validation, "measure_audio", lambda path: measured.append(path.name) or measure(path))
    assert "silent" in {
        utterance.id
        for utterance in validate_corpus(read_corpus(invalid_corpus), invalid_corpus / ".cache").recorded
    }
    assert measured == ["silent.wav"]


def test_tabulate_issues_collapses_runs_of_missing_audio(tmp_path):
    write_corpus(tmp_path, generate_sentences(30), recorded=3, rate=RATE).joinpath("1/1_0001.wav").unlink()
    assert list(tabulate_issues(read_corpus(tmp_path)).id) == ["1_0001", "1_0003..1_0029"]


@pytest.mark.slow
def test_validate_corpus_keeps_all_kss_recordings(real_data, tmp_path):
    corpus = validate_corpus(read_corpus(real_data / "kss"), tmp_path)
    assert (corpus.name, len(corpus.utterances), len(corpus.recorded)) == ("KSS", 12_854, 203)
    assert {issue.kind for issue in corpus.issues} == {"missing audio"}


def test_validate_text_reports_guesses_until_lexicon_resolves_them(tmp_path):
    (tmp_path / "a.txt").write_text("sprint 2편\n<b>좋다</b>^^\n너の 이름\n바다\n", "utf-8")
    corpus = validate_text(read_corpus(tmp_path / "a.txt"))
    assert [(issue.kind, issue.detail) for issue in corpus.issues[1:]] == [
        ("guessed reading", "sprint → 스프린트, 2편 → 이 편"),
        ("unspoken text", "<b>, </b>, ^^"),
    ]
    assert len(corpus.utterances) == 3
    assert corpus.issues[0].kind == "unreadable text"
    corpus = validate_text(read_corpus(tmp_path / "a.txt"), {"sprint": "질주", "2편": "두 편", "の": "의"})
    assert [issue.kind for issue in corpus.issues] == ["unspoken text"]
    assert [utterance.reference for utterance in corpus.utterances] == [
        "질주 두 편",
        "<b>좋다</b>^^",
        "너의 이름",
        "바다",
    ]


def simulate_phone_recording(condition, rng):
    speech = synthesize_chords(TEXT, 24_000)
    margin = np.zeros(2 * 24_000)
    if condition == "noisy":
        waveform = np.concatenate([margin, speech, margin])
        return np.concatenate([margin[:4000], waveform + rng.normal(0, speech.std() / 10, len(waveform))])
    if condition == "after a click":
        return np.concatenate([margin[:5000], rng.uniform(-0.9, 0.9, 300), margin, speech / 100])
    if condition == "50 dB down":
        return speech / speech.std() * 10 ** (-70 / 20)
    return np.stack([speech, -0.97 * speech], axis=1)


@pytest.mark.parametrize("suffix", [".m4a", ".AIFF", ".flac"])
@pytest.mark.parametrize("condition", ["noisy", "after a click", "50 dB down", "one channel inverted"])
def test_phone_recording_is_valid_and_prepared_like_studio_recording(tmp_path, condition, suffix):
    path = tmp_path / f"녹음{suffix}"
    samples = simulate_phone_recording(condition, np.random.default_rng(0))
    write_m4a(path, samples, 24_000) if suffix == ".m4a" else soundfile.write(path, samples, 24_000, "PCM_24")
    path.with_suffix(".txt").write_text(TEXT, "utf-8")
    corpus = validate_corpus(read_corpus(tmp_path), tmp_path / ".cache")
    assert len(corpus.recorded) == 1
    assert not corpus.issues
    prepared = prepare_waveform(read_audio(path))
    expected = prepare_waveform(synthesize_chords(TEXT, 24_000))
    assert len(prepared) == pytest.approx(len(expected), abs=0.5 * 24_000)
    assert np.sum(prepared**2) == pytest.approx(np.sum(expected**2), rel=0.15)


@pytest.mark.slow
def test_check_command_reports_swapped_texts(tmp_path, monkeypatch, capsys):
    texts = ["오늘 날씨가 정말 좋습니다.", "우리는 같이 집으로 갔어요.", "내일 학교 앞에서 만날까요?"]
    for name, waveform, text in zip("abc", saltlib.speak(texts), [texts[0], texts[2], texts[1]], strict=True):
        write_m4a(tmp_path / f"{name}.m4a", waveform, 24_000)
        (tmp_path / f"{name}.txt").write_text(text, "utf-8")
    monkeypatch.chdir(tmp_path)
    assert main(["check", ".", "--listen", "--model", "base"]) == 0
    assert list(pd.read_csv(io.StringIO(capsys.readouterr().out)).id) == ["b", "c"]
