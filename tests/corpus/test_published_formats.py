"""JSON manifests, timed cues, transcription markup and other published layouts."""

import gzip
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from corpus.test_directory_formats import write_file

from saltlib import SaltError
from saltlib.audio import read_audio
from saltlib.corpus.formats.cues import Cue, read_cues
from saltlib.corpus.formats.entries import match_audio_names
from saltlib.corpus.loading import open_corpus, read_corpus
from saltlib.corpus.validation import validate_corpus, validate_text

TEXTS = ["오늘은 바람이 차네요.", "일곱 시에 역에서 만나요.", "창문을 조금만 열어 주세요."]
RECORDS = [{"wav": f"wavs/u{index}.wav", "text": text} for index, text in enumerate(TEXTS)]
RATE = 24_000
RAMP = np.linspace(-0.5, 0.5, 6 * RATE)
INTERVALS = [(0.5, 1.5), (2.0, 3.25), (4.0, 6.0)]


def list_texts(corpus):
    return [utterance.text for utterance in corpus.utterances]


def to_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def format_lines(template):
    return "".join(
        template.format(index=index, text=text, bare=text[:-1]) + "\n" for index, text in enumerate(TEXTS)
    )


def format_textgrid(tiers):
    """Return Praat's short text format."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 6, "<exists>", len(tiers)]
    for name, items in tiers.items():
        lines += ['"IntervalTier"' if len(items[0]) == 3 else '"TextTier"', f'"{name}"', 0, 6, len(items)]
        lines += [line for *times, text in items for line in (*times, f'"{text}"')]
    return "\n".join(map(str, lines))


@pytest.mark.parametrize(
    "name",
    [
        *("aihub_json_labels", "common_voice_folder", "fleurs_tsv", "gpt_sovits_korean_speaker"),
        *("json_path_to_text", "kspon_marks", "kspon_pcm", "kspon_trn", "lhotse_jsonl", "nemo_jsonl"),
        *("praat_textgrid", "seed_tts_meta_lst", "srt_subtitles", "vits_lang_tags"),
    ],
)
def test_read_corpus_gives_plain_texts_and_audio_of_sample_layout(real_data, tmp_path, name):
    corpus = validate_corpus(read_corpus(real_data / "layouts" / name, tmp_path), tmp_path)
    assert list_texts(corpus) == TEXTS
    assert [utterance.seconds for utterance in corpus.recorded] == pytest.approx([2.36, 2.62, 2.77], abs=0.02)
    assert not corpus.issues


MANIFESTS = {
    "manifest.json": to_json_lines(RECORDS),
    "json_lines.txt": "\ufeff" + to_json_lines(RECORDS),
    "list.json": json.dumps(RECORDS, indent=1),
    "wrapper.json": json.dumps({"title": "우리 말뭉치", "data": RECORDS}),
    "by_path.json": json.dumps({record["wav"]: record["text"] for record in RECORDS}),
    "by_id.json": json.dumps({f"u{index}": {"words": text} for index, text in enumerate(TEXTS)}),
    "rows.json": json.dumps([list(record.values()) for record in RECORDS]),
    "columns.json": json.dumps({key: [record[key] for record in RECORDS] for key in ("text", "wav")}),
    "nested.jsonl": to_json_lines(
        {"audio": {"path": record["wav"]}, "prompt": {"text": "다른 말"}, "text": record["text"]}
        for record in RECORDS
    ),
    "validated.tsv": "path\tsentence\n" + format_lines("u{index}.wav\t{text}"),
    "eval.trn": format_lines("wavs/u{index}.wav :: n/ {text} b/"),
    "voice.list": format_lines("wavs/u{index}.wav|화자|KO|{text}"),
    "meta.lst": format_lines("u{index}|다른 말입니다.|prompts/p{index}.wav|{text}"),
    "vits.txt": format_lines("wavs/u{index}.wav|0|[KO]{text}[KO]"),
    "fleurs.tsv": format_lines("15{index}\tu{index}.wav\t{text}\t{bare}\t37718\tMALE"),
    "already_cut.csv": "file,start,end,text\n" + format_lines("u{index}.wav,10{index},10{index}.5,{text}"),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_read_corpus_finds_manifest_and_pairs_text_with_audio(tmp_path, name):
    write_file(tmp_path / name, MANIFESTS[name])
    write_file(tmp_path / "config.json", '{"sample_rate": 16000}')
    (tmp_path / "wavs").mkdir()
    for record in RECORDS:
        soundfile.write(tmp_path / record["wav"], RAMP[: 2 * RATE], RATE)
    corpus = read_corpus(tmp_path)
    assert [(utterance.text, utterance.audio) for utterance in corpus.utterances] == [
        (record["text"], tmp_path / record["wav"]) for record in RECORDS
    ]
    assert not corpus.issues


SEGMENTS = [(start, end, text) for (start, end), text in zip(INTERVALS, TEXTS, strict=True)]
SEGMENT_FILES = {
    "talk.srt": "".join(
        f"{number}\r\n00:00:{start:06.3f} --> 00:00:{end:06.3f}\r\n<i>{text}</i>\r\n\r\n".replace(".", ",", 2)
        for number, (start, end, text) in enumerate(SEGMENTS, 1)
    ),
    "talk.TextGrid": format_textgrid(
        {"tones": [(1, "높음")], "words": [(0.5, 1, "오늘은")], "sentences": SEGMENTS}
    ),
    "talk.json": json.dumps(
        {
            "text": " ".join(TEXTS),
            "segments": [{"start": start, "end": end, "text": text} for start, end, text in SEGMENTS],
        }
    ),
    "nemo.json": to_json_lines(
        {"audio_filepath": "talk.wav", "offset": start, "duration": end - start, "text": text}
        for start, end, text in SEGMENTS
    ),
    "supervisions.jsonl.gz": gzip.compress(
        to_json_lines(
            {"id": f"s{start}", "recording_id": "r", "start": start, "duration": end - start, "text": text}
            for start, end, text in SEGMENTS
        ).encode()
    ),
}


@pytest.mark.parametrize("name", SEGMENT_FILES)
def test_read_corpus_extracts_segments_of_long_recording(tmp_path, name):
    write_file(tmp_path / name, SEGMENT_FILES[name])
    recordings = to_json_lines([{"id": "r", "sources": [{"type": "file", "source": "talk.wav"}]}])
    write_file(tmp_path / "recordings.jsonl.gz", gzip.compress(recordings.encode()))
    soundfile.write(tmp_path / "talk.wav", RAMP, RATE)
    corpus = read_corpus(tmp_path, tmp_path / ".cache")
    assert list_texts(corpus) == TEXTS
    assert [utterance.id for utterance in corpus.recorded] == [
        "talk_00000500",
        "talk_00002000",
        "talk_00004000",
    ]
    for utterance, (start, end) in zip(corpus.recorded, INTERVALS, strict=True):
        assert np.allclose(read_audio(utterance.audio), RAMP[int(start * RATE) : int(end * RATE)], atol=1e-4)
    assert not corpus.issues
    assert not read_corpus(tmp_path).recorded


def test_read_cues_labels_speaker_tiers_and_joins_words(tmp_path):
    tiers = {"kim": [(0, 1, ""), (3, 4, '""네"" 했다')], "lee": [(1, 2, "비가 온다")]}
    path = write_file(tmp_path / "a.TextGrid", format_textgrid(tiers))
    assert read_cues(path) == [Cue(1, 2, "비가 온다", "lee"), Cue(3, 4, '"네" 했다', "kim")]
    write_file(path, format_textgrid({"words": [(0, 1, "비가"), (1, 2, "온다"), (2, 3, ""), (3, 4, "네")]}))
    assert read_cues(str(path)) == [Cue(0, 2, "비가 온다"), Cue(3, 4, "네")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.TextGrid", SEGMENT_FILES["talk.TextGrid"][:-30], "truncated"),
        ("a.srt", "나무\n", "no timed Korean text"),
        ("a.jsonl", to_json_lines(RECORDS)[:-9], "line 3 is not valid JSON"),
        ("a.json", "5", "no column of Korean text"),
        ("a.jsonl.gz", SEGMENT_FILES["supervisions.jsonl.gz"][:-20], "corrupt gzip"),
    ],
    ids=["textgrid", "srt", "jsonl", "scalar", "gzip"],
)
def test_read_corpus_names_cause_of_corrupt_file(tmp_path, name, content, message):
    with pytest.raises(SaltError, match=message):
        read_corpus(write_file(tmp_path / name, content))


def test_json_label_with_word_timings_is_one_utterance(tmp_path):
    words = [{"word": word, "start": index, "end": index + 1} for index, word in enumerate(TEXTS[0].split())]
    write_file(
        tmp_path / "라벨링데이터/a.json", json.dumps({"전사정보": {"OrgLabelText": TEXTS[0]}, "words": words})
    )
    audio = write_file(tmp_path / "원천데이터/a.wav")
    assert [(utterance.text, utterance.audio) for utterance in read_corpus(tmp_path).utterances] == [
        (TEXTS[0], audio)
    ]


def test_text_column_option_resolves_ambiguous_corpus(tmp_path):
    write_file(tmp_path / "labels/a.json", json.dumps({"지역": "서울 경기", "발화": TEXTS[0]}))
    write_file(tmp_path / "labels/a.wav")
    with pytest.raises(SaltError, match=r"1 \(지역\), 2 \(발화\).*:text=COLUMN"):
        open_corpus("labels", tmp_path)
    assert list_texts(open_corpus("labels:text=발화", tmp_path)) == TEXTS[:1]
    write_file(tmp_path / "a.txt", format_lines("u{index}.wav|다른 말 {index}|{text}"))
    assert list_texts(open_corpus("a.txt:text=3:written", tmp_path)) == TEXTS
    with pytest.raises(SaltError, match="no column 9"):
        open_corpus("a.txt:text=9", tmp_path)


@pytest.mark.parametrize(
    ("marked", "spoken", "raw"),
    [
        ("b/ 아/ 그+ 그게 (70%)/(칠십 퍼센트)야* n/", "아 그 그게 칠십 퍼센트야", "아 그 그게 70%야"),
        ("(일곱 시)/(7시)에 o/ 가요.l/", "일곱 시에 가요.", "7시에 가요."),
        ("[KO]안녕[KO] [EN]OK[EN]", "안녕 OK", "안녕 OK"),
        *((text, text, text) for text in ["디즈니+ 사과/ 배", "시속 5 km/h, 물 2 l/분", "(1)/(2) 중에서"]),
    ],
)
def test_resolve_markup_keeps_what_was_said(tmp_path, marked, spoken, raw):
    path = write_file(tmp_path / "a.txt", marked)
    assert list_texts(read_corpus(path)) == [spoken]
    assert list_texts(read_corpus(path, as_written=True)) == [raw]


def test_resolve_markup_drops_audio_with_unintelligible_speech(tmp_path):
    write_file(tmp_path / "a.txt", "그게 u/ 말이야")
    write_file(tmp_path / "a.wav")
    corpus = read_corpus(tmp_path)
    assert [(utterance.text, utterance.audio) for utterance in corpus.utterances] == [("그게 말이야", None)]
    assert [issue.kind for issue in corpus.issues] == ["untranscribed speech"]


@pytest.mark.parametrize(
    "line", ["{'text': '나무'}", "wavs/a.wav => 나무", "00:00:01.000 --> 00:00:02.000 나무"]
)
def test_validate_text_excludes_file_syntax(tmp_path, line):
    corpus = validate_text(read_corpus(write_file(tmp_path / "a.txt", "\n".join([*TEXTS, line]))))
    assert list_texts(corpus) == TEXTS
    assert [issue.kind for issue in corpus.issues] == ["markup in text"]


@pytest.mark.parametrize("layout", ["bytes", "binary", "array"])
def test_read_parquet_accepts_audio_without_path(tmp_path, layout):
    soundfile.write(tmp_path / "a.flac", RAMP[:RATE], RATE)
    content = (tmp_path / "a.flac").read_bytes()
    cells = {
        "bytes": {"bytes": content},
        "binary": content,
        "array": {"array": RAMP[:RATE], "sampling_rate": RATE},
    }
    pyarrow.parquet.write_table(
        pyarrow.table({"audio": [cells[layout]], "text": TEXTS[:1]}), tmp_path / "a.parquet"
    )
    [utterance] = read_corpus(tmp_path / "a.parquet", tmp_path / ".cache").recorded
    assert np.allclose(read_audio(utterance.audio), RAMP[:RATE], atol=1e-4)
    utterance.audio.write_bytes(b"corrupt")
    [utterance] = read_corpus(tmp_path / "a.parquet", tmp_path / ".cache").recorded
    assert utterance.seconds == 1


@pytest.mark.parametrize(
    ("listed", "files", "expected"),
    [
        (
            ["wavs/kim/001.wav", "wavs/lee/001.wav", "wavs/lee/002.wav"],
            ["lee/001.wav", "KIM/001.flac", "002.wav"],
            [1, 0, 2],
        ),
        (["wavs/kim/001.wav", "wavs/lee/001.wav"], ["wavs/lee/001.wav"], [None, 0]),
        (["kim/001.wav", "lee/001.wav"], ["001.wav"], [None, None]),
        (["001.wav"], ["a/001.wav", "b/001.wav"], [None]),
        (["x" * 60 + "1", "x" * 60 + "2"], ["x" * 60 + "2.wav", "x" * 60 + "1.wav"], [1, 0]),
    ],
)
def test_match_audio_names_uses_full_stem_and_directories(tmp_path, listed, files, expected):
    utterances = read_corpus(
        write_file(tmp_path / "a.csv", "".join(f"{name}|가\n" for name in listed))
    ).utterances
    matches = match_audio_names(utterances, files)
    assert [matches.get(utterance.id) for utterance in utterances] == [
        None if index is None else files[index] for index in expected
    ]
    by_id = {utterance.id: f"{utterance.id}.wav" for utterance in utterances}
    assert match_audio_names(utterances, by_id.values()) == by_id
