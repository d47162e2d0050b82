"""Corpora of several speakers, laid out as their publishers do."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from corpus.test_loading import ENCODINGS, NEWLINES, encode_text
from hypothesis import given, settings
from toy_corpus import synthesize_chords

from saltlib import SaltError
from saltlib.audio import read_audio
from saltlib.corpus.loading import read_corpus
from saltlib.corpus.utterance import IssueAction
from saltlib.corpus.validation import validate_corpus

ROWS = [("106", "나무가 크다."), ("106", "네, 세 명입니다."), ("207", "비가 온다."), ("207", "바다로 가자.")]


def write_file(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def list_rows(corpus):
    assert all(utterance.audio for utterance in corpus.utterances)
    return [(utterance.speaker, utterance.text) for utterance in corpus.utterances]


def write_emotiontts(directory, encode):
    for index, (speaker, text) in enumerate(ROWS):
        write_file(directory / f"Main/main/{speaker}/wav/{speaker}0{index}.wav")
        write_file(directory / f"Main/main/{speaker}/transcript/{speaker}0{index}.txt", encode([text]))
        write_file(
            directory / f"Main/main/{speaker}/script/{speaker}0{index}.txt",
            encode([text.replace("세 명", "3명")]),
        )


def write_vctk(directory, encode):
    for index, (speaker, text) in enumerate(ROWS):
        write_file(directory / f"wav48_silence_trimmed/{speaker}/{speaker}_00{index}_mic1.flac")
        write_file(directory / f"txt/{speaker}/{speaker}_00{index}.txt", encode([text]))


def write_sidecars(directory, encode):
    for index, (speaker, text) in enumerate(ROWS):
        write_file(directory / f"{speaker}/wavs/{index % 2}.wav")
        write_file(directory / f"{speaker}/wavs/{index % 2}.txt", encode([text]))


def make_chapter_writer(path_template, separator):
    def write(directory, encode):
        for speaker in ("106", "207"):
            chapter = directory / path_template.format(speaker)
            name = f"{speaker}{separator}003"
            lines = [
                f"{name}{separator}000{index} {text}"
                for index, (row_speaker, text) in enumerate(ROWS)
                if row_speaker == speaker
            ]
            write_file(chapter / f"{name}.trans.txt", encode(lines))
            for line in lines:
                write_file(chapter / f"{line.split()[0]}.flac")

    return write


def write_kaldi(directory, encode):
    write_file(
        directory / "data/train/text", encode(f"u{index} {text}" for index, (_, text) in enumerate(ROWS))
    )
    write_file(
        directory / "data/train/utt2spk",
        encode(f"u{index}\t{speaker}" for index, (speaker, _) in enumerate(ROWS)),
    )
    paths = ["db/a 0.wav", write_file(directory / "db/1.wav"), "flac -c -d -s db/2.flac |", "/gone/db/3.wav"]
    write_file(
        directory / "data/train/wav.scp", encode(f"u{index} {path}" for index, path in enumerate(paths))
    )
    for name in ("a 0.wav", "2.flac", "3.wav"):
        write_file(directory / "db" / name)


def make_table_writer(header, row):
    def write(directory, encode):
        lines = [
            row.format(n=index, speaker=speaker, text=text) for index, (speaker, text) in enumerate(ROWS)
        ]
        write_file(directory / "list.txt", encode([header, *lines]))
        for index in range(len(ROWS)):
            write_file(directory / f"wavs/{index}.wav")

    return write


LAYOUTS = {
    "EmotionTTS": write_emotiontts,
    "VCTK": write_vctk,
    "text beside audio": write_sidecars,
    "LibriSpeech": make_chapter_writer("train/{}/003", "-"),
    "Zeroth-Korean": make_chapter_writer("train_data_01/003/{}", "_"),
    "Kaldi": write_kaldi,
    "a column": make_table_writer("File|Speaker ID|Text", "{n}.wav|{speaker}|{text}"),
    "a Korean column": make_table_writer("화자\t문장\t파일", "{speaker}\t{text}\t{n}"),
    "no header": make_table_writer("", "wavs/{n}.wav|{speaker}|{text}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=12)
@given(encoding=ENCODINGS, newline=NEWLINES)
def test_read_corpus_returns_speakers_and_text_of_each_layout(layout, encoding, newline):
    with tempfile.TemporaryDirectory() as directory:
        LAYOUTS[layout](Path(directory), lambda lines: encode_text(newline.join([*lines, ""]), encoding))
        corpus = read_corpus(Path(directory))
    assert list_rows(corpus) == ROWS
    assert not corpus.issues
    assert "2 speakers" in corpus.describe(measure=False)


@pytest.mark.parametrize(
    ("layout", "subpath", "rows"),
    [
        ("LibriSpeech", "train/207/003", ROWS[2:]),
        ("LibriSpeech", "train/207/003/207-003.trans.txt", ROWS[2:]),
        ("EmotionTTS", "Main/main/106", ROWS[:2]),
        ("Kaldi", "data/train", ROWS),
        ("Kaldi", "data/train/text", ROWS),
    ],
)
def test_read_corpus_accepts_subdirectory(tmp_path, layout, subpath, rows):
    LAYOUTS[layout](tmp_path, "\n".join)
    assert list_rows(read_corpus(tmp_path / subpath)) == rows


def test_read_corpus_selects_raw_text_and_rejects_partial_corpus(tmp_path):
    write_emotiontts(tmp_path, "\n".join)
    assert read_corpus(tmp_path, as_written=True).utterances[1].text == "네, 3명입니다."
    for name in ("wav", "transcript"):
        with pytest.raises(SaltError, match="half of a corpus"):
            read_corpus(tmp_path / "Main/main/106" / name)


def test_group_sidecars_pairs_parallel_directories_but_not_speakers(tmp_path):
    write_file(tmp_path / "a/소리들/1.wav")
    write_file(tmp_path / "a/글들/1.txt", "나무")
    assert [utterance.text for utterance in read_corpus(tmp_path / "a").recorded] == ["나무"]
    for name in ("kim/1.wav", "kim/2.wav", "kim/2.txt", "lee/1.txt"):
        write_file(tmp_path / "b" / name, "나무")
    corpus = read_corpus(tmp_path / "b")
    assert len(corpus.utterances) == 1
    assert len(corpus.issues) == 2


@pytest.mark.parametrize("line", ["clip_{n:03d} {text}", "{n} {text}", "{n}.wav: {text}"])
def test_read_transcript_strips_leading_ids(tmp_path, line):
    write_file(
        tmp_path / "all.txt",
        "\n".join(line.format(n=index, text=text) for index, (_, text) in enumerate(ROWS)),
    )
    if not line.startswith("clip"):
        for index in range(len(ROWS)):
            write_file(tmp_path / f"{index}.wav")
    assert [utterance.text for utterance in read_corpus(tmp_path / "all.txt").utterances] == [
        text for _, text in ROWS
    ]


def test_read_transcript_keeps_leading_number_in_text(tmp_path):
    lines = ["2024 년이 갔다.", "KF94 마스크를 쓴다.", "G20 회의가 열렸다."]
    assert [
        utterance.text
        for utterance in read_corpus(write_file(tmp_path / "a.txt", "\n".join(lines))).utterances
    ] == lines


def test_read_corpus_rejects_unpaired_text_next_to_audio(tmp_path):
    write_file(tmp_path / "transcript.txt", "나무\n바다\n")
    write_file(tmp_path / "x.wav")
    write_file(tmp_path / "y.wav")
    for location in (tmp_path, tmp_path / "transcript.txt"):
        with pytest.raises(SaltError, match="does not say which is which"):
            read_corpus(location)


def test_read_kaldi_never_runs_commands(tmp_path):
    write_kaldi(tmp_path, "\n".join)
    write_file(tmp_path / "data/train/wav.scp", f"u0 touch {tmp_path / 'ran'} |\nu1 db/1.wav\nu9 db/3.wav")
    corpus = read_corpus(tmp_path, tmp_path / ".cache")
    assert [utterance.id for utterance in corpus.recorded] == ["u1"]
    assert not (tmp_path / "ran").exists()
    assert [(issue.id, issue.detail) for issue in corpus.issues] == [
        ("u0", "wav.scp gives a command, which is never run"),
        ("u2", "it is not in wav.scp"),
        ("u3", "it is not in wav.scp"),
        ("u9", ""),
    ]


def test_read_kaldi_extracts_segments(tmp_path):
    soundfile.write(tmp_path / "talk.wav", np.linspace(-0.5, 0.5, 3 * 24_000), 24_000)
    write_file(tmp_path / "wav.scp", "talk talk.wav")
    write_file(tmp_path / "text", "a 나무\nb 바다\nc 하늘")
    write_file(tmp_path / "segments", "a talk 0.5 1.25\nb talk 2 -1\nc talk 2 9")
    corpus = read_corpus(tmp_path, tmp_path / ".cache")
    waveform = read_audio(tmp_path / "talk.wav")
    first, second = (read_audio(utterance.audio) for utterance in corpus.recorded)
    assert np.allclose(first, waveform[12_000:30_000], atol=1e-4)
    assert np.allclose(second, waveform[48_000:], atol=1e-4)
    assert [issue.detail for issue in corpus.issues] == ["its segment is not inside its recording"]


def test_build_corpus_drops_audio_without_speaker(tmp_path):
    make_table_writer("audio,speaker,text", "{n}.wav,{speaker},나무")(tmp_path, "\n".join)
    write_file(
        tmp_path / "list.txt", "audio,speaker,text\n0.wav,Kim,가\n1.wav,KIM,나\n2.wav,,다\n3.wav,lee,라"
    )
    corpus = read_corpus(tmp_path)
    assert [utterance.speaker for utterance in corpus.recorded] == ["Kim", "Kim", "lee"]
    assert [(issue.id, issue.kind) for issue in corpus.issues] == [("2", "no speaker")]


def test_read_parquet_reads_speakers(tmp_path):
    columns = {"text": [text for _, text in ROWS], "speaker_id": [int(speaker) for speaker, _ in ROWS]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert [(utterance.speaker, utterance.text) for utterance in read_corpus(tmp_path).utterances] == ROWS


def test_validate_corpus_reports_low_sample_rate_and_digits(tmp_path):
    for name, text, rate in [("a", "나무 3그루.", 16_000), ("b", "바다로 가자.", 22_050)]:
        soundfile.write(tmp_path / f"{name}.wav", synthesize_chords(text, rate), rate)
        write_file(tmp_path / f"{name}.txt", text)
    corpus = validate_corpus(read_corpus(tmp_path), tmp_path / ".cache")
    assert [(issue.id, issue.kind, issue.action) for issue in corpus.issues] == [
        ("a", "digits read by rule", IssueAction.KEPT)
    ]
    assert "recordings at 16 kHz: 1 " in corpus.describe()
    assert len(corpus.notes) == 1
