"""Synthesize a text into a WAV file, or a transcript into a directory."""

import argparse
from pathlib import Path

from saltlib.commands.arguments import add_set_argument, load_text_corpus, parse_overrides, require_suffix
from saltlib.errors import SaltError


def add_arguments(command: argparse.ArgumentParser) -> None:
    source = command.add_mutually_exclusive_group(required=True)
    source.add_argument("text", nargs="?")
    source.add_argument("--texts", metavar="TRANSCRIPT", help="in any corpus format; each row becomes ID.wav")
    command.add_argument(
        "-o", "--output", type=Path, required=True, help="FILE.wav, or a directory for --texts"
    )
    command.add_argument("--checkpoint", type=Path, help="by default, the bundled voice")
    command.add_argument("--speaker", help="for a multi-speaker checkpoint; by default its main speaker")
    command.add_argument("--prompt", type=Path, metavar="AUDIO", help="for F5-TTS: a recording of the voice")
    command.add_argument("--prompt-text", metavar="TEXT", help="the prompt's transcript")
    command.add_argument(
        "--vocoder",
        metavar="NAME_OR_FILE",
        help="source-filter, griffin-lim, vocos, hifigan (from KSS: no commercial use) or a HiFi-GAN's file",
    )
    add_set_argument(command, "backbone.slowdown=1.1")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.audio import write_audio
    from saltlib.corpus.utterance import Utterance
    from saltlib.synthesis.model_spec import BUNDLED_VOICE
    from saltlib.synthesis.synthesizer import Synthesizer

    if arguments.texts is None:
        require_suffix(arguments.output, ".wav")
    elif arguments.output.is_file() or arguments.output.suffix.lower() == ".wav":
        raise SaltError(f"with --texts, --output must be a directory, not the file {arguments.output}")
    if bool(arguments.prompt) != bool(arguments.prompt_text):
        raise SaltError("--prompt and --prompt-text must be given together")
    prompts = []
    if arguments.prompt:
        if arguments.prompt.resolve() == arguments.output.resolve():
            raise SaltError(f"--output {arguments.output} is the prompt; write to another file")
        prompts.append(Utterance("prompt", arguments.prompt_text, "--prompt-text", arguments.prompt))
    overrides = parse_overrides(arguments)
    if arguments.vocoder:
        is_file = arguments.vocoder.lower().endswith(".safetensors")
        vocoder = {"kind": "hifigan", "weights": arguments.vocoder} if is_file else arguments.vocoder
        overrides = {"vocoder": vocoder} | overrides
    synthesizer = Synthesizer(arguments.checkpoint or BUNDLED_VOICE, overrides)
    if arguments.texts is None:
        [waveform] = synthesizer.synthesize([arguments.text], prompts, arguments.speaker, show_progress=True)
        write_audio(arguments.output, waveform)
        return
    utterances = load_text_corpus(arguments.texts, synthesizer.model_spec.lexicon).utterances
    synthesizer.write_utterances(utterances, arguments.output, next(iter(prompts), None), arguments.speaker)
    print(f"Wrote {len(utterances):,} WAV files to {arguments.output}")
