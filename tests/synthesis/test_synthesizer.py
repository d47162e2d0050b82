import numpy as np
import pytest
import soxr
import torch
from toy_corpus import generate_sentences, write_speakers

import saltlib
from saltlib.audio import SAMPLE_RATE, read_audio
from saltlib.cli import main
from saltlib.corpus.practice import practice_sentences
from saltlib.devices import use_torch_threads
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.migrations import V1_BACKBONE_DEFAULTS
from saltlib.models.checkpoints import load_checkpoint, save_checkpoint
from saltlib.models.small.settings import NO_POSTPROCESSING
from saltlib.synthesis.model_spec import BUNDLED_VOICE
from saltlib.synthesis.synthesizer import Synthesizer
from saltlib.text.hangul import ONSETS, PUNCTUATION, VOWELS
from saltlib.text.schemes import to_scheme


@pytest.mark.slow
def test_bundled_voice_is_small_and_intelligible():
    from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE, Transcriber

    texts = [
        "오늘 날씨가 정말 좋습니다.",
        "내일 3시에 학교 앞에서 만날까요?",
        "“네, 좋아요!” 친구가 웃으면서 말했다. 우리는 같이 집으로 갔다",
    ]
    waveforms = [soxr.resample(waveform, SAMPLE_RATE, ASR_SAMPLE_RATE) for waveform in saltlib.speak(texts)]
    assert saltlib.cer(texts, Transcriber(ASRSettings(model="base")).transcribe(waveforms)) < 0.2
    assert BUNDLED_VOICE.stat().st_size < 15e6


def test_speak_is_deterministic_for_strings_and_lists():
    waveform = saltlib.speak("안녕하세요.")
    assert waveform.dtype == np.float32
    assert np.abs(waveform).max() <= 1
    assert np.array_equal(waveform, saltlib.speak(["네.", "안녕하세요."], str(BUNDLED_VOICE))[1])
    assert saltlib.speak([]) == []


@pytest.mark.slow
def test_speak_distinguishes_every_jamo():
    syllables = [chr(0xAC00 + 588 * onset) for onset in range(len(ONSETS))]
    syllables += [chr(ord("아") + 28 * vowel) for vowel in range(1, len(VOWELS))]
    waveforms = saltlib.speak(syllables)
    assert all(np.abs(waveform).max() > 0.05 for waveform in waveforms)
    assert len({waveform.tobytes() for waveform in waveforms}) == len(syllables) - 2  # 얘 is 예, and 웨 is 외


def test_speak_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("saltlib.synthesis.synthesizer.PROGRESS_DELAY_SECONDS", 0)
    saltlib.speak(["바다로 가자. 하늘을 보자.", "네."])
    assert "11/11" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [("?!", "nothing to say"), ("☃", "☃"), pytest.param("가" * 10_001, "10,000", id="long")],
)
def test_speak_rejects_invalid_text(text, message):
    with pytest.raises(saltlib.SaltError, match=message):
        saltlib.speak([text])


def test_say_defaults_to_bundled_voice(tmp_path):
    assert main(["say", "안녕하세요", "-o", str(tmp_path / "hello.wav")]) == 0
    assert (tmp_path / "hello.wav").stat().st_size > SAMPLE_RATE


@pytest.mark.slow
def test_say_texts_writes_one_file_per_row(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("saltlib.synthesis.synthesizer.UTTERANCES_PER_BATCH", 2)
    texts = {"a": "사과 3개.", "b": "네.", "c": "안녕하세요."}
    rows = [f"{name}|{text}" for name, text in texts.items()]
    (tmp_path / "texts.csv").write_text("\n".join(["id|text", *rows, "d|?!"]), "utf-8")
    assert main(["say", "--texts", str(tmp_path / "texts.csv"), "-o", str(tmp_path / "wavs")]) == 0
    assert "row 5" in capsys.readouterr().err
    assert sorted(path.name for path in (tmp_path / "wavs").iterdir()) == ["a.wav", "b.wav", "c.wav"]
    for name, text in texts.items():
        np.testing.assert_allclose(read_audio(tmp_path / f"wavs/{name}.wav"), saltlib.speak(text), atol=1e-4)


def test_say_texts_never_overwrites_recordings(tmp_path, capsys):
    corpus = write_speakers(tmp_path, {"kim": generate_sentences(2)})
    recording = (corpus / "kim/wav/kim00000.wav").read_bytes()
    assert main(["say", "--texts", str(corpus), "-o", str(corpus / "kim/wav")]) == 1
    assert "is an input recording" in capsys.readouterr().err
    assert (corpus / "kim/wav/kim00000.wav").read_bytes() == recording


def test_speak_computes_on_one_thread():
    thread_counts = set()

    class ThreadRecorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            if function in (torch.nn.functional.linear, torch.fft.rfft):
                thread_counts.add(torch.get_num_threads())
            return function(*arguments, **(options or {}))

    with use_torch_threads(2), ThreadRecorder():
        saltlib.speak("네.")
        assert torch.get_num_threads() == 2
    assert thread_counts == {1}


@pytest.mark.slow
def test_practice_sentences_are_distinct_and_cover_vocabulary():
    texts = practice_sentences()
    assert len(set(texts)) == len(texts) >= 1300
    tokens = {token for text in texts for token in saltlib.tokenize(text, "salt-vcp")}
    assert tokens >= set(to_scheme("salt-vcp").vocabulary) - set(PUNCTUATION)


@pytest.mark.slow
def test_v1_checkpoint_has_no_postprocessing(tmp_path):
    tensors, metadata = load_checkpoint(BUNDLED_VOICE)
    for name in V1_BACKBONE_DEFAULTS["small"]:
        del metadata["recipe"]["backbone"][name]
    save_checkpoint(tmp_path / "v1.safetensors", tensors, metadata)
    waveform = saltlib.speak("네.", tmp_path / "v1.safetensors")
    [expected] = Synthesizer(BUNDLED_VOICE, {"backbone": NO_POSTPROCESSING}).synthesize(["네."])
    assert np.array_equal(waveform, expected)
    assert not np.array_equal(waveform, saltlib.speak("네."))
