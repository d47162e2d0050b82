"""Building a listening test."""

import json

import numpy as np
import pyloudnorm
import pytest
import soundfile
from toy_listening import SYSTEM_FREQUENCIES, create_tone

from saltlib.audio import SAMPLE_RATE, read_audio
from saltlib.listening.build import PRACTICE_BEEPS, build_test, normalize_loudness
from saltlib.listening.responses import AnswerKey


def test_build_test_is_blinded_and_loudness_matched(listening_test):
    key = AnswerKey.read(listening_test.key)
    page_bytes = b"".join(path.name.encode() + path.read_bytes() for path in listening_test.page.rglob("*.*"))
    assert not any(word.encode() in page_bytes for word in ["salt", "자소", "sentence_", "attention"])
    assert listening_test.page not in listening_test.key.parents
    paths_by_time = sorted(
        listening_test.page.glob("audio/*"), key=lambda path: (path.stat().st_mtime_ns, path.name)
    )
    assert paths_by_time == sorted(paths_by_time)
    meter = pyloudnorm.Meter(SAMPLE_RATE)
    for name, clip in key.clips.items():
        samples = read_audio(listening_test.page / f"audio/{name}.wav")
        assert meter.integrated_loudness(samples) == pytest.approx(-26, abs=0.1)
        assert abs(np.fft.rfft(samples)).argmax() == SYSTEM_FREQUENCIES[clip.system] + int(clip.utterance[-1])


def test_huggins_trial_is_inaudible_in_one_channel(listening_test):
    for name, target in AnswerKey.read(listening_test.key).headphones.items():
        samples, rate = soundfile.read(listening_test.page / f"audio/{name}.wav")
        left, right = np.fft.rfft(samples[int((target - 1) * 1.5 * rate) :][:rate].T)
        assert abs(left[570:630]).sum() == pytest.approx(abs(right[570:630]).sum(), rel=0.02)
        assert np.real(left * right.conj())[570:630].sum() < 0 < np.real(left * right.conj())[650:].sum()


def test_normalize_loudness_avoids_clipping_and_keeps_silence():
    click = create_tone(300, 1e-3)
    click[100] = 1
    peaky, plain, short, silent = normalize_loudness(
        [click, create_tone(300, 0.5), create_tone(300, 1e-5, 0.1), np.zeros(9)]
    )
    meter = pyloudnorm.Meter(SAMPLE_RATE)
    assert meter.integrated_loudness(peaky) == pytest.approx(meter.integrated_loudness(plain), abs=0.1)
    assert abs(peaky).max() < 1 and short.std() == pytest.approx(plain.std(), rel=0.02) and not silent.any()


def test_build_test_is_deterministic_and_keyed_by_audio(audio_sources, listening_test, tmp_path):
    rebuilt = build_test(*audio_sources, tmp_path)
    other = build_test({"salt-n": audio_sources[0]["salt-n"]}, audio_sources[1], tmp_path)
    assert rebuilt.key.read_text("utf-8") == listening_test.key.read_text("utf-8")
    assert not AnswerKey.read(other.key).items & AnswerKey.read(rebuilt.key).items


def test_build_test_preserves_edited_files_when_key_is_lost(audio_sources, tmp_path):
    listening_test = build_test(*audio_sources, tmp_path)
    (listening_test.page / "words.js").write_text("mine")
    listening_test.key.unlink()
    assert (
        build_test(*audio_sources, tmp_path).key.exists()
        and (listening_test.page / "words.js").read_text() == "mine"
    )


def read_config(test):
    return json.loads((test.page / "test.js").read_text().removeprefix("const TEST = ").rstrip(";\n"))


def test_build_test_never_uses_a_rated_clip_for_the_practice_rating(audio_sources, listening_test, tmp_path):
    systems, _ = audio_sources
    assert list(read_config(listening_test)["practice"].values()) == [None, PRACTICE_BEEPS]
    for practice_path in (None, systems["salt-n"]["sentence_0"]):
        test = build_test(systems, practice_path, tmp_path)
        assert list(read_config(test)["practice"].values()) == [PRACTICE_BEEPS]


def test_build_test_updates_a_page_of_an_earlier_release(audio_sources, tmp_path):
    test = build_test(*audio_sources, tmp_path)
    script = (test.page / "page.js").read_bytes()
    (test.page / "messages.js").unlink()
    for name in ("page.js", "words.js"):
        (test.page / name).write_text("earlier")
    build_test(*audio_sources, tmp_path)
    assert (test.page / "page.js").read_bytes() == script
    assert (test.page / "words.js").read_text() == (test.directory / "previous_page/page.js").read_text()
