"""The evaluation path, and golden tests of the stages `asr`, `scores` and `counts`."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

from saltlib import SaltError
from saltlib.audio import SAMPLE_RATE, read_audio
from saltlib.corpus import vad
from saltlib.corpus.utterance import Corpus, Utterance
from saltlib.evaluation import evaluate
from saltlib.evaluation.asr import Hypothesis, transcriber, transcripts
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcripts import parse_transcripts, transcribe_files
from saltlib.evaluation.evaluate import (
    AudioItem,
    AudioSet,
    EvaluationSettings,
    build_utterance_row,
    compute_single_pass_rates,
    evaluate_audio,
)
from saltlib.evaluation.metrics import MetricSettings
from saltlib.evaluation.mismatches import exclude_mismatches
from saltlib.evaluation.phone_errors import find_syllable_errors, get_pronounced_syllables
from saltlib.files import read_json

# Synthesized once by the bundled voice, so that a change to synthesis does not affect these tests.
SPEECH_PATH = Path(__file__).with_name("synthetic_speech.flac")
SENTENCE = "오늘은 날씨가 맑고 따뜻합니다."
TINY = ASRSettings(model="tiny", precision="float32")


@pytest.fixture(scope="module")
def items(tmp_path_factory):
    """Speech as it is, truncated, and after 20 seconds of silence."""
    directory = tmp_path_factory.mktemp("speech")
    speech = read_audio(SPEECH_PATH)
    waveforms = {
        "complete": speech,
        "truncated": speech[: len(speech) // 2],
        "padded": np.pad(speech, (20 * SAMPLE_RATE, 0)),
    }
    items = []
    for name, waveform in waveforms.items():
        soundfile.write(directory / f"{name}.wav", waveform, SAMPLE_RATE)
        items.append(AudioItem(Utterance(name, SENTENCE, name), directory / f"{name}.wav", SPEECH_PATH))
    return items


@pytest.mark.slow
def test_evaluate_audio_gives_same_rows_with_either_cache(items, tmp_path):
    transcript_path = tmp_path / "transcript.json"
    audio_sets = [AudioSet({"arm": "a"}, items[:2], transcript_path), AudioSet({"arm": "b"}, items[:2])]
    table = evaluate_audio(audio_sets, EvaluationSettings(TINY, workers=1), tmp_path)
    assert list(table.arm) == ["a", "a", "b", "b"]
    assert list(table.heard[:2]) == list(table.heard[2:])
    assert list(read_json(transcript_path)["heard"]) == ["complete", "truncated"]


def test_evaluate_audio_without_asr_lists_ids_and_paths(tmp_path):
    audio_set = AudioSet({"audio": "x"}, [AudioItem(Utterance("a", SENTENCE, ""), SPEECH_PATH)])
    table = evaluate_audio([audio_set], EvaluationSettings(None), tmp_path)
    assert table.to_dict("records") == [{"audio": "x", "id": "a", "clip": SPEECH_PATH}]


def test_parse_transcripts_reads_format_1():
    assert parse_transcripts({"format": 1, "heard": {"a": "가"}})["a"][:3] == ("가", False, None)


def test_single_pass_rates_use_no_retry_variant_or_cap():
    stored = {
        "retry": ("바다", {"heard": {"a": "바다"}, "looped": ["a"], "first_pass": {"a": "바다 바다 바다"}}),
        "variant": ("이십 명", {"heard": {"a": "20명"}}),
        "format 2": ("바다", {"format": 2, "heard": {"a": "바다"}, "looped": ["a"], "nats": {"a": 1}}),
    }
    errors = pd.DataFrame(
        {"arm": name} | build_utterance_row(Utterance("a", text, ""), Path(), parse_transcripts(data)["a"])
        for name, (text, data) in stored.items()
    )
    assert not errors.character_edits.any()
    rates = compute_single_pass_rates(errors, ["arm"])
    np.testing.assert_allclose(rates[["cer", "wer"]], [[2, 2], [2 / 3, 1 / 2], [np.nan, np.nan]])


@pytest.mark.slow
def test_transcribe_files_reports_progress_within_batch(monkeypatch):
    events = []
    encode_mels = transcriber.encode_mels
    monkeypatch.setattr(
        transcriber, "encode_mels", lambda *args: events.append("encode") or encode_mels(*args)
    )
    transcribe_files(TINY, dict.fromkeys("abcd", (SENTENCE, SPEECH_PATH)), events.append)
    assert events[:3] == ["encode", "encode", 1]
    assert [event for event in events if event != "encode"] == [1] * 4


@pytest.mark.slow
def test_transcribe_files_halves_batch_on_out_of_memory(monkeypatch):
    transcripts._load_transcriber.cache_clear()
    monkeypatch.setattr(transcripts, "_load_transcriber", transcriber.Transcriber)
    create_decoder = transcriber.Transcriber.create_decoder
    batch_sizes = []
    capacity = 1

    def fail_above_capacity(self, waveforms, on_work):
        batch_sizes.append(len(waveforms))
        if len(waveforms) > capacity:
            raise torch.OutOfMemoryError
        return create_decoder(self, waveforms, on_work)

    monkeypatch.setattr(transcriber.Transcriber, "create_decoder", fail_above_capacity)
    inputs = dict.fromkeys("abcd", (SENTENCE, SPEECH_PATH))
    progress = []
    assert transcribe_files(TINY, inputs, progress.append)["heard"] == dict.fromkeys("abcd", SENTENCE)
    assert batch_sizes == [4, 2, 1, 1, 1, 1]
    assert sum(progress) == 4
    capacity = 0
    with pytest.raises(SaltError, match="even for one clip"):
        transcribe_files(TINY, inputs, progress.append)


@pytest.mark.slow
def test_exclude_mismatches_drops_recording_and_keeps_text(tmp_path):
    texts = {"a": SENTENCE, "wrong": "문을 닫아 주세요.", "c": SENTENCE}
    corpus = Corpus("x", [Utterance(name, text, name, SPEECH_PATH) for name, text in texts.items()])
    checked = exclude_mismatches(corpus, TINY, tmp_path, workers=1)
    assert [utterance.id for utterance in checked.recorded] == ["a", "c"]
    assert len(checked.utterances) == 3
    assert [issue.id for issue in checked.issues] == ["wrong"]


@pytest.mark.slow
@pytest.mark.parametrize(("wrong_count", "expected"), [(118, "12 of 12 checked"), (70, "70 of 120 checked")])
def test_exclude_mismatches_rejects_mostly_wrong_corpus(tmp_path, monkeypatch, wrong_count, expected):
    monkeypatch.setattr(
        evaluate, "transcribe_files", lambda _, inputs, __: {"heard": dict.fromkeys(inputs, SENTENCE)}
    )
    texts = ["문을 닫아 주세요."] * wrong_count + [SENTENCE] * (120 - wrong_count)
    corpus = Corpus("x", [Utterance(f"u{index}", text, "", SPEECH_PATH) for index, text in enumerate(texts)])
    with pytest.raises(SaltError, match=expected):
        exclude_mismatches(corpus, TINY, tmp_path, workers=1)


@pytest.mark.slow
@pytest.mark.golden
def test_asr_stage_matches_golden(items, tmp_path, check_golden):
    outputs = {}
    for padding in ("full", "thinned"):
        settings = EvaluationSettings(TINY.model_copy(update={"padding": padding}), workers=1)
        table = evaluate_audio([AudioSet({}, items)], settings, tmp_path)
        outputs[f"{padding} hypotheses"] = " | ".join(table.heard)
        outputs[f"{padding} losses"] = table.nats.tolist()
        outputs[f"{padding} loops"] = table.looped.astype(int).tolist()
    ramp = np.sin(np.arange(32_000)) * np.geomspace(1e-4, 1, 32_000)
    outputs["active blocks"] = len(vad.find_active_blocks(ramp, 16_000))
    outputs["trimmed samples"] = len(vad.trim_silence(ramp, 16_000))
    check_golden("asr", outputs, abs=0.03)


@pytest.mark.slow
@pytest.mark.golden
def test_scores_stage_matches_golden(items, tmp_path, check_golden):
    path = Path(distribution("f5-tts").locate_file("f5_tts/infer/examples/basic/basic_ref_en.wav"))
    padded_path = tmp_path / "padded.wav"
    soundfile.write(padded_path, np.pad(read_audio(SPEECH_PATH), SAMPLE_RATE) / 20, SAMPLE_RATE)
    audio_set = AudioSet({}, [items[1], items[0]._replace(path=path), items[0]._replace(path=padded_path)])
    metrics = MetricSettings().list_metrics(tmp_path)
    table = evaluate_audio([audio_set], EvaluationSettings(None, metrics, workers=1), tmp_path)
    check_golden("scores", {metric.name: table[metric.name].tolist() for metric in metrics}, abs=2e-3)


@pytest.mark.slow
@pytest.mark.golden
def test_counts_stage_matches_golden(check_golden):
    pairs = [
        ("국물이 식기 전에 얼른 드세요.", "국밥이 시키 전에 얼른 드세요"),
        ("사과 스무 개를 6,800원에 샀다.", "사과 20개를 6천 8백 원에 쌌다"),
        ("같이 신라의 꽃잎을 놓고 앉는다.", "가치 실라에 꼰닙을 노코 안는다 ☃"),
        ("내일 오후 3시 30분에 TV를 봐요!", "네일 오후 세시 삼십분에 티비를 봐요"),
        ("겉옷 하나", "겉 옷하나 " * 5),
        ("나무 그늘", ""),
    ]
    outputs = {}
    for reference, text in pairs:
        row = build_utterance_row(
            Utterance("a", reference, ""), Path("a.wav"), Hypothesis(text, True, 1.234, text * 2)
        )
        outputs[f"{reference} single pass"] = [row.pop(name) for name in list(row) if "single_pass" in name]
        outputs[reference] = [float(value) for value in row.values() if isinstance(value, int | float)]
        outputs[f"{reference} errors"] = str(find_syllable_errors(reference, text))
        syllables = get_pronounced_syllables(reference)
        outputs[f"{reference} changes"] = str([(syllable, sorted(names)) for syllable, names in syllables])
    check_golden("counts", outputs)
