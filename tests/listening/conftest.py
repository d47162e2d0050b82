"""A built listening test."""

import pytest
from toy_listening import SYSTEM_FREQUENCIES, create_tone

from saltlib.audio import write_audio
from saltlib.listening.build import build_test


@pytest.fixture(scope="session")
def audio_sources(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    systems = {}
    for index, (system, hertz) in enumerate(SYSTEM_FREQUENCIES.items()):
        systems[system] = {f"sentence_{n}": directory / f"{index}-{n}.wav" for n in range(3)}
        for n, path in enumerate(systems[system].values()):
            write_audio(path, create_tone(hertz + n, 0.6 / 20**index))
    write_audio(directory / "practice.wav", create_tone(200, 0.1))
    return systems, directory / "practice.wav"


@pytest.fixture(scope="session")
def listening_test(audio_sources, tmp_path_factory):
    return build_test(*audio_sources, tmp_path_factory.mktemp("청취 평가"))
