"""Check that a tiny DiT, with our trainer and sampler, memorizes a few recordings intelligibly.

    python benchmarks/f5_learns.py [--steps N]

It trains from random weights on three KSS recordings, each preceded by another as its prompt, and then
synthesizes each with that prompt. This tests that the mels, loss, prompts and sampler are consistent, not
that the model generalizes. It cannot change tempo, so each recording is padded to the sampled length.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import soxr
from common import PROJECT, describe_hardware, time_call
from tqdm import tqdm

from saltlib import cer
from saltlib.audio import SAMPLE_RATE, read_audio, write_audio
from saltlib.corpus.loading import open_corpus
from saltlib.corpus.splits import get_sentence_key
from saltlib.corpus.utterance import Utterance
from saltlib.doctor.random_weights import write_f5
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.asr.transcriber import ASR_SAMPLE_RATE, Transcriber
from saltlib.experiment.profile import Profile
from saltlib.experiment.run_spec import RunSpec
from saltlib.experiment.training import BackboneTrainingJob, load_synthesizer
from saltlib.models.f5.backbone import FINAL_LENGTHENING_SYLLABLES
from saltlib.text.schemes import to_scheme

DIMENSIONS = {"dim": 128, "depth": 2, "heads": 2, "ff_mult": 2, "text_dim": 128, "conv_layers": 2}
UTTERANCE_IDS = ("1_0016", "1_0060", "1_0084")


def load_padded_waveforms(utterances):
    """Return each waveform by id, padded with noise to the same duration per syllable."""
    lengths = {item.id: len(get_sentence_key(item)) + FINAL_LENGTHENING_SYLLABLES for item in utterances}
    syllable_seconds = max(item.seconds / lengths[item.id] for item in utterances)
    waveforms = {}
    for utterance in utterances:
        waveform = read_audio(utterance.recording)
        padding = int(lengths[utterance.id] * syllable_seconds * SAMPLE_RATE) + 2 - len(waveform)
        waveforms[utterance.id] = np.concatenate(
            [waveform, np.random.default_rng(0).normal(0, 1e-3, padding)]
        )
    return waveforms


def build_profile(directory, step_count):
    weights = write_f5(directory / "untrained.safetensors", DIMENSIONS, fill_zeros=False)
    backbone = {"kind": "f5", "weights": str(weights), "variant": "base", "trainable": "all"}
    training = {"steps": step_count, "checkpoint_every": step_count // 2, "learning_rate": 1.5e-3}
    return Profile.from_dict(
        {
            "name": "learns",
            "out": str(directory),
            "arms": ["salt-n"],
            "prepare_audio": False,  # preparation would trim the padding
            "backbone": backbone | {"prompt_rms": 0.01, "trim_prompts": False},
            "training": training | {"micro_batches": 3, "weight_decay": 0},
        }
    )


def main(directory, step_count):
    utterances = {utterance.id: utterance for utterance in open_corpus("kss", PROJECT).utterances}
    targets = [utterances[utterance_id] for utterance_id in UTTERANCE_IDS]
    texts = [target.text for target in targets]
    waveforms = load_padded_waveforms(targets)
    prompts = [replace(item, audio=directory / f"prompt_{item.id}.wav") for item in targets[1:] + targets[:1]]
    training_set = []
    for prompt, target in zip(prompts, targets, strict=True):
        write_audio(prompt.audio, waveforms[prompt.id])
        path = directory / f"{target.id}.wav"
        write_audio(path, np.concatenate([read_audio(prompt.audio), waveforms[target.id]]))
        training_set.append(Utterance(target.id, f"{prompt.text} {target.text}", target.source, path))

    profile = build_profile(directory, step_count)
    run = RunSpec(profile, profile.arms[0], to_scheme("salt-n"), 0, training_set, speakers=[""])
    with tqdm(total=step_count, unit="step", mininterval=5) as progress_bar:
        _, seconds = time_call(BackboneTrainingJob.from_run(run).run, progress_bar.update)
    print(f"{describe_hardware()}\n{step_count} steps in {seconds:.0f} s")

    transcriber = Transcriber(ASRSettings(model="small"))
    hypotheses = transcriber.transcribe([read_audio(target.recording, ASR_SAMPLE_RATE) for target in targets])
    print(f"The recordings: CER {cer(texts, hypotheses):.1%} {hypotheses}")
    for step in profile.training.checkpoint_steps:
        outputs = load_synthesizer(run, step).synthesize(texts, prompts)
        hypotheses = transcriber.transcribe(
            [soxr.resample(item, SAMPLE_RATE, ASR_SAMPLE_RATE) for item in outputs]
        )
        print(f"Step {step}: CER {cer(texts, hypotheses):.1%} {hypotheses}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), parser.parse_args().steps)
