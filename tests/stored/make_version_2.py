"""How version_2.zip was made. It runs only under commit ee89c4e, in an empty directory:

    PYTHONPATH=CHECKOUT python make_version_2.py

It reuses the corpus of chords and the random F5-TTS weights of version_1.zip. The responses are simulated.
"""

import json
import random
import shutil
from pathlib import Path

import yaml
from saltlib.experiment.controls import Controls
from saltlib.experiment.study import Study
from saltlib.listening.key import Key

from saltlib.cli import main
from saltlib.companions.hifigan.training import VocoderProfile, VocoderStudy
from saltlib.experiment import listening_test
from saltlib.experiment.profile import Profile

BACKBONES = {
    "f5": {"weights": "f5/base.safetensors", "variant": "base", "input_rank": 2, "attention_rank": 2},
    "tacotron2": {"channels": 8, "embedding": 8, "rnn": 8, "prenet": 8, "postnet": 8, "frames_per_step": 2},
    "speech-tokens": {"codes": 8, "channels": 8, "layers": 1, "decoder_channels": 8, "reads": "tokens"},
}
HIFIGAN = {"channels": 8, "periods": [2], "discriminator_channels": [2, 2], "segment_frames": 8}


def save_profile(values):
    Path(f"params/{values['name']}.yaml").write_text(yaml.safe_dump(values))
    return Profile.checked(values)


def write_responses(test):
    key = Key.read(test.key)
    rng = random.Random(0)
    for listener in "abc":
        answers = {item: rng.randint(1, 5) for item in key.clips} | key.attention | key.headphones
        rows = [
            f"2,{key.test},{listener},{item},{answer},2027-01-01T00:00:00Z,1"
            for item, answer in answers.items()
        ]
        header = "format,test,listener,item,answer,time,headphone_tries"
        (test.ratings / f"{listener}.csv").write_text("\n".join([header, *rows, ""]))


def save_checkpoint(study, name):
    study.arms[0].run(lambda steps: None)
    shutil.copy(study.arms[0].folder.checkpoint(4), f"checkpoints/{name}.safetensors")


if __name__ == "__main__":
    shutil.unpack_archive(Path(__file__).with_name("version_1.zip"))
    for name in ("runs", "figures"):
        shutil.rmtree(name)
    settings = yaml.safe_load(Path("params/old.yaml").read_bytes())
    settings["judge"]["precision"] = "float32"  # so that every machine finds the transcripts

    study = Study(save_profile(settings))
    study.train()
    expected = {"sweep": study.sweep().to_dict("list"), "test": study.test()[["step", "cer"]].to_dict("list")}
    expected["nats"] = study.test_errors().nats.tolist()
    test = listening_test.build_listening_test(study)
    write_responses(test)
    expected["mos"] = listening_test.analyse_replies(study, test).mos[["system", "mos"]].to_dict("list")
    shutil.rmtree(test.page)
    shutil.copy("runs/old/best/salt-n-seed0.safetensors", "checkpoints/small.safetensors")

    controls = Controls(Study(save_profile(settings | {"name": "counted", "checkpoint": "last"})))
    expected["counts"] = controls.errors[["id", "character_edits", "characters", "nats"]].to_dict("list")

    settings["name"] = "other"
    for kind, backbone in BACKBONES.items():
        save_checkpoint(Study(Profile.checked(settings | {"backbone": {"kind": kind, **backbone}})), kind)
    del settings["backbone"]
    save_checkpoint(VocoderStudy(VocoderProfile.checked(settings | {"hifigan": HIFIGAN})), "hifigan")

    main(["guide", "practice:5", "-o", "guides.jsonl"])
    Path("expected.json").write_text(json.dumps(expected))
    for name in (
        "corpus",
        "f5",
        "runs/other",
        "runs/counted",
        "runs/.corpora",
        "runs/old/records",
        "runs/old/mels",
    ):
        shutil.rmtree(name, ignore_errors=True)
    shutil.make_archive("../version_2", "zip")
