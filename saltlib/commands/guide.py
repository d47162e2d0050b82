"""Write a reading guide for each sentence."""

import argparse
from pathlib import Path

from saltlib.commands.arguments import CORPUS_HELP, load_text_corpus, require_suffix


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("corpus", help=CORPUS_HELP)
    command.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.jsonl")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.companions.speech_tokens.guide_format import write_guides
    from saltlib.companions.speech_tokens.guides import build_guide
    from saltlib.progress import create_progress_bar

    require_suffix(arguments.output, ".jsonl")
    utterances = create_progress_bar(
        load_text_corpus(arguments.corpus).utterances, "Writing guides", unit="sentence", delay=2
    )
    write_guides(arguments.output, (utterance.map_text(build_guide) for utterance in utterances))
