import csv
import io
import shutil
import unicodedata

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from toy_corpus import PROJECT, synthesize_chords

from saltlib import SaltError, sheets
from saltlib.audio import read_audio
from saltlib.cli import main
from saltlib.corpus.loading import open_corpus, read_corpus
from saltlib.corpus.validation import validate_corpus, validate_text
from saltlib.experiment.profile import load_profile
from saltlib.text.g2p.lexicon import read_lexicon

TEXTS = ['"안녕," 하고 말했다.', "똠방각하는 쉬었다.", "비가 온다; 눈도 온다.", "네, 세 명입니다."]
NAMES = ["녹음_1", "녹음_2", "b 3", "LJ001-0004"]
RAW_TEXTS = [text.replace("세 명", "3명") for text in TEXTS]
LAYOUTS = {  # a header, and a function from a name, raw text and normalized text to a row
    "KSS": (
        ["path", "written", "expanded"] + ["x"] * 3,
        lambda name, raw_text, text: [f"wavs/{name}.wav", raw_text, text, text, "1.5", "Hi, you."],
    ),
    "LJSpeech": (["id", "text", "normalized_text"], lambda name, raw_text, text: [name, raw_text, text]),
    "F5": (["audio_file", "text"], lambda name, raw_text, text: [f"wavs\\{name}.WAV", text]),
    "text first": (["Sentence", "File name"], lambda name, raw_text, text: [text, f"{name}.wav"]),
    "with a speaker": (
        ["파일", "화자", "문장"],
        lambda name, raw_text, text: [f"C:\\moved\\wavs\\{name}.wav", "7", text],
    ),
    "id last": (["text", "id"], lambda name, raw_text, text: [text, name]),
    "unknown header": (["clip", "words"], lambda name, raw_text, text: [f"./wavs/{name}.wav", text]),
}


def to_nfd(text):
    return unicodedata.normalize("NFD", text)


def encode_text(text, encoding):
    return to_nfd(text).encode() if encoding == "decomposed" else text.encode(encoding)


ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp949", "decomposed"])
NEWLINES = st.sampled_from(["\n", "\r\n", "\r", "\n\n"])


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    """A directory of recordings with decomposed (NFD) names, as macOS writes them."""
    directory = tmp_path_factory.mktemp("data") / to_nfd("내 녹음")
    (directory / "wavs").mkdir(parents=True)
    for name, text in zip(NAMES, TEXTS, strict=True):
        soundfile.write(directory / "wavs" / to_nfd(f"{name}.wav"), synthesize_chords(text, 8000), 8000)
    return directory


def list_rows(corpus):
    return [
        (utterance.text, utterance.audio and unicodedata.normalize("NFC", utterance.audio.stem))
        for utterance in corpus.utterances
    ]


