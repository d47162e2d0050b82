import numpy as np
import pytest
import soundfile
from toy_corpus import write_m4a

import saltlib
from saltlib.cli import main
from saltlib.corpus.formats.entries import ManifestEntry
from saltlib.corpus.loading import read_corpus
from saltlib.errors import SaltError
from saltlib.evaluation import segmentation
from saltlib.evaluation.segmentation import decode_recording, match_script, read_script, transcribe_chunks
from saltlib.tables import read_table

LINES = [
    "오늘은 날씨가 맑고 따뜻합니다.",
    "도서관에서 책을 빌려 왔어요.",
    "내일 아침에 공원을 산책할까요?",
    "동생이 부엌에서 저녁을 만듭니다.",
]
A, B, C, D = LINES
ASIDE = "잠깐 물 좀 마시고 다시 할게"
SYLLABLE_BLOCKS = 8


def simulate_speech(speech):
    """Return the VAD mask and an exact ASR function. In `speech`, / pauses for 0.1 s, and | for 0.6 s."""
    activity = [False] * 20
    syllables = {}
    for character in speech:
        if character.isalpha():
            syllables[len(activity) + SYLLABLE_BLOCKS // 2] = character
            activity += [True] * SYLLABLE_BLOCKS
        activity += [False] * {" ": 3, "/": 5, "|": 30}.get(character, 0)

    def transcribe(spans):
        return ["".join(syllables.get(block, "") for block in range(*span)) for span in spans]

    return np.array(activity + [False] * 20), transcribe


def match_speech(speech, script=LINES, asr_errors=None):
    """Return the segments of simulated `speech`. `asr_errors` maps exact hypotheses to wrong ones."""
    activity, transcribe_exactly = simulate_speech(speech)

    def transcribe(spans):
        return [(asr_errors or {}).get(text, text) for text in transcribe_exactly(spans)]

    return match_script(activity, [ManifestEntry("", "", text) for text in script], transcribe)


@pytest.mark.parametrize(
    ("speech", "expected_lines", "expected_problems"),
    [
        pytest.param(f"{A}|{B}|{C}|{D}", [0, 1, 2, 3], [], id="clean"),
        pytest.param(f"{A}|{D}", [0, 3], [], id="skipped lines"),
        pytest.param(f"{A}|{C}|{D}|{B}", [0, 2, 3, 1], [], id="out of order"),
        pytest.param(f"{A}|{ASIDE}|{B}", [0, 1], ["not in the script"], id="aside"),
        pytest.param(f"{A}/{ASIDE}|{B}", [0, 1], ["not in the script"], id="aside after a short pause"),
        pytest.param(f"{A}|도서관에서|{B}", [0, 1], ["not in the script"], id="false start"),
        pytest.param(f"{A}|도서관에서/{B}", [0, 1], ["not in the script"], id="false start, short pause"),
        pytest.param(f"{A}|{B}|{B}|{C}", [0, 1, 2], ["another take is used"], id="retake"),
        pytest.param(f"{A}|{B.replace(' ', '|')}|{C}", [0, 1, 2], [], id="pauses inside a line"),
        pytest.param(f"{A}/{B}/{C}/{D}", [0, 1, 2, 3], [], id="short pauses"),
        pytest.param(f"{B}/{C.replace(' ', '|', 1)}", [1, 2], [], id="longer pause after the first word"),
        pytest.param(
            f"{A}|도서관에서 책을|책을 빌려 왔어요", [0], ["words are added or missing"], id="restart"
        ),
        pytest.param(f"{A}|도서관에서 빌려 왔어요", [0], ["words are added or missing"], id="omitted word"),
    ],
)
def test_match_script_accepts_only_exact_intervals(speech, expected_lines, expected_problems):
    segments = match_speech(speech)
    accepted = [segment for segment in segments if not segment.problem]
    assert [index for segment in accepted for index in segment.lines] == expected_lines
    for segment, index in zip(accepted, expected_lines, strict=True):
        assert segment.hypothesis.replace(" ", "") == LINES[index][:-1].replace(" ", "")
    assert sorted({segment.problem for segment in segments} - {""}) == expected_problems


def test_match_script_detects_false_start_that_asr_omits():
    asr_errors = {"도서관에서도서관에서책을빌려왔어요": B}
    segments = match_speech(f"{A}|도서관에서/{B}|{C}", asr_errors=asr_errors)
    assert [segment.problem for segment in segments] == ["", "not in the script", "", ""]
    assert segments[2].hypothesis == "도서관에서책을빌려왔어요"


def test_match_script_recovers_line_with_hallucinated_chunk():
    segments = match_speech(
        f"{A}|도서관에서|책을 빌려 왔어요|{C}", asr_errors={"도서관에서": "구독과 좋아요 부탁합니다"}
    )
    assert [(segment.lines[0], segment.problem) for segment in segments] == [(0, ""), (1, ""), (2, "")]


def test_match_script_separates_first_word_from_preceding_aside():
    segments = match_speech(f"{A}|{ASIDE}/도서관에서|책을 빌려 왔어요")
    assert [segment.problem for segment in segments] == ["", "not in the script", ""]
    assert segments[2].hypothesis == "도서관에서 책을빌려왔어요"


def test_find_chunks_keeps_syllable_after_stop_closure():
    activity = np.repeat([True, False, True, False, True], [60, 16, 8, 16, 60])
    assert segmentation.find_chunks(activity) == [(0, 92), (92, 160)]


def test_match_script_keeps_last_take():
    assert [segment.problem for segment in match_speech(f"{A}|{A}")] == ["another take is used", ""]


def test_match_script_joins_lines_without_pause():
    [segment] = match_speech("가나다라마바사아자차카타", ["가나다라마바", "사아자차카타"])
    assert (list(segment.lines), segment.problem) == ([0, 1], "")


def test_match_script_resolves_equal_lines_by_order():
    segments = match_speech(f"네|{A}|네|{B}", ["네.", A, "네.", B])
    assert [(segment.lines[0], segment.problem) for segment in segments] == [
        (index, "") for index in range(4)
    ]


@pytest.mark.parametrize("unspoken", ["네.", "* * *", "제1장"])
def test_match_script_skips_short_line(unspoken):
    segments = match_speech(f"{A}|{B}", [A, unspoken, B])
    assert [(list(segment.lines), segment.problem) for segment in segments] == [([0], ""), ([2], "")]


def test_match_script_tolerates_asr_errors_and_digits():
    segments = match_speech("도서간에서 책을 빌려 와써요|사과 세 개를 샀다", [B, "사과 3개를 샀다."])
    assert [segment.problem for segment in segments] == ["", ""]


def test_match_script_finds_excerpt_of_long_script():
    rng = np.random.default_rng(0)
    script = ["".join(map(chr, rng.integers(ord("가"), ord("힣"), 12))) for _ in range(200)]
    segments = match_speech("|".join(script[150:153]), script)
    assert [segment.lines[0] for segment in segments] == [150, 151, 152]


@pytest.mark.parametrize(
    ("hypothesis", "is_accepted"),
    [(A, True), ("", False), ("Thank you.", False), ("네", False), (A * 5, False)],
)
def test_transcribe_chunks_excludes_implausible_hypotheses(hypothesis, is_accepted):
    [segment] = transcribe_chunks(simulate_speech(A)[0], lambda spans: [hypothesis])
    assert (not segment.problem) == is_accepted


def test_find_chunks_limits_length_without_pauses():
    chunks = segmentation.find_chunks(np.ones(5000, bool))
    lengths = [chunk.end - chunk.start for chunk in chunks]
    assert sum(lengths) == 5000
    assert max(lengths) <= segmentation.MAX_CHUNK_BLOCKS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("script.txt", f"{A}\n\n{B}\n"),
        ("numbered.txt", f"1. {A}\n2. {B}\n"),
        ("script.srt", f"1\n00:00:01,000 --> 00:00:02,000\n{A}\n\n2\n00:00:03,000 --> 00:00:04,000\n{B}\n"),
        ("script.TextGrid", f'"ooTextFile" "TextGrid" 0 4 1 "IntervalTier" "s" 0 4 2 0 2 "{A}" 2 4 "{B}"'),
    ],
    ids=["plain", "numbered", "srt", "textgrid"],
)
def test_read_script_accepts_each_format(tmp_path, name, content):
    (tmp_path / name).write_text(content, "cp949")
    for recording in ("script.wav", "other.wav"):
        soundfile.write(tmp_path / recording, np.zeros(100), 8000)
    assert [line.text for line in read_script(tmp_path / name)] == [A, B]


