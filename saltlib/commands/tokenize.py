"""Write a corpus's tokens for another trainer: as tables, or as an F5-TTS, Kaldi or Hugging Face dataset."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from saltlib.commands.arguments import CORPUS_HELP, SCHEME_HELP, add_front_end_arguments, load_corpus_text
from saltlib.text.hangul import PUNCTUATION


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("corpus", help=CORPUS_HELP)
    command.add_argument("--scheme", default="salt-n", help=SCHEME_HELP)
    command.add_argument("-o", "--out", type=Path, required=True, metavar="DIR")
    command.add_argument(
        "--form",
        choices=("readable", "compact"),
        help="space-separated token names, or one private-use code point per token, which NFKC preserves",
    )
    command.add_argument("--format", choices=("f5", "kaldi", "hf"), help="also write this trainer's dataset")
    add_front_end_arguments(command)


def run(arguments: argparse.Namespace) -> None:
    from saltlib.tokenization.export import export_tokens, validate_output_directory

    validate_output_directory(arguments.out, arguments.format)
    with TemporaryDirectory() as audio_cache:
        text = load_corpus_text(
            arguments, [arguments.scheme], Path(audio_cache) if arguments.format else None
        )
        scheme = text.schemes[arguments.scheme]
        row_count = export_tokens(text, scheme, arguments.out, arguments.form, arguments.format)
    size = f"{len(scheme.vocabulary) - len(PUNCTUATION):,} tokens and {len(PUNCTUATION)} punctuation marks"
    print(f"Wrote {row_count:,} sentences to {arguments.out}, in {size}: {scheme.describe()}")
