"""Check a corpus's rows and recordings, and print its validation issues as CSV."""

import argparse
import sys

from saltlib.commands.arguments import CORPUS_HELP, add_lexicon_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", help=CORPUS_HELP)
    add_lexicon_argument(parser)
    parser.add_argument("--listen", action="store_true", help="have Whisper find texts that do not match")
    parser.add_argument("--model", default="small", help="the Whisper model for --listen; by default, small")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.corpus.loading import open_corpus
    from saltlib.corpus.validation import tabulate_issues, validate_corpus
    from saltlib.evaluation.asr.settings import ASRSettings
    from saltlib.paths import project_root
    from saltlib.tables import to_csv_text
    from saltlib.text.g2p.lexicon import read_lexicon

    asr_settings = ASRSettings.from_dict({"model": arguments.model})
    cache_directory = project_root() / "runs" / ".corpora"
    lexicon = read_lexicon(arguments.lexicon) if arguments.lexicon else None
    corpus = validate_corpus(open_corpus(arguments.corpus, cache=cache_directory), cache_directory, lexicon)
    if arguments.listen:
        from saltlib.evaluation.mismatches import flag_mismatches

        corpus = flag_mismatches(corpus, asr_settings, cache_directory)
    print(corpus.describe(), file=sys.stderr)
    print(to_csv_text(tabulate_issues(corpus)), end="")