def test_read_script_splits_paragraph(tmp_path):
    (tmp_path / "script.txt").write_text(" ".join(LINES * 2), "utf-8")
    assert [line.text for line in read_script(tmp_path / "script.txt")] == LINES * 2


@pytest.mark.slow
def test_decode_recording_streams_m4a_over_ten_minutes(tmp_path):
    write_m4a(tmp_path / "long.m4a", np.zeros(660 * 8000), 8000)
    decode_recording(tmp_path / "long.m4a", tmp_path / "decoded")
    assert soundfile.info(tmp_path / "decoded").duration == pytest.approx(660, abs=0.3)


def test_decode_recording_rejects_long_input_by_header(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(4 * 3600 * 10), 10)
    with pytest.raises(SaltError, match="limit of 3 hours"):
        decode_recording(tmp_path / "long.wav", tmp_path / "decoded")


@pytest.mark.parametrize("name", ["text.m4a", "text.wav", "absent.wav", "noise.wav"])
def test_segment_command_rejects_bad_audio_in_one_line(tmp_path, capsys, name):
    (tmp_path / "text.m4a").write_text("not audio")
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.01, 80_000), 16_000)
    assert main(["segment", str(tmp_path / name), "-o", str(tmp_path / "corpus")]) == 1
    [message] = capsys.readouterr().err.splitlines()
    assert name in message
    assert not list(tmp_path.glob("corpus/*"))