def write_and_read(directory, content, name="metadata.csv"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(directory / name)


@given(
    layout=st.sampled_from(list(LAYOUTS)),
    encoding=ENCODINGS,
    separator=st.sampled_from("|\t,;"),
    quoted=st.booleans(),
    newline=NEWLINES,
    title=st.sampled_from([[], [["대본"]], [["", "", ""]], [["말뭉치 2판", "", ""], []]]),
    has_header=st.booleans(),
)
def test_read_transcript_is_independent_of_encoding_and_dialect(
    corpus_directory, layout, encoding, separator, quoted, newline, title, has_header
):
    header, row = LAYOUTS[layout]
    rows = title + [header] * has_header + list(map(row, NAMES, RAW_TEXTS, TEXTS))
    text = io.StringIO()
    if quoted or separator in ",;":
        csv.writer(text, delimiter=separator, lineterminator=newline).writerows(rows)
    else:
        text.writelines(separator.join(row) + newline for row in rows)
    (corpus_directory / "metadata.csv").write_bytes(encode_text(text.getvalue(), encoding))
    corpus = read_corpus(corpus_directory.with_name("내 녹음"))
    assert list_rows(corpus) == list(zip(TEXTS, NAMES, strict=True))
    assert not corpus.issues


@given(st.text('가나a1.wav|,;\t"\n\r/\\ :', max_size=60), st.sampled_from(["", "audio,text\n", "a.wav|가\n"]))
def test_read_transcript_returns_safe_ids_or_raises(corpus_directory, body, start):
    try:
        ids = [
            utterance.id for utterance in write_and_read(corpus_directory, start + body, "any.csv").utterances
        ]
    except SaltError as error:
        assert "any.csv" in str(error)
    else:
        assert len(set(map(str.casefold, ids))) == len(ids)
        assert not any("/" in utterance_id or utterance_id[0] == "." for utterance_id in ids)


def test_read_transcript_reads_every_transcript_sheet(corpus_directory):
    workbook = openpyxl.Workbook()
    workbook.active.append(["메모"])
    for part in (slice(2), slice(2, 4)):
        sheet = workbook.create_sheet()
        for row in [["대본"], [], ["Text", "Audio"], *zip(TEXTS[part], NAMES[part], strict=True)]:
            sheet.append(row)
    workbook.save(corpus_directory / "대본.xlsx")
    corpus = read_corpus(corpus_directory / "대본.xlsx")
    assert list_rows(corpus) == list(zip(TEXTS, NAMES, strict=True))
    assert "대본.xlsx [Sheet] is no transcript" in corpus.describe()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "a.wav|홍길동|나무가 크다\nb.wav|임꺽정|비가 온다\n",
            r"2 and 3 both hold Korean.*2 \(홍길동\).*:text=",
        ),
        ("a.wav,나무\nb.wav,바다\nc.wav,네, 그래요\n", "row 3 has more cells"),
        ("audio,text\na.wav,네, 그래요\n", "row 2 has more cells"),
        ('a.wav,"가\nb.wav,나\n', "row 1: .*quotation mark"),
        ("LJ001|Printing, in the only sense\n", "no column of Korean text"),
        ("", "no sentences"),
        (b"\x80\xff\xfe\x80\x81", "not text"),
    ],
)
def test_read_transcript_names_cause_of_rejection(tmp_path, content, message):
    with pytest.raises(SaltError, match=message):
        write_and_read(tmp_path, content)


def test_read_transcript_rejects_too_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 2)
    with pytest.raises(SaltError, match="limit of 2 rows"):
        write_and_read(tmp_path, "가\n나\n다\n")


def test_build_corpus_assigns_safe_unique_ids(tmp_path):
    names = [
        "a/1.wav",
        "b/1.wav",
        "X.wav",
        "x.flac",
        "../...wav",
        "nul.wav",
        "=a b:c.wav",
        "긴" * 300 + ".wav",
    ]
    ids = [
        utterance.id
        for utterance in write_and_read(tmp_path, "".join(f"{name}|가\n" for name in names)).utterances
    ]
    assert len(set(map(str.casefold, ids))) == len(names)
    assert ids[4:] == ["__", "_nul", "_a_b_c", "긴" * 60]


def test_audio_locator_reports_ambiguous_name(tmp_path):
    for directory in ("clean", "noisy"):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "a.wav").touch()
    corpus = write_and_read(tmp_path, "a.wav|가\n")
    assert not corpus.recorded
    assert corpus.issues[0].detail == "it could be clean/a.wav and noisy/a.wav"
    (tmp_path / "noisy/a.wav").unlink()
    assert not write_and_read(tmp_path, "/gone/noisy/a.wav|가\n").recorded


@given(encoding=ENCODINGS, newline=NEWLINES)
def test_read_transcript_splits_plain_text_into_sentences(corpus_directory, encoding, newline):
    lines = ['"가자."', *TEXTS, "비가 온다. " * 200]
    corpus = write_and_read(
        corpus_directory, encode_text(newline.join(lines).replace("네, ", "네,\t"), encoding), "plain.txt"
    )
    assert [utterance.text for utterance in corpus.utterances] == lines[:-1] + ["비가 온다."] * 200
    assert not corpus.issues


