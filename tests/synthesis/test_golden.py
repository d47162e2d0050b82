"""The golden test of the synthesis stage."""

import numpy as np
import pytest

from saltlib.audio import compute_log_mel
from saltlib.doctor.random_weights import write_vocos
from saltlib.synthesis.model_spec import BUNDLED_VOICE, PRACTICE_VOICE
from saltlib.synthesis.synthesizer import Synthesizer


@pytest.mark.golden
@pytest.mark.slow
def test_synthesis_matches_golden(check_golden, tmp_path):
    vocoders = [{"kind": kind} for kind in ("source-filter", "griffin-lim")]
    vocoders.append({"kind": "hifigan", "weights": "upsampling"})
    vocoders.append({"kind": "vocos", "weights": str(write_vocos(tmp_path))})
    synthesizers = {
        vocoder["kind"]: Synthesizer(PRACTICE_VOICE, {"vocoder": vocoder}) for vocoder in vocoders
    }
    outputs = {}
    for name, synthesizer in (synthesizers | {"bundled": Synthesizer(BUNDLED_VOICE)}).items():
        [waveform] = synthesizer.synthesize(["네, 좋아요! 3시에 만날까요?"])
        mel = compute_log_mel(waveform)
        outputs[f"{name}/sample_count"] = str(len(waveform))  # a string is compared exactly
        outputs[f"{name}/bands"] = mel.mean(axis=0)[::10].tolist()
        outputs[f"{name}/segments"] = [float(segment.mean()) for segment in np.array_split(mel, 10)]
    check_golden("synthesis", outputs, abs=0.01)