@pytest.mark.parametrize("name", segmentation.OUTPUT_NAMES)
def test_segment_command_never_overwrites(tmp_path, capsys, name):
    (tmp_path / name).write_text("the user's")
    assert main(["segment", "recording.wav", "-o", str(tmp_path)]) == 1
    assert "already exists" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "the user's"


@pytest.mark.slow
def test_segment_command_writes_corpus_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pause = np.zeros(24_000)
    waveform = np.concatenate([part for text in (A, ASIDE, B, D) for part in (pause, saltlib.speak(text))])
    write_m4a(
        tmp_path / "phone.m4a", waveform + np.random.default_rng(0).normal(0, 0.001, len(waveform)), 24_000
    )
    (tmp_path / "script.txt").write_text("\n".join(LINES), "utf-8")
    command = ["segment", "phone.m4a", "--script", "script.txt", "-o", "corpus"]

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(segmentation, "_write_corpus", interrupt)
        assert main(command) == 130
    with monkeypatch.context() as patch:
        patch.setattr("saltlib.evaluation.evaluate.transcribe_files", interrupt)  # every hypothesis is cached
        assert main(command) == 0
    corpus = read_corpus(tmp_path / "corpus")
    assert [utterance.text for utterance in corpus.recorded] == [A, B, D]
    assert not corpus.issues
    excluded = read_table(tmp_path / "corpus/excluded.csv")
    assert set(excluded.reason) == {"not in the script", "not found in the audio"}
    assert list(excluded.text.dropna()) == [C]

    assert main(["segment", "phone.m4a", "-o", "machine"]) == 0
    metadata = read_table(tmp_path / "machine/metadata.csv")
    assert set(metadata.text_source) == {"machine transcript"}
    assert saltlib.cer([A + ASIDE + B + D], ["".join(metadata.text)]) < 0.2