def test_read_sidecars_accepts_every_audio_format(tmp_path):
    formats = [
        ("wav", 44_100, "txt", "cp949"),
        ("FLAC", 16_000, "lab", "utf-16"),
        ("mp3", 22_050, "TXT", "utf-8-sig"),
    ]
    for name, text, (audio, rate, suffix, encoding) in zip(
        NAMES, TEXTS, [*formats, ("ogg", 48_000, "txt", "decomposed")], strict=True
    ):
        directory = tmp_path / "화자 1"
        directory.mkdir(exist_ok=True)
        soundfile.write(directory / to_nfd(f"{name}.{audio}"), synthesize_chords(text, rate), rate)
        (directory / f"{name}.{suffix}").write_bytes(encode_text(text + "\r\n", encoding))
    for unpaired_name in ("README.txt", "lone.wav", "._b 3.wav"):
        (tmp_path / unpaired_name).write_text("읽어 보세요")
    corpus = validate_corpus(read_corpus(tmp_path), tmp_path / ".cache")
    assert sorted(list_rows(corpus)) == sorted(zip(TEXTS, NAMES, strict=True))
    assert [(issue.source, issue.kind) for issue in corpus.issues] == [
        ("lone.wav", "audio without text"),
        ("README.txt", "text without audio"),
    ]
    for utterance in corpus.utterances:
        assert len(read_audio(utterance.audio)) == pytest.approx(
            len(synthesize_chords(utterance.text, 24_000)), rel=0.05
        )


@pytest.fixture
def dataset(corpus_directory, tmp_path):
    """Two shards as `datasets` writes them. The second has no file names, as in the hub's copy of KSS."""
    audio_files = [(corpus_directory / "wavs" / to_nfd(f"{name}.wav")).read_bytes() for name in NAMES]
    (tmp_path / "set/data").mkdir(parents=True)
    for shard, paths in enumerate([["a.wav", "a.wav"], [None, None]]):
        rows = slice(2 * shard, 2 * shard + 2)
        audio = [
            {"bytes": content, "path": path} for content, path in zip(audio_files[rows], paths, strict=True)
        ]
        table = pyarrow.table(
            {"audio": audio, "original_script": RAW_TEXTS[rows], "expanded_script": TEXTS[rows]}
        )
        pyarrow.parquet.write_table(table, tmp_path / f"set/data/train-0000{shard}-of-00002.parquet")
    return tmp_path / "set", audio_files


def test_read_parquet_extracts_audio_once(dataset, tmp_path):
    directory, audio_files = dataset
    corpus = validate_corpus(read_corpus(directory, tmp_path / "cache"), tmp_path / "cache")
    assert [(utterance.text, utterance.audio.read_bytes()) for utterance in corpus.utterances] == list(
        zip(TEXTS, audio_files, strict=True)
    )
    assert len({utterance.id for utterance in corpus.utterances}) == 4
    assert not corpus.issues
    modified_ns = corpus.utterances[0].audio.stat().st_mtime_ns
    assert read_corpus(directory, tmp_path / "cache").utterances[0].audio.stat().st_mtime_ns == modified_ns
    assert [(utterance.text, utterance.audio) for utterance in read_corpus(directory).utterances] == [
        (text, None) for text in TEXTS
    ]


def test_open_corpus_selects_raw_text(dataset, corpus_directory, tmp_path, monkeypatch):
    rows = map(LAYOUTS["KSS"][1], NAMES, RAW_TEXTS, TEXTS)
    write_and_read(corpus_directory, "\n".join(map("|".join, rows)))
    monkeypatch.setenv("SALT_KSS", str(corpus_directory))
    assert list_rows(open_corpus("kss:written", tmp_path)) == list(zip(RAW_TEXTS, NAMES, strict=True))
    assert [utterance.text for utterance in open_corpus("set:written", tmp_path).utterances] == RAW_TEXTS


def test_read_parquet_names_corrupt_shard(dataset):
    shard = next(dataset[0].rglob("*.parquet"))
    shard.write_bytes(shard.read_bytes()[:-20])
    with pytest.raises(SaltError, match=f"cannot read .*{shard.name} as parquet"):
        read_corpus(dataset[0])


def test_open_corpus_reads_hub_snapshot(dataset, tmp_path, monkeypatch):
    def snapshot_download(repository, repo_type, allow_patterns):
        assert (repository, repo_type, allow_patterns) == ("me/voice", "dataset", ["data", "data/*"])
        return shutil.copytree(dataset[0], tmp_path / "snapshot")

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    corpus = open_corpus("hf:me/voice/data", tmp_path, tmp_path / "cache")
    assert corpus.name == "me/voice/data"
    assert len(corpus.recorded) == 4


