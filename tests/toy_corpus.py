"""A generated corpus in KSS's layout, whose "speech" is one chord per jamo at known times."""

import random
from pathlib import Path

import numpy as np
import soundfile

import saltlib
from saltlib.files import derive_seed

PROJECT = Path(__file__).parents[1]
WORDS = ["나무", "바다", "하늘", "강물", "사람", "마음", "노래", "구름", "친구", "안녕", "소리", "가방"]


def generate_sentences(count):
    rng = random.Random(0)
    texts = {}
    while len(texts) < count:
        texts[" ".join(rng.sample(WORDS, 4)) + "."] = None
    return list(texts)


def list_token_durations(text):
    rng = random.Random(text)
    return [(token, rng.uniform(0.05, 0.12)) for token in saltlib.tokenize(text, "grapheme") if token != " "]


def synthesize_chords(text, rate, tilt=0):
    silence = np.zeros(rate // 10)
    parts = [silence]
    for token, seconds in list_token_durations(text):
        frequencies = np.random.default_rng(derive_seed(token)).uniform(200, 3500, (3, 1))
        time = np.arange(round(seconds * rate)) / rate
        tones = (frequencies / 1000) ** tilt * np.sin(2 * np.pi * frequencies * time)
        parts.append(0.1 * tones.sum(axis=0) * (token != "."))
    waveform = np.concatenate([*parts, silence])
    return waveform + np.random.default_rng(0).normal(0, 1e-3, len(waveform))


def write_corpus(directory, texts, recorded=None, rate=24_000, channels=1):
    """Write the transcript, and the audio of the first `recorded` rows."""
    (directory / "1").mkdir(parents=True)
    rows = []
    for index, text in enumerate(texts):
        name = f"1/1_{index:04d}.wav"
        rows.append(f"{name}|{text}|{text}|{text}|1.8|Some words.\n")
        if recorded is None or index < recorded:
            soundfile.write(directory / name, np.tile(synthesize_chords(text, rate)[:, None], channels), rate)
    (directory / "transcript.v.1.4.txt").write_text("".join(rows), "utf-8")
    return directory


def write_speakers(directory, texts_by_speaker, suffix="wav"):
    """Each speaker's texts in EmotionTTS's layout. Every later speaker has a duller voice."""
    for speaker_index, (speaker, texts) in enumerate(texts_by_speaker.items()):
        for kind in ("wav", "transcript"):
            (directory / speaker / kind).mkdir(parents=True)
        for index, text in enumerate(texts):
            waveform = np.round(
                synthesize_chords(text, 24_000, tilt=0.5 - 0.5 * speaker_index) * 20_000
            ).astype(np.int16)
            soundfile.write(directory / speaker / f"wav/{speaker}{index:05d}.{suffix}", waveform, 24_000)
            (directory / speaker / f"transcript/{speaker}{index:05d}.txt").write_text(text, "utf-8-sig")
    return directory


def write_m4a(path, waveform, rate):
    """AAC, as a phone's recorder writes it."""
    import av

    channels = np.ascontiguousarray(np.atleast_2d(waveform.T), np.float32)
    layout = "mono" if len(channels) == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(channels, "fltp", layout)
    frame.rate = rate
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate, layout=layout)
        container.mux([*stream.encode(frame), *stream.encode(None)])
