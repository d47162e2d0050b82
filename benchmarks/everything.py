"""CPU time and peak memory of every public function, command and notebook, on a small and a large input.

    python benchmarks/everything.py [WORD ...]      only the rows whose names hold one of the words

Each measurement is a separate single-threaded process in a temporary directory. To time something else, add a
row to FUNCTIONS, COMMANDS or NOTEBOOKS. Needs Linux or macOS.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import inputs
from inputs import KSS_ROWS, generate_sentences

import saltlib

PROJECT = Path(__file__).resolve().parents[1]


def map_over_texts(function, **options):
    return lambda texts: [function(text, **options) for text in texts]


# name: (the small and large numbers of sentences, what to do with them)
FUNCTIONS = {
    "normalize": ((10_000, 100_000), map_over_texts(saltlib.normalize)),
    "pronounce": ((1000, 10_000), map_over_texts(saltlib.pronounce)),
    "pronounce, g2pk": ((100, 1000), map_over_texts(saltlib.pronounce, g2p="g2pk")),
    "tokenize": ((1000, 10_000), map_over_texts(saltlib.tokenize, scheme="salt-n")),
    "ipa": ((1000, 10_000), map_over_texts(saltlib.ipa)),
    "explain": ((1000, 10_000), map_over_texts(saltlib.explain)),
    "cer": ((1000, 10_000), lambda texts: saltlib.cer(texts, texts[::-1])),
    "speak": ((10, 100), lambda texts: saltlib.speak(texts)),
}


def prepare_corpus(directory):
    """Validate, split and tokenize a corpus: every step before training except the mels."""
    from saltlib.corpus.loading import read_corpus
    from saltlib.corpus.splits import SplitSettings, make_split
    from saltlib.corpus.validation import validate_corpus

    split = make_split(validate_corpus(read_corpus(directory), directory / ".cache"), SplitSettings())
    return [(utterance.audio_digest, saltlib.tokenize(utterance.text, "salt-n")) for utterance in split.train]


def write_f5_checkpoint(layers):
    """Write the checkpoint of a randomly initialized F5-TTS of width 128, after one step."""
    from saltlib.doctor.random_weights import TINY, write_f5
    from saltlib.experiment.experiment import open_experiment
    from saltlib.experiment.profile import load_profile
    from saltlib.experiment.training import train_runs

    weights = write_f5(Path(f"f5-{layers}/model.safetensors").resolve(), TINY | {"depth": layers})
    settings = {
        "corpus": "corpus-20",
        "split": {"train": "3s", "validation": 2, "test": 2, "reference": 2},
        "backbone": {"weights": str(weights), "variant": "base"},
        "training": {"steps": 1, "checkpoint_every": 1, "warmup_steps": 0},
    }
    experiment = open_experiment(load_profile("paper-1h", settings | {"workers": 1}))
    train_runs(experiment.runs[:1], experiment.profile)
    experiment.runs[0].directory.get_checkpoint_path(1).rename(f"f5-{layers}/checkpoint.safetensors")


def write_speech(count):
    """Write a transcript, and its audio in the bundled voice."""
    from saltlib.audio import write_audio

    texts = generate_sentences(count)
    for index, waveform in enumerate(saltlib.speak(texts)):
        write_audio(Path(f"speech-{count}/s{index}.wav"), waveform)
    Path(f"speech-{count}.csv").write_text(
        "".join(f"s{index}|{text}\n" for index, text in enumerate(texts)), "utf-8"
    )


def build_child_command(*arguments):
    return [sys.executable, __file__, "--child", *map(str, arguments)]


def build_command(*arguments):
    return [sys.executable, "-m", "saltlib", *map(str, arguments)]


def prepare_export(layers):
    inputs.write_corpus(20)
    measure_command(build_child_command("f5", layers))
    return build_command("export", f"f5-{layers}/checkpoint.safetensors", f"exported-{layers}")


def prepare_judge(count):
    measure_command(build_child_command("speech", count))
    return build_command("judge", f"speech-{count}.csv", f"voice=speech-{count}", "--out", f"judged-{count}")


def prepare_segment(count):
    """Join synthesized sentences with pauses of half a second, and write their script."""
    import numpy as np

    from saltlib.audio import SAMPLE_RATE, read_audio, write_audio

    measure_command(build_child_command("speech", count))
    waveforms = [read_audio(f"speech-{count}/s{index}.wav") for index in range(count)]
    recording = np.concatenate([np.pad(waveform, SAMPLE_RATE // 4) for waveform in waveforms])
    write_audio(f"long-{count}.wav", recording)
    Path(f"script-{count}.txt").write_text("\n".join(generate_sentences(count)), "utf-8")
    return build_command(
        "segment", f"long-{count}.wav", "--script", f"script-{count}.txt", "-o", f"cut-{count}"
    )


def build_api_command(call):
    return [sys.executable, "-c", f"import saltlib; saltlib.{call}"]


def prepare_your_audio(count):
    measure_command(build_child_command("speech", count))
    speech = Path(f"speech-{count}").resolve()
    values = {"texts": f"{speech}.csv", "systems": {"voice": str(speech)}, "out": f"{speech}-judged"}
    source = PROJECT / "notebooks/10_your_audio.ipynb"
    return [sys.executable, "-m", "papermill", source, "out.ipynb", "-y", json.dumps(values)]


def prepare_redraw(_):
    return build_command("redraw", shutil.copytree(PROJECT / "figures/demo", "redrawn"))


def build_run_command(profile, out, settings, *extra_arguments, verb="run"):
    pairs = [
        f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in settings.items()
    ]
    return build_command(verb, profile, "--out", out, *extra_arguments, "--set", "workers=1", *pairs)


def scale_tiny(scale):
    """Return settings that give `tiny` `scale` times its speech, steps and held-out sentences."""
    split = {"train": f"{20 * scale}s", "validation": 3 * scale, "test": 3 * scale, "reference": 2 * scale}
    training = {"steps": 40 * scale, "checkpoint_every": 20 * scale}
    return {"corpus": f"practice:{30 * scale}", "split": split, "training": training}


def scale_controls(scale):
    return scale_tiny(scale) | {"checkpoint": "last", "arms": ["phoneme", "control"]}


def scale_companion(scale):
    return scale_tiny(scale) | {"judge.model": "tiny"}


def scale_tacotron(scale):
    arms = [{"name": "syllable", "scheme": "grapheme", "backbone": {"encoder": "syllable"}}]
    return scale_companion(scale) | {"arms": arms, "comparisons": []}


def scale_reading_guidance(scale):
    guided = {"guided": True, "weighting": 2, "internalisation": 1}
    arms = [
        {"name": "unguided", "scheme": "grapheme"},
        {"name": "own", "scheme": "grapheme", "backbone": guided},
    ]
    backbone = {"train_decoder": True, "codes": 64}
    return scale_companion(scale) | {"arms": arms, "comparisons": [["own", "unguided"]], "backbone": backbone}


def build_vocoder_command(scale):
    settings = scale_companion(scale) | {"hifigan.adversarial_from": 20 * scale}
    return build_run_command("hifigan", f"vocoder-{scale}", settings, verb="vocoder")


def prepare_text_corpus(count):
    return {"corpus": str(inputs.write_text_file(count)), "name": "text"}


KSS_SIZES = (KSS_ROWS, 10 * KSS_ROWS)
STUDY_SIZES = (1, 3)
# name: (what the sizes count, the sizes, the command for a size)
COMMANDS = {
    "corpus preparation": (
        "clips",
        KSS_SIZES,
        lambda n: build_child_command("prepare", inputs.write_corpus(n)),
    ),
    "saltlib stats": ("sentences", KSS_SIZES, lambda n: build_command("stats", inputs.write_text_file(n))),
    "saltlib check": ("clips", (1000, 10_000), lambda n: build_command("check", inputs.write_corpus(n))),
    "saltlib tokenize": (
        "sentences",
        (1000, 10_000),
        lambda n: build_command("tokenize", inputs.write_text_file(n), "-o", f"tokens-{n}"),
    ),
    "saltlib tokenize --format hf": (
        "clips",
        (100, 1000),
        lambda n: build_command("tokenize", inputs.write_corpus(n), "--format", "hf", "-o", f"hf-{n}"),
    ),
    "saltlib segment": ("sentences", (4, 40), prepare_segment),
    "saltlib judge": ("clips", (4, 40), prepare_judge),
    "saltlib guide": (
        "sentences",
        (1000, 10_000),
        lambda n: build_command("guide", inputs.write_text_file(n), "-o", f"{n}.jsonl"),
    ),
    "saltlib explain": (
        "sentences",
        (1, 100),
        lambda n: build_command("explain", " ".join(generate_sentences(n))),
    ),
    "saltlib say": (
        "sentences",
        (1, 100),
        lambda n: build_command("say", " ".join(generate_sentences(n)), "-o", "output.wav"),
    ),
    "saltlib say --texts": (
        "sentences",
        (10, 100),
        lambda n: build_command("say", "--texts", inputs.write_text_file(n), "-o", f"synthesized-{n}"),
    ),
    "saltlib mos": ("ratings", (10_000, 100_000), lambda n: build_command("mos", inputs.write_ratings(n))),
    "saltlib export": ("layers", (2, 20), prepare_export),
    "saltlib init": ("directory", (1,), lambda n: build_command("init", "copy")),
    "saltlib jobs": ("profile", (1,), lambda n: build_command("jobs", "schemes")),
    "saltlib doctor": ("machine", (1,), lambda n: build_command("doctor")),
    "saltlib redraw": ("demo", (1,), prepare_redraw),
    "saltlib vocoder": ("× tiny", STUDY_SIZES, build_vocoder_command),
    "run_profile": (
        "× tiny",
        STUDY_SIZES,
        lambda n: build_api_command(f"run_profile('tiny', out='api-{n}', **{scale_tiny(n)})"),
    ),
    "load_results": (
        "real-1h",
        (1,),
        lambda n: build_api_command(f"load_results({str(PROJECT / 'figures/real-1h')!r})"),
    ),
    "saltlib run --arm": (
        "× tiny",
        STUDY_SIZES,
        lambda n: build_run_command("tiny", f"arm-{n}", scale_tiny(n), "--arm", "salt-n"),
    ),
}
# (notebook, profile, what the sizes count, the sizes, the settings for a size). Rows share run directories.
NOTEBOOKS = [
    ("00_korean_phonology", "tiny", "lesson", (1,), prepare_text_corpus),
    ("01_corpus_statistics", "tiny", "sentences", KSS_SIZES, prepare_text_corpus),
    ("01_corpus_statistics", "tiny", "sentences, run again", KSS_SIZES, prepare_text_corpus),
    ("02_tokenizers", "tiny", "sentences", KSS_SIZES, prepare_text_corpus),
    ("03_fine_tuning", "tiny", "× tiny", STUDY_SIZES, scale_tiny),
    ("04_checkpoint_sweep", "tiny", "× tiny", STUDY_SIZES, scale_tiny),
    ("05_objective_metrics", "tiny", "× tiny", STUDY_SIZES, scale_tiny),
    ("06_mos_analysis", "tiny", "× tiny", STUDY_SIZES, scale_tiny),
    ("07_controls", "tiny", "× tiny", STUDY_SIZES, scale_controls),
    ("08_tacotron2", "tacotron2", "× tiny", STUDY_SIZES, scale_tacotron),
    ("09_reading_guidance", "reading-guidance", "× tiny", STUDY_SIZES, scale_reading_guidance),
]


def build_notebook_command(name, profile, settings, size):
    return build_run_command(profile, f"study-{size}", settings(size) | {"notebooks": [name]})


def list_benchmarks():
    for name, (sizes, _) in FUNCTIONS.items():
        yield name, "sentences", sizes, partial(build_child_command, name)
    for name, row in COMMANDS.items():
        yield name, *row
    for name, profile, unit, sizes, settings in NOTEBOOKS:
        yield f"notebook {name}", unit, sizes, partial(build_notebook_command, name, profile, settings)
    yield "notebook 10_your_audio", "clips", (4, 40), prepare_your_audio


def measure_command(arguments):
    """Return a command's CPU seconds including its children's, and the largest process's peak gigabytes."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            arguments, stdout=output, stderr=output, env=os.environ | {"OMP_NUM_THREADS": "1"}
        )
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        printed = output.read()
    if status:
        sys.exit(printed)
    _, marker, reported_seconds = printed.rpartition("seconds after the first call: ")
    seconds = float(reported_seconds) if marker else usage.ru_utime + usage.ru_stime
    return seconds, usage.ru_maxrss / (10**9 if sys.platform == "darwin" else 10**6)