def test_stats_command_reports_excluded_rows(tmp_path, capsys):
    (tmp_path / "a.txt").write_text("눈 ☃\n국물\n효과\n…\n바다\n", "utf-8")
    (tmp_path / "b.txt").write_text("궁물\n효꽈\n바다\n", "utf-8")
    (tmp_path / "words.csv").write_text("효과,효꽈", "cp949")
    assert main(["stats", str(tmp_path / "a.txt"), "--lexicon", str(tmp_path / "words.csv")]) == 0
    output = capsys.readouterr()
    assert "a.txt row 1: unreadable text (cannot read '☃'" in output.err
    assert "a.txt row 4" in output.err
    main(["stats", str(tmp_path / "b.txt")])
    assert capsys.readouterr().out.splitlines()[2] == output.out.splitlines()[2]


def test_validate_text_rejects_mostly_unusable_corpus(tmp_path):
    with pytest.raises(SaltError, match=r"2 of the 3 rows.*row 1: unreadable text.*こ"):
        validate_text(write_and_read(tmp_path, "a.wav|こ가\nb.wav|It is English.\nc.wav|가\n"))


@given(
    encoding=ENCODINGS,
    newline=NEWLINES,
    separator=st.sampled_from([",", ";", "\t", "|", ": ", "  "]),
    heading=st.sampled_from([[], ["표기{}발음"], ["내 사전", "Word{}Said as"], ["{}"]]),
)
def test_read_lexicon_is_independent_of_encoding_and_dialect(
    corpus_directory, encoding, newline, separator, heading
):
    lines = [line.format(separator) for line in [*heading, "발음{}바름", "김밥{}김빱", "물소리{}물쏘리"]]
    (corpus_directory / "사전.csv").write_bytes(encode_text(newline.join(lines), encoding))
    assert read_lexicon(corpus_directory / "사전.csv") == {"발음": "바름", "김밥": "김빱", "물소리": "물쏘리"}


def test_read_lexicon_uses_header_for_column_order(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("번호", "발음", "표기", "비고"), (1, "김빱", "김밥", "흔함")]:
        workbook.active.append(row)
    workbook.save(tmp_path / "사전.xlsx")
    overrides = {"lexicon": str(tmp_path / "사전.xlsx")}
    assert load_profile(PROJECT / "params/tiny.yaml", overrides).lexicon == {"김밥": "김빱"}


@given(encoding=ENCODINGS, newline=NEWLINES)
def test_load_profile_is_independent_of_encoding(corpus_directory, encoding, newline):
    lines = [
        "# 내 실험",
        "name: 실험",
        "arms: [{name: 내것, scheme: {coda: ㄴㅇ}}]",
        "lexicon:",
        "  김밥: 김빱",
    ]
    (corpus_directory / to_nfd("실험.yaml")).write_bytes(encode_text(newline.join(lines), encoding))
    profile = load_profile(corpus_directory / "실험.yaml")
    assert (profile.name, profile.arms[0].name, profile.lexicon) == ("실험", "내것", {"김밥": "김빱"})


@pytest.mark.parametrize("layout", ["{text},{id}", ",{id},{text}", "{index},{id},{text}"])
def test_read_transcript_uses_id_column_at_any_position(tmp_path, layout):
    rows = [("", "ID", "text"), (0, "1", "비가 온다."), (1, "2", "눈이 온다.")]
    lines = [layout.format(index=index, id=name, text=text) for index, name, text in rows]
    path = tmp_path / "texts.csv"
    path.write_text("\n".join(lines), "utf-8")
    assert [(utterance.id, utterance.text) for utterance in read_corpus(path).utterances] == [
        row[1:] for row in rows[1:]
    ]


def test_corpus_describe_counts_recordings(toy_corpus_directory):
    assert (
        read_corpus(toy_corpus_directory)
        .describe()
        .startswith("장난감 corpus: 40 sentences, 24 with a recording (0.")
    )


def test_load_profile_keeps_numeric_speaker_names_and_ids(tmp_path):
    settings = (
        "speakers: [010, 106]\nspeaker: 010\nsplit: {train: [1_0000], test: 010}\ntraining: {steps: 1_000}"
    )
    (tmp_path / "a.yaml").write_text(f"name: a\narms: [salt-n]\n{settings}", "utf-8")
    profile = load_profile(tmp_path / "a.yaml")
    assert (profile.speakers, profile.speaker, profile.split.train) == (["010", "106"], "010", ["1_0000"])
    assert (profile.split.test, profile.training.steps) == (10, 1000)
