"""How version_1.zip was made. It runs only under commit 726fe51, in an empty folder:

    PYTHONPATH=CHECKOUT:CHECKOUT/tests python make_version_1.py

The corpus is chords, and the replies are made up.
"""

import json
import random
import shutil
from pathlib import Path

import torch
import yaml
from safetensors.torch import save_file
from saltlib.listening.key import Key
from saltlib.models.f5.weights import PREFIX
from saltlib.study.companions.vocoder_study import VocoderProfile, VocoderStudy
from saltlib.study.profile import Profile
from saltlib.study.stages import Study
from toy_corpus import sentences, write_corpus
from toy_f5 import stock_cfm

import saltlib
from saltlib.cli import main
from saltlib.study import listening_test
from saltlib.study.controls import Controls

COMMON = {
    "corpus": "corpus",
    "g2p": "g2pk",
    "arms": ["salt-n"],
    "split": {"validation": 2, "test": 2, "reference": 2},
    "training": {"steps": 4, "checkpoint_every": 2, "batch_frames": 400},
    "judge": {"model": "tiny"},
    "metrics": {"quality": [], "similarity": []},
    "workers": 1,
}
SMALL = {"channels": 8, "states": 2, "encoder_blocks": 1, "decoder_blocks": 1}
BACKBONES = {
    "f5": {"weights": "f5/base.safetensors", "variant": "base", "input_rank": 2, "attention_rank": 2},
    "tacotron2": {"channels": 8, "embedding": 8, "rnn": 8, "prenet": 8, "postnet": 8, "frames_per_step": 2},
    "speech-tokens": {"codes": 8, "channels": 8, "layers": 1, "decoder_channels": 8, "reads": "tokens"},
}


def profile(name, **settings):
    values = {"name": name, **COMMON, **settings}
    Path(f"params/{name}.yaml").write_text(yaml.safe_dump(values))
    return Profile.checked(values)


def write_smallest_f5():
    size = {"dim": 64, "depth": 1, "heads": 1, "ff_mult": 1, "text_dim": 8, "conv_layers": 1}
    tensors = {
        PREFIX + k: t.normal_(0, 0.02) for k, t in stock_cfm(size, tokens=1).transformer.state_dict().items()
    }
    save_file({name: tensor.half() for name, tensor in tensors.items()}, "f5/base.safetensors")
    Path("f5/vocab.txt").write_text(" \n")


def write_replies(test):
    key, chance = Key.read(test.key), random.Random(0)
    for listener in ("a", "b", "c"):
        answers = {item: chance.randint(1, 5) for item in key.clips} | key.attention | key.headphones
        rows = [f"1,{key.test},{listener},{item},{answer}\n" for item, answer in answers.items()]
        (test.ratings / f"{listener}.csv").write_text("format,test,listener,item,answer\n" + "".join(rows))


if __name__ == "__main__":
    torch.manual_seed(0)
    for folder in ("params", "f5", "checkpoints"):
        Path(folder).mkdir()
    write_corpus(Path("corpus"), sentences(6), rate=8000)
    write_smallest_f5()

    study = Study(profile("old", backbone=SMALL))
    study.train()
    expected = {"sweep": study.sweep().to_dict("list"), "test": study.test()[["step", "cer"]].to_dict("list")}
    write_replies(test := listening_test.build_listening_test(study))
    expected["mos"] = listening_test.analyse_replies(study, test).mos[["system", "mos"]].to_dict("list")
    shutil.rmtree(test.page)
    shutil.copy("runs/old/best/salt-n-seed0.safetensors", "checkpoints/small.safetensors")

    controls = Controls(Study(profile("counted", backbone=SMALL, checkpoint="last")))
    expected["counts"] = controls.errors[["id", "character_edits", "characters"]].to_dict("list")

    for kind, backbone in BACKBONES.items():
        other = Study(profile("other", backbone={"kind": kind, **backbone}))
        other.arms[0].run(lambda steps: None)
        shutil.copy(other.arms[0].folder.checkpoint(4), f"checkpoints/{kind}.safetensors")
    hifigan = {"channels": 8, "periods": [2], "discriminator_channels": [2, 2], "segment_frames": 8}
    vocoder = VocoderStudy(VocoderProfile.checked({"name": "other", **COMMON, "hifigan": hifigan}))
    vocoder.arms[0].run(lambda steps: None)
    shutil.copy(vocoder.arms[0].folder.checkpoint(4), "checkpoints/hifigan.safetensors")
    for kind in ("small", "tacotron2", "speech-tokens"):
        [samples] = saltlib.speak(["나무 바다."], f"checkpoints/{kind}.safetensors")
        expected[kind] = [len(samples), float(samples.std())]

    main(["guide", "practice:5", "-o", "guides.jsonl"])
    Path("expected.json").write_text(json.dumps(expected))
    for leftover in ("runs/other", "runs/counted", "runs/.corpora", "runs/old/records", "runs/old/mels"):
        shutil.rmtree(leftover, ignore_errors=True)
    Path("params/other.yaml").unlink()
    shutil.make_archive("../version_1", "zip")