def run_child(name, size):
    if name == "prepare":
        prepare_corpus(Path(size))
    elif name == "speech":
        write_speech(int(size))
    elif name == "f5":
        write_f5_checkpoint(int(size))
    else:
        function = FUNCTIONS[name][1]
        texts = generate_sentences(int(size))
        function(texts[:1])
        start_time = time.process_time()
        function(texts)
        print(f"seconds after the first call: {time.process_time() - start_time}")


def main(words):
    if sys.platform == "linux":  # so that no workers start: a fork server's children would not be counted
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| What | Small and large input | CPU seconds | Ratio | Peak GB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        for name, unit, sizes, make_command in list_benchmarks():
            if words and not any(word in name for word in words):
                continue
            seconds, memory = zip(*(measure_command(make_command(size)) for size in sizes), strict=True)
            cells = [
                name,
                f"{' and '.join(f'{size:,}' for size in sizes)} {unit}",
                " and ".join(f"{value:.{1 + (value < 1)}f}" for value in seconds),
                f"{seconds[-1] / seconds[0]:.1f}" * (len(sizes) > 1),
                " and ".join(f"{value:.2f}" for value in memory),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    from common import describe_hardware  # last, since a child's peak memory starts at its parent's

    print(f"\n{describe_hardware()}")


if __name__ == "__main__":
    run_child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main(sys.argv[1:])
